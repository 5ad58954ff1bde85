// Every movement op on random, mostly malformed operands: it refuses them or gives a whole result,
// under each of its rules. The sanitizer build makes this a test of memory safety too.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "oracle/op.h"

enum { TRIALS = 8000, MAX_OPERANDS = 5, MAX_OUTPUTS = 4 };

static size_t below(ob_random *random, size_t limit) {
  return (size_t)(ob_random_unit(random) * (double)limit);
}

#define PICK(random, choices) ((choices)[below((random), OB_COUNT(choices))])

// Large values are past the limit of elements, so that no trial allocates much.
static int64_t random_integer(ob_random *random) {
  static const int64_t usual[] = {0, 0, 0, 1, 1, 1, 1, 2, 2, 3, -1};
  static const int64_t rare[] = {-2, -9, 9, INT64_MIN, (INT64_C(1) << 62) + 5};
  return below(random, 16) ? PICK(random, usual) : PICK(random, rare);
}

static ob_tensor random_tensor(ob_random *random, ob_dtype dtype) {
  static const float scales[] = {1, 0.02F, 0, 1e-38F, 3e38F};
  static const int64_t zero_points[] = {0, 5, -128, INT64_MIN, INT64_MAX};
  ob_tensor tensor = {.name = "", .dtype = dtype};
  if (ob_dtype_is_integer(dtype) && ob_dtypes[dtype].size <= 2)
    tensor.quant =
        (ob_quant){below(random, 8) != 0, &PICK(random, scales), &PICK(random, zero_points)};
  return tensor;
}

static ob_shape random_shape(ob_random *random, bool is_list) {
  static const int list_ranks[] = {0, 1, 1, 1, 2}, data_ranks[] = {0, 1, 1, 2, 2, 3, 4, 4, 8};
  static const int64_t dims[] = {1, 1, 1, 2, 2, 2, 2, 3, 4, 0};
  ob_shape shape = {is_list ? PICK(random, list_ranks) : PICK(random, data_ranks)};
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = PICK(random, dims);
  return shape;
}

static ob_array random_array(ob_arena *arena, ob_random *random, ob_dtype dtype, ob_shape shape) {
  ob_array array = ob_array_create(arena, dtype, &shape);
  for (size_t i = 0, count = ob_array_count(&array); i < count; i++) {
    int64_t value = random_integer(random);
    if (ob_dtype_is_float(dtype) && (value < -9 || value > 9))
      ob_array_set_real(&array, i, value > 0 ? INFINITY : NAN);
    else
      ob_array_set_integer(&array, i, value);
  }
  return array;
}

static const struct {
  const char *name, *text;
  size_t rarity;
} options[] = {
    {"moves", "reals", 2},
    {"zero_dims", "copied", 2},
    {"broadcast", "both_ways", 2},
    {"amounts", "begins_then_ends", 2},
    {"amount_limits", "none", 2},
    {"backward_start", "inside", 2},
    {"last_piece", "smaller", 2},
    {"negative_indices", "from_end", 2},
    {"empty_axes", "all", 2},
    {"identity", "infinite", 2},
    {"wrong_way", "empty", 2},
    {"coordinates", "in_columns", 2},
    {"layout", "channels_first", 2},
    {"results", "all", 2},
    {"mode", "linear", 12},
    {"mode", "cubic", 12},
    {"mode", "edge", 12},
    {"mode", "wrap", 12},
    {"mode", "circular", 12},
    {"mode", "max", 12},
    {"mode", "CRD", 12},
    {"reduction", "add", 5},
    {"reduction", "mul", 5},
    {"reduction", "mean", 5},
    {"reduction", "max", 5},
    {"padding_mode", "border", 3},
    {"padding_mode", "reflection", 3},
    {"coordinate_transformation_mode", "align_corners", 5},
    {"coordinate_transformation_mode", "half_pixel_symmetric", 5},
    {"coordinate_transformation_mode", "tf_crop_and_resize", 5},
    {"keep_aspect_ratio_policy", "not_larger", 4},
};

static ob_node random_node(ob_arena *arena, ob_random *random) {
  static const char *const names[] = {"axis",
                                      "keep_dims",
                                      "block_size",
                                      "batch_dims",
                                      "seq_dim",
                                      "batch_dim",
                                      "begin_mask",
                                      "end_mask",
                                      "shrink_axis_mask",
                                      "new_axis_mask",
                                      "offset",
                                      "exclusive",
                                      "reverse",
                                      "ellipsis_mask",
                                      "half_pixel_centers",
                                      "new_shape",
                                      "squeeze_dims",
                                      "align_corners",
                                      "start",
                                      "end",
                                      "k",
                                      "upper",
                                      "largest",
                                      "sorted",
                                      "select_last_index",
                                      "antialias",
                                      "exclude_outside",
                                      "gather_axis",
                                      "quantize_axis",
                                      "sampling_ratio",
                                      "output_height"};
  size_t count = 0;
  ob_attribute *attributes = OB_NEW(arena, ob_attribute, OB_COUNT(names) + OB_COUNT(options));
  for (size_t i = 0; i < OB_COUNT(names); i++) {
    int64_t value = below(random, 3) ? random_integer(random) : 0;
    if (below(random, 4))
      attributes[count++] = (ob_attribute){names[i], OB_ATTRIBUTE_INTEGERS,
                                           ob_arena_copy(arena, &value, sizeof value), 1};
  }
  for (size_t i = 0; i < OB_COUNT(options); i++)
    if (!below(random, options[i].rarity))
      attributes[count++] =
          (ob_attribute){options[i].name, OB_ATTRIBUTE_TEXT, .text = options[i].text};
  return (ob_node){.attributes = attributes, .attribute_count = count};
}

