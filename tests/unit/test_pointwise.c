// The pointwise kernels without a runtime: fixed point against libm, every rule against its op's
// bound, and operands that no converter would write.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "oracle/bounds.h"
#include "oracle/op.h"
#include "oracle/pointwise/fixed_math.h"
#include "oracle/pointwise/int16_tables.h"

static void assert_near(double actual, double expected, double allowed) {
  if (!(fabs(actual - expected) <= allowed))
    fail_msg("%.10g is not within %g of %.10g", actual, allowed, expected);
}

static double real_of(ob_multiplier multiplier) {
  return ldexp(multiplier.mantissa, multiplier.exponent - 31);
}

static void test_fixed_point_follows_libm(void **state) {
  (void)state;
  for (int32_t stored = INT16_MIN; stored <= INT16_MAX; stored += 7) {
    double x = stored * 0x1p-12, logistic = 1 / (1 + exp(-x));
    assert_near(ob_fixed_logistic(stored * 65536, 3, 32) * 0x1p-31, logistic, 3e-7);
    assert_near(ob_fixed_tanh(stored * 65536, 3, 32) * 0x1p-31, tanh(x), 3e-7);
    assert_near(ob_fixed_logistic(stored, 3, 16), logistic * 32768, 16);
    assert_near(ob_fixed_tanh(stored, 3, 16), tanh(x) * 32768, 16);
    assert_near(ob_logistic16(stored, (ob_sigmoid_input){3, 0}), logistic * 32768, 2);
    assert_near(ob_tanh16(stored, (ob_sigmoid_input){3, 0}), tanh(x) * 32768, 3);
    if (stored <= 0) assert_near(ob_fixed_exp(stored * 65536, 5, 32) * 0x1p-31, exp(4 * x), 3e-7);
  }
  for (int32_t whole = 1; whole < INT32_MAX / 2; whole += whole / 50 + 1) {
    assert_near(real_of(ob_fixed_reciprocal(whole)) * whole, 1, 1e-8);
    assert_near(real_of(ob_fixed_inverse_sqrt(whole)) * sqrt(whole), 1, 1e-3);
    if (whole >= 1 << 19) assert_near(ob_fixed_log(whole) * 0x1p-26, log(whole * 0x1p-19), 1e-6);
  }
}

enum { MAX_INPUTS = 3, MAX_OUTPUTS = 3 };

// One call of an op, with everything that it points to. The outputs' tensors follow the inputs'.
typedef struct trial {
  ob_arena arena;
  ob_random random;
  ob_tensor tensors[MAX_INPUTS + MAX_OUTPUTS];
  ob_operand inputs[MAX_INPUTS];
  ob_result outputs[MAX_OUTPUTS];
  ob_attribute attributes[12];
  bool holds_ones[MAX_INPUTS];
  ob_node node;
  ob_call call;
} trial;

static size_t below(trial *at, size_t limit) {
  return ob_random_bits(&at->random) % limit;
}

static ob_quant one_scale(trial *at, double scale, int64_t zero) {
  float narrow = (float)scale;
  return (ob_quant){1, ob_arena_copy(&at->arena, &narrow, sizeof narrow),
                    ob_arena_copy(&at->arena, &zero, sizeof zero)};
}

// Computes the op on random bits, from the tensors and attributes that are set.
static ob_error *compute(trial *at, const ob_op *op, size_t input_count) {
  for (size_t i = 0; i < input_count; i++) {
    const ob_tensor *tensor = &at->tensors[i];
    ob_array array = ob_array_create(&at->arena, tensor->dtype, &tensor->shape);
    uint8_t *bytes = array.data;
    for (size_t k = 0; k < ob_array_size(&array); k++) bytes[k] = (uint8_t)below(at, 256);
    for (size_t k = 0; at->holds_ones[i] && k < ob_array_count(&array); k++)
      ob_array_set_integer(&array, k, 1);
    at->inputs[i] = (ob_operand){array, tensor->quant, tensor};
  }
  at->node.attributes = at->attributes;
  for (size_t i = 0; i < MAX_OUTPUTS; i++) at->outputs[i].tensor = &at->tensors[MAX_INPUTS + i];
  at->call =
      (ob_call){&at->node,       op,         at->inputs,           input_count,       at->outputs,
                op->min_outputs, &at->arena, .wants_bounds = true, .cause = op->cause};
  return op->compute(&at->call);
}

static const ob_result *result_under(trial *at, const ob_rule *rule) {
  ob_result *results;
  assert_null(ob_call_results(&at->call, rule, &at->arena, &results));
  return results;
}

static void add_real(trial *at, const char *name, double value) {
  at->attributes[at->node.attribute_count++] =
      (ob_attribute){name, OB_ATTRIBUTE_REAL, .real = value};
}

