// The vector loops and tables of pointwise ops against the code for one element at a time.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "oracle/op.h"
#include "oracle/pointwise/quick.h"

// Tables are made for the long arrays only. Both are whole groups for every rule.
enum { LONG = 2080, SHORT = 160 };

typedef struct operands {
  ob_arena arena;
  ob_tensor tensors[3]; // the last is the output
  ob_operand inputs[2];
} operands;

static void draw_operands(operands *at, ob_dtype dtype, unsigned seed) {
  ob_random random = {seed};
  for (size_t t = 0; t < 3; t++) {
    float *scale = OB_NEW(&at->arena, float, 1);
    int64_t *zero = OB_NEW(&at->arena, int64_t, 1);
    *scale = (float)(0.01 + 0.05 * ob_random_unit(&random));
    *zero = ob_dtypes[dtype].min + (int64_t)(ob_random_bits(&random) % 256);
    at->tensors[t] =
        (ob_tensor){"", dtype, {1, {LONG}}, .quant = {dtype != OB_FLOAT32, scale, zero}};
    if (t == 2) break;
    ob_array array = ob_array_create(&at->arena, dtype, &at->tensors[t].shape);
    for (size_t i = 0; i < LONG; i++)
      if (dtype == OB_FLOAT32)
        ob_array_set_real(&array, i, ldexp(ob_random_unit(&random) - 0.5, (int)(i % 40) - 30));
      else
        ob_array_set_integer(&array, i, (int64_t)(ob_random_bits(&random) % 256));
    at->inputs[t] = (ob_operand){array, at->tensors[t].quant, &at->tensors[t]};
  }
}

static ob_call run(operands *at, const ob_op *op, int64_t count, const ob_choice *only) {
  static const ob_node node = {0};
  ob_operand *inputs = ob_arena_copy(&at->arena, at->inputs, sizeof at->inputs);
  inputs[0].array.shape.dims[0] = inputs[1].array.shape.dims[0] = count;
  ob_result *output = ob_arena_copy(&at->arena, &(ob_result){&at->tensors[2]}, sizeof *output);
  ob_call call = {&node,       op, inputs,     op->min_inputs,
                  output,      1,  &at->arena, .wants_bounds = !only,
                  .only = only};
  assert_null(op->compute(&call));
  return call;
}

static const void *stored(ob_call call, const ob_rule *rule) {
  ob_result *results = NULL;
  assert_null(ob_call_results(&call, rule, call.arena, &results));
  return results->array.data;
}

static void assert_same_definitions(const ob_result *a, const ob_result *b, size_t count) {
  assert_memory_equal(a->reals, b->reals, count * sizeof(double));
  assert_memory_equal(a->error_scale, b->error_scale, count * sizeof(double));
  assert_true(a->terms == b->terms && a->steps == b->steps);
  for (size_t i = 0; i < count; i++)
    assert_true((a->slack ? a->slack[i] : 0) == (b->slack ? b->slack[i] : 0));
}

static const ob_dtype dtypes[] = {OB_FLOAT32, OB_INT8, OB_UINT8};

static void binary_blocks_are_the_definition(void **state) {
  (void)state;
  static const char *const kinds[] = {"add", "sub", "mul", "div", "maximum", "minimum", "prelu"};
  for (unsigned seed = 0; seed < OB_COUNT(kinds) * OB_COUNT(dtypes); seed++) {
    operands at = {0};
    draw_operands(&at, dtypes[seed % OB_COUNT(dtypes)], seed);
    const ob_op *op = ob_op_find(kinds[seed / OB_COUNT(dtypes)]);
    ob_binary_function function = *(const ob_binary_function *)op->data;
    ob_binary decoded = {op->data, {1, {LONG}}, LONG, {-1, 6}, .step = seed % 3 ? 0.05 : 0};
    ob_call quick = run(&at, op, LONG, NULL), plain = run(&at, op, LONG, NULL);
    assert_int_equal(ob_quick_binary_suits(&quick, &decoded),
                     op->data != &ob_binary_divide || seed % 3 == 0);
    assert_null(ob_binary_define(&quick, &decoded));
    function.real_block = NULL;
    decoded.function = &function;
    assert_null(ob_binary_define(&plain, &decoded));
    assert_same_definitions(quick.outputs, plain.outputs, LONG);
    ob_arena_clear(&at.arena);
  }
}

static void one_unusual_float_changes_no_other_element(void **state) {
  (void)state;
  static const char *const kinds[] = {"relu", "relu6", "add", "mul"};
  static const float unusual[] = {0x1p-130F, 0x1p127F, INFINITY, NAN};
  for (unsigned seed = 0; seed < OB_COUNT(kinds) * OB_COUNT(unusual); seed++) {
    operands at = {0};
    draw_operands(&at, OB_FLOAT32, seed);
    const ob_op *op = ob_op_find(kinds[seed / OB_COUNT(unusual)]);
    const ob_result *quick = run(&at, op, LONG, NULL).outputs;
    ((float *)at.inputs[0].array.data)[LONG - 1] = unusual[seed % OB_COUNT(unusual)];
    const ob_result *plain = run(&at, op, LONG, NULL).outputs;
    assert_true(!quick->slack && plain->slack);
    assert_same_definitions(quick, plain, LONG - 1);
    ob_arena_clear(&at.arena);
  }
}

static void results_depend_neither_on_length_nor_on_what_is_wanted(void **state) {
  (void)state;
  static const char *const kinds[] = {"add",        "sub",      "relu6",
                                      "leaky_relu", "logistic", "hard_swish"};
  for (unsigned seed = 0; seed < OB_COUNT(kinds) * OB_COUNT(dtypes); seed++) {
    operands at = {0};
    ob_dtype dtype = dtypes[seed % OB_COUNT(dtypes)];
    draw_operands(&at, dtype, seed);
    const ob_op *op = ob_op_find(kinds[seed / OB_COUNT(dtypes)]);
    ob_call whole = run(&at, op, LONG, NULL), start = run(&at, op, SHORT, NULL);
    assert_same_definitions(whole.outputs, start.outputs, SHORT);
    for (size_t i = 0; i <= whole.offer_count; i++) {
      const ob_rule *rule = i < whole.offer_count ? whole.offers[i].rule : &ob_rule_definition;
      const void *wanted = stored(whole, rule);
      assert_memory_equal(wanted, stored(start, rule), SHORT * ob_dtypes[dtype].size);
      assert_memory_equal(wanted, stored(run(&at, op, LONG, &(ob_choice){rule}), rule),
                          LONG * ob_dtypes[dtype].size);
    }
    ob_arena_clear(&at.arena);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(binary_blocks_are_the_definition),
      cmocka_unit_test(one_unusual_float_changes_no_other_element),
      cmocka_unit_test(results_depend_neither_on_length_nor_on_what_is_wanted),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
