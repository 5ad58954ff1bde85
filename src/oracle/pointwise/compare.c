// Comparisons, and the ops that choose by their results.
#include <string.h>

#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/kernels.h"
#include "oracle/pointwise/rule_names.h"

// A comparison's data is the set of outcomes for which it is true.
enum { LESS = 1 << 0, EQUAL = 1 << 1, GREATER = 1 << 2, UNORDERED = 1 << 3 };

static unsigned outcome_of(double a, double b) {
  return a < b ? LESS : a > b ? GREATER : a == b ? EQUAL : UNORDERED;
}

static bool is_true(const ob_call *call, unsigned outcome) {
  return outcome & *(const unsigned *)call->op->data;
}

static ob_error *compare_integers(ob_call *call, const ob_shape *shape, const int64_t *a,
                                  const int64_t *b) {
  OB_TRY(ob_result_exact(call, 0, shape));
  uint8_t *results = call->outputs[0].array.data;
  size_t count = ob_shape_count(shape);
  int64_t flip = call->inputs[0].array.dtype == OB_UINT64 ? INT64_MIN : 0; // to the signed order
  for (size_t i = 0; i < count; i++)
    results[i] = is_true(call, a[i] == b[i]                    ? EQUAL
                               : (a[i] ^ flip) < (b[i] ^ flip) ? LESS
                                                               : GREATER);
  return NULL;
}

static ob_error *compare_reals(ob_call *call, const ob_shape *shape) {
  const double *a = ob_read_reals(call, 0, shape), *b = ob_read_reals(call, 1, shape);
  OB_TRY(ob_result_exact(call, 0, shape));
  uint8_t *results = call->outputs[0].array.data;
  size_t count = ob_shape_count(shape);
  for (size_t i = 0; i < count; i++) results[i] = is_true(call, outcome_of(a[i], b[i]));
  return NULL;
}

// Each input becomes round(256 * its real value), so values closer than that can compare equal.
static ob_error *compare_in_fixed_point(ob_call *call, const ob_rule *rule) {
  const ob_shape *shape = call->memo;
  size_t count = ob_shape_count(shape);
  int64_t *values[2];
  for (size_t input = 0; input < 2; input++) {
    ob_grid grid = ob_input_grid(call, input);
    ob_multiplier scale = ob_multiplier_from(grid.scale);
    values[input] = ob_read_integers(call, input, shape, grid.zero);
    for (size_t i = 0; i < count; i++)
      values[input][i] = ob_rescale_by((ob_rescale)rule->variant, values[input][i] * 256, scale);
  }
  return compare_integers(call, shape, values[0], values[1]);
}

static const ob_rule rounded_twice = {
    "compare-256ths", "rounds both values to 1/256 before it compares them", OB_REQUANT_ROUNDING,
    compare_in_fixed_point, OB_DOUBLE_ROUNDING};
static const ob_rule rounded_once = {
    "compare-256ths-single-rounding", "rounds both values once, to 1/256, before it compares them",
    OB_REQUANT_ROUNDING, compare_in_fixed_point, OB_SINGLE_ROUNDING};

// From a scale of 2^7 on, a value with 8 more bits may no longer fit the rule's 32.
static bool suits_fixed_point(const ob_operand *operand) {
  return operand->quant.count == 1 && ob_ratio_within(ob_scale(&operand->quant), 0x1p-126F, 0x1p7F);
}

ob_error *ob_compute_comparison(ob_call *call) {
  ob_shape *shape = call->memo = OB_NEW(call->arena, ob_shape, 1);
  OB_TRY(ob_check_elements(call, 2));
  OB_TRY(ob_align_second(call));
  OB_TRY(ob_broadcast_inputs(call, 2, shape));
  const ob_operand *a = &call->inputs[0], *b = &call->inputs[1];
  ob_dtype dtype = a->array.dtype;
  OB_REQUIRE(b->array.dtype == dtype, "the inputs differ in type");
  OB_REQUIRE(call->outputs[0].tensor->dtype == OB_BOOL, "the output is not of type bool");
  if (ob_dtype_is_float(dtype)) return compare_reals(call, shape);
  if (!ob_is_quantised(dtype, &a->quant) && !ob_is_quantised(dtype, &b->quant))
    return compare_integers(call, shape, ob_read_integers(call, 0, shape, 0),
                            ob_read_integers(call, 1, shape, 0));
  if (suits_fixed_point(a) && suits_fixed_point(b)) {
    ob_call_offer(call, &rounded_twice, OB_REF | OB_CPU | OB_TFLM);
    ob_call_offer(call, &rounded_once, OB_TFLM_SINGLE);
  }
  return compare_reals(call, shape);
}

static ob_error *classify(ob_call *call, bool nan, bool positive_infinity, bool negative_infinity) {
  OB_TRY(ob_check_elements(call, 1));
  OB_REQUIRE(call->outputs[0].tensor->dtype == OB_BOOL, "the output is not of type bool");
  const ob_shape *shape = &call->inputs[0].array.shape;
  const double *values = ob_read_reals(call, 0, shape);
  OB_TRY(ob_result_exact(call, 0, shape));
  uint8_t *results = call->outputs[0].array.data;
  for (size_t i = 0, count = ob_shape_count(shape); i < count; i++)
    results[i] = isnan(values[i])
                     ? nan
                     : isinf(values[i]) && (values[i] > 0 ? positive_infinity : negative_infinity);
  return NULL;
}