static void check_rule(ob_call *call, const ob_rule *rule) {
  ob_result *results = NULL;
  ob_error *error = ob_call_results(call, rule, call->arena, &results);
  for (size_t i = 0; !error && i < call->output_count; i++)
    assert_true(ob_shape_equal(&results[i].array.shape, &call->outputs[i].array.shape));
  ob_error_destroy(error);
}

// Operands that must fit each other in ways that chance seldom finds.
static const struct {
  const char *kind;
  size_t count;
  ob_shape shapes[MAX_OPERANDS];
} fitting[] = {
    {"resize", 4, {{2, {3, 4}}, {1, {4}}, {1, {2}}, {1, {2}}}},
    {"grid_sample", 2, {{4, {1, 2, 1, 3}}, {4, {1, 2, 2, 2}}}},
    {"affine_grid", 2, {{3, {1, 2, 3}}, {1, {4}}}},
    {"roi_align", 3, {{4, {2, 2, 3, 1}}, {2, {2, 4}}, {1, {2}}}},
    {"gather_blocks", 4, {{2, {2, 2}}, {1, {2}}, {2, {2, 1}}, {2, {2, 1}}}},
    {"cache_update", 3, {{3, {2, 3, 2}}, {3, {2, 1, 2}}, {1, {2}}}},
    {"scatter_elements", 3, {{2, {3, 3}}, {2, {2, 2}}, {2, {2, 2}}}},
    {"scatter_slices", 3, {{2, {3, 3}}, {2, {2, 1}}, {2, {2, 3}}}},
    {"strided_slice", 5, {{2, {3, 3}}, {1, {1}}, {1, {1}}, {1, {1}}, {1, {1}}}},
    {"mirror_pad", 4, {{2, {1, 3}}, {1, {2}}, {0}, {1, {1}}}},
    {"float_range", 3, {{0}, {0}, {0}}},
};

// NULL for shapes at random.
static const ob_shape *choose_shapes(const ob_op *op, ob_random *random, size_t *out_count) {
  *out_count = op->min_inputs + !below(random, 4);
  for (size_t i = 0; i < OB_COUNT(fitting); i++) {
    if (strcmp(fitting[i].kind, op->kind) != 0 || !below(random, 4)) continue;
    *out_count = fitting[i].count;
    return fitting[i].shapes;
  }
  return NULL;
}

static bool try_op(const ob_op *op, ob_random *random) {
  static const ob_dtype types[] = {OB_FLOAT32, OB_FLOAT16, OB_INT8,  OB_UINT8,
                                   OB_INT16,   OB_INT32,   OB_INT64, OB_BOOL};
  static const ob_dtype index_types[] = {OB_INT32, OB_INT64};
  ob_arena arena = {0};
  ob_dtype dtype = PICK(random, types);
  ob_tensor *tensors = OB_NEW(&arena, ob_tensor, MAX_OPERANDS + MAX_OUTPUTS);
  ob_operand inputs[MAX_OPERANDS] = {0};
  ob_result outputs[MAX_OUTPUTS] = {0};
  ob_node node = random_node(&arena, random);
  ob_call call = {.node = &node,
                  .op = op,
                  .inputs = inputs,
                  .outputs = outputs,
                  .output_count = op->min_outputs + (below(random, 8) ? 0 : 1 + below(random, 2)),
                  .arena = &arena,
                  .wants_bounds = true};
  const ob_shape *shapes = choose_shapes(op, random, &call.input_count);
  for (size_t i = 0; i < call.input_count; i++) {
    if (i >= op->min_inputs && !below(random, 4)) continue;
    bool is_index = below(random, 3) < (i ? 2U : 1U);
    tensors[i] = random_tensor(random, is_index ? PICK(random, index_types) : dtype);
    inputs[i] = (ob_operand){
        random_array(&arena, random, tensors[i].dtype,
                     shapes ? shapes[i] : random_shape(random, i > 0 && below(random, 4))),
        tensors[i].quant, &tensors[i]};
  }
  for (size_t i = 0; i < call.output_count; i++) {
    tensors[MAX_OPERANDS + i] = random_tensor(random, below(random, 16) ? dtype : OB_INT32);
    tensors[MAX_OPERANDS + i].data = OB_NEW(&arena, int64_t, 1);
    outputs[i].tensor = &tensors[MAX_OPERANDS + i];
  }
  ob_error *error = op->compute(&call);
  bool succeeded = !error;
  if (error) assert_true(error->code == OB_ERROR_DATA || error->code == OB_ERROR_UNSUPPORTED);
  if (succeeded) {
    check_rule(&call, &ob_rule_definition);
    for (size_t i = 0; i < call.offer_count; i++) check_rule(&call, call.offers[i].rule);
    if (op->accepts) op->accepts(&call, (ob_array[]){outputs[0].array, outputs[1].array});
  }
  ob_error_destroy(error);
  ob_arena_clear(&arena);
  return succeeded;
}

static void random_operands_are_computed_or_refused(void **state) {
  (void)state;
  ob_random random = {1};
  for (const ob_op *const *table = ob_movement_tables; *table; table++)
    for (const ob_op *op = *table; op->kind; op++) {
      size_t computed = 0;
      for (int trial = 0; trial < TRIALS; trial++) computed += try_op(op, &random);
      if (!computed) fail_msg("%s never got valid operands", op->kind);
    }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_operands_are_computed_or_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