// So a backend with a rule of its own, as good as these, raises no alarm.
static void test_rules_stay_within_the_bound(void **state) {
  (void)state;
  static const struct {
    const char *kind;
    double output_scale; // in 8 bits
    int64_t output_zero;
  } forms[] = {
      {"add", 0.071, 3},         {"sub", 0.053, -9},          {"mul", 0.13, 0},
      {"div", 0.11, 5},          {"prelu", 0.17, 1},          {"squared_difference", 0.3, -128},
      {"relu", 0.019, -128},     {"leaky_relu", 0.023, -40},  {"abs", 0.021, -128},
      {"quantize", 0.07, 9},     {"hard_swish", 0.02, -100},  {"exp", 0.21, -128},
      {"log", 0.04, 0},          {"rsqrt", 0.03, -128},       {"gelu", 0.02, -110},
      {"elu", 0.03, -90},        {"logistic", 0x1p-8, -128},  {"tanh", 0x1p-7, 0},
      {"softmax", 0x1p-8, -128}, {"log_softmax", 0x1p-4, 127}};
  size_t rules_checked = 0;
  for (uint64_t seed = 0; seed < 16 * OB_COUNT(forms); seed++) {
    trial at = {.random = {seed}};
    size_t form = seed / 16;
    bool is_wide = seed % 2;
    ob_tensor tensor = {"", is_wide ? OB_INT16 : OB_INT8, {2, {40, 19}}};
    for (size_t i = 0; i < MAX_INPUTS; i++) {
      double scale = (0.01 + 0.04 * ob_random_unit(&at.random)) / (is_wide ? 256 : 1);
      at.tensors[i] = tensor;
      at.tensors[i].quant = one_scale(&at, scale, is_wide ? 0 : (int64_t)below(&at, 41) - 20);
    }
    double wide_scale = forms[form].output_scale / (forms[form].output_zero == -128 ? 128 : 256);
    tensor.quant = is_wide ? one_scale(&at, wide_scale, 0)
                           : one_scale(&at, forms[form].output_scale, forms[form].output_zero);
    at.tensors[MAX_INPUTS] = tensor;
    add_real(&at, "alpha", 0.2);
    const ob_op *op = ob_op_find(forms[form].kind);
    assert_null(compute(&at, op, op->min_inputs));
    const ob_result *definition = result_under(&at, &ob_rule_definition);
    for (size_t i = 0; i < at.call.offer_count; i++) {
      const ob_rule *rule = at.call.offers[i].rule;
      // Coarse multipliers, and the cheaper GELU, pass only by giving their rule's own result.
      if (strstr(rule->name, "bit-multiplier") || strstr(rule->name, "short") ||
          strstr(rule->name, "shift-then") || strstr(rule->name, "tanh-gelu"))
        continue;
      ob_match match =
          ob_result_match(definition, &(ob_tolerance){0}, &result_under(&at, rule)->array);
      if (match.outside || !match.informative)
        fail_msg("%s, seed %d: %s uses %g of its allowance on %zu telling values", op->kind,
                 (int)seed, rule->name, match.used, match.informative);
      rules_checked++;
    }
    ob_arena_clear(&at.arena);
  }
  assert_true(rules_checked > 1000);
}

static double extreme_real(trial *at) {
  static const double values[] = {0, 1e-45, 1e-38, 0x1p-15, 0x1p-8, 0x1p-7, 0x1p-4, 1, 100, 3e38};
  return below(at, 3) ? values[below(at, OB_COUNT(values))]
                      : exp2(60 * ob_random_unit(&at->random) - 40);
}

static ob_tensor extreme_tensor(trial *at, ob_dtype dtype, const ob_shape *shape) {
  static const int64_t zeros[] = {0, 0, 0, 0, -128, 127, 255, -32768, INT32_MAX, INT64_MIN};
  ob_tensor tensor = {"", below(at, 8) ? dtype : (ob_dtype)below(at, OB_DTYPE_COUNT), *shape};
  for (int axis = 0; axis < shape->rank; axis++)
    if (below(at, 10) == 0) tensor.shape.dims[axis] = (int64_t)below(at, 3);
  if (!ob_dtype_is_integer(tensor.dtype) || below(at, 5) == 0) return tensor;
  tensor.quant = one_scale(at, extreme_real(at), zeros[below(at, OB_COUNT(zeros))]);
  if (shape->rank && tensor.shape.dims[0] == 2 && below(at, 4) == 0) {
    static const float scales[] = {0.5F, 3e38F};
    tensor.quant = (ob_quant){2, scales, zeros};
  }
  return tensor;
}

static void add_integer(trial *at, const char *name, int64_t value) {
  at->attributes[at->node.attribute_count++] =
      (ob_attribute){name, .integers = ob_arena_copy(&at->arena, &value, sizeof value), 1};
}