static ob_error *compute_is_nan(ob_call *call) {
  return classify(call, true, false, false);
}

static ob_error *compute_is_inf(ob_call *call) {
  return classify(call, false, ob_node_integer(call->node, "detect_positive", 1),
                  ob_node_integer(call->node, "detect_negative", 1));
}

typedef struct choice {
  const uint8_t *conditions;
  const double *if_true, *if_false;
} choice;

static ob_estimate estimate_choice(const void *context, size_t index) {
  const choice *choices = context;
  double value = (choices->conditions[index] ? choices->if_true : choices->if_false)[index];
  return (ob_estimate){value, fabs(value)};
}

static ob_error *choose_in_float(ob_call *call, const ob_rule *rule) {
  (void)rule;
  const ob_result *definition = call->memo;
  ob_grid grid = ob_output_grid(call);
  size_t count = ob_array_count(&definition->array);
  int64_t *steps = OB_NEW(call->arena, int64_t, count);
  for (size_t i = 0; i < count; i++)
    steps[i] = ob_divide_to_even((float)definition->reals[i], grid.scale);
  return ob_write_steps(call, &definition->array.shape, steps, grid);
}

static const ob_rule chosen_in_float = {OB_NAME_IN_FLOAT, OB_REQUANT_ROUNDING, choose_in_float};

static ob_error *choose(ob_call *call, const ob_array *condition, const ob_shape *shape) {
  const ob_tensor *output = call->outputs[0].tensor;
  OB_REQUIRE(condition->dtype == OB_BOOL, "the condition is not of type bool");
  bool must_rescale = false;
  for (size_t i = 1; i <= 2; i++) {
    const ob_operand *input = &call->inputs[i];
    OB_REQUIRE(input->array.dtype == output->dtype, "input %zu and the output differ in type", i);
    must_rescale |= ob_is_quantised(output->dtype, &output->quant) && ob_has_scale(&input->quant) &&
                    !ob_quant_equal(&input->quant, &output->quant);
  }
  const uint8_t *conditions = ob_spread(call->arena, condition, shape).data;
  if (must_rescale) {
    choice choices = {conditions, ob_read_reals(call, 1, shape), ob_read_reals(call, 2, shape)};
    OB_TRY(ob_write_estimates(call, shape, 2, estimate_choice, &choices));
    call->memo = ob_arena_copy(call->arena, call->outputs, sizeof *call->outputs);
    if (output->quant.count == 1) ob_call_offer(call, &chosen_in_float, OB_ORT);
    return NULL;
  }
  const uint8_t *if_true = ob_spread(call->arena, &call->inputs[1].array, shape).data;
  const uint8_t *if_false = ob_spread(call->arena, &call->inputs[2].array, shape).data;
  OB_TRY(ob_result_exact(call, 0, shape));
  uint8_t *results = call->outputs[0].array.data;
  size_t size = ob_dtypes[output->dtype].size, count = ob_shape_count(shape);
  for (size_t i = 0; i < count; i++)
    memcpy(results + i * size, (conditions[i] ? if_true : if_false) + i * size, size);
  return NULL;
}

static ob_error *compute_select_v2(ob_call *call) {
  ob_shape shape;
  OB_TRY(ob_check_elements(call, 3));
  OB_TRY(ob_broadcast_inputs(call, 3, &shape));
  return choose(call, &call->inputs[0].array, &shape);
}

// A vector of conditions picks along the first axis.
static ob_error *compute_select(ob_call *call) {
  ob_array condition = call->inputs[0].array;
  const ob_shape *shape = &call->inputs[1].array.shape;
  if (condition.shape.rank != 1 || shape->rank < 2 || condition.shape.dims[0] != shape->dims[0])
    return compute_select_v2(call);
  OB_TRY(ob_check_elements(call, 3));
  OB_REQUIRE(ob_shape_equal(shape, &call->inputs[2].array.shape), "inputs 1 and 2 differ in shape");
  while (condition.shape.rank < shape->rank) condition.shape.dims[condition.shape.rank++] = 1;
  return choose(call, &condition, shape);
}

#define COMPARISON(kind, outcomes)                                                                 \
  { kind, ob_compute_comparison, 2, 1, OB_REQUANT_ROUNDING, .data = &(const unsigned){outcomes}, }

const ob_op ob_compare_ops[] = {
    COMPARISON("equal", EQUAL),
    COMPARISON("not_equal", LESS | GREATER | UNORDERED),
    COMPARISON("less", LESS),
    COMPARISON("less_equal", LESS | EQUAL),
    COMPARISON("greater", GREATER),
    COMPARISON("greater_equal", GREATER | EQUAL),
    {"is_nan", compute_is_nan, 1, 1, OB_ACCUMULATION_ORDER},
    {"is_inf", compute_is_inf, 1, 1, OB_ACCUMULATION_ORDER},
    {"select", compute_select, 3, 1, OB_ACCUMULATION_ORDER},
    {"select_v2", compute_select_v2, 3, 1, OB_ACCUMULATION_ORDER},
    {0},
};