static void add_text(trial *at, const char *name, const char *text) {
  at->attributes[at->node.attribute_count++] =
      (ob_attribute){name, OB_ATTRIBUTE_TEXT, .text = text};
}

// Chance alone would not give these ops operands that they take.
static void suit_operands(trial *at, const char *kind) {
  ob_tensor *inputs = at->tensors, *outputs = at->tensors + MAX_INPUTS;
  if (strcmp(kind, "dynamic_quantize") == 0) {
    outputs[0] = outputs[2] = (ob_tensor){"", OB_UINT8};
    outputs[1] = (ob_tensor){"", OB_FLOAT32};
  } else if (strcmp(kind, "quantize_float") == 0) {
    outputs[0] =
        (ob_tensor){"", OB_FLOAT8_E4M3FN + below(at, OB_FLOAT4_E2M1 - OB_FLOAT8_E4M3FN + 1)};
    add_integer(at, "block_size", (int64_t)below(at, 3));
  } else if (strstr(kind, "_loss")) {
    inputs[1] = (ob_tensor){"", OB_INT64, {inputs[0].shape.rank == 3 ? 2 : 1, {2, 3}}};
    at->holds_ones[1] = below(at, 4);
  } else if (strstr(kind, "pack_codes")) {
    inputs[0].dtype = outputs[0].dtype = OB_UINT8;
    inputs[1] = (ob_tensor){"", OB_INT64};
    at->holds_ones[0] = at->holds_ones[1] = below(at, 4);
    add_integer(at, "radix", (int64_t)below(at, 12));
    add_integer(at, "group_size", (int64_t)below(at, 8));
  } else if (strcmp(kind, "dequantize_blocks") == 0) {
    inputs[0] = (ob_tensor){"", OB_UINT8, {1, {24}}};
    add_text(at, "format", "gguf:q5_1");
    add_integer(at, "shape", 32 * (int64_t)below(at, 3));
  }
}

// Most of what this proves is proved by the sanitizers.
static void try_extreme_operands(const ob_op *op) {
  static const ob_dtype common[] = {OB_INT8,  OB_INT8,  OB_UINT8,   OB_INT16, OB_INT16,
                                    OB_INT32, OB_INT64, OB_FLOAT32, OB_BOOL};
  static const char *const reals[] = {"alpha", "beta", "min", "max"};
  size_t computed = 0;
  for (uint64_t seed = 0; seed < 1500; seed++) {
    trial at = {.random = {seed}};
    ob_shape shape = {(int)below(&at, 4), {2, (int64_t)below(&at, 20), 3}};
    ob_dtype dtype = common[below(&at, OB_COUNT(common))];
    for (size_t i = 0; i < OB_COUNT(at.tensors); i++)
      at.tensors[i] = extreme_tensor(&at, dtype, &shape);
    if (below(&at, 3) == 0)
      at.tensors[below(&at, 2) * MAX_INPUTS] =
          (ob_tensor){"", below(&at, 2) ? OB_BOOL : OB_FLOAT32, shape};
    for (size_t i = 0; i < OB_COUNT(reals); i++)
      add_real(&at, reals[i], below(&at, 4) ? extreme_real(&at) : -extreme_real(&at));
    add_integer(&at, "pot_scale_int16", 1);
    add_text(&at, "activation", below(&at, 2) ? "none" : "relu6");
    if (below(&at, 2)) add_integer(&at, "axis", (int64_t)below(&at, 7) - 3);
    if (below(&at, 2)) add_text(&at, "ties", "even");
    if (below(&at, 2)) add_text(&at, "overshift", "fill");
    if (below(&at, 4)) suit_operands(&at, op->kind);
    ob_error *error =
        compute(&at, op, op->min_inputs + (op->min_inputs < MAX_INPUTS && below(&at, 2)));
    if (error) {
      assert_true(error->code == OB_ERROR_DATA || error->code == OB_ERROR_UNSUPPORTED);
      ob_error_destroy(error);
    } else {
      const ob_array *defined = &result_under(&at, &ob_rule_definition)->array;
      for (size_t i = 0; i < at.call.offer_count; i++)
        assert_true(ob_shape_equal(&result_under(&at, at.call.offers[i].rule)->array.shape,
                                   &defined->shape));
      if (op->accepts && op->min_outputs == 1) op->accepts(&at.call, defined);
      computed++;
    }
    ob_arena_clear(&at.arena);
  }
  if (computed < 10) fail_msg("%s refused all but %zu of its trials", op->kind, computed);
}

static void test_extreme_operands_give_a_result_or_an_error(void **state) {
  (void)state;
  for (const ob_op *const *table = ob_pointwise_tables; *table; table++)
    for (const ob_op *op = *table; op->kind; op++) try_extreme_operands(op);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_fixed_point_follows_libm),
      cmocka_unit_test(test_rules_stay_within_the_bound),
      cmocka_unit_test(test_extreme_operands_give_a_result_or_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
