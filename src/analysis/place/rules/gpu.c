// TensorFlow Lite's GPU delegate, and LiteRT's GPU accelerator, which grew out of it.
#include <string.h>

#include "analysis/place/rules/rules.h"

// The two share most demands, so they are two levels of one table.
enum { CLASSIC = 1, ACCELERATOR };

#define UNARY "ABS COS SIN ELU EXP FLOOR GELU LOG LOGISTIC NEG RSQRT SIGN SQRT SQUARE TANH"
#define BINARY "SUB DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD"
#define COMPARISONS "LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL"
#define LOGIC "LOGICAL_AND LOGICAL_OR LOGICAL_NOT"
#define RELUS "RELU RELU6 RELU_N1_TO_1 LEAKY_RELU"
#define REDUCTIONS "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD"
#define RESIZES "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
#define PADS "PAD PADV2 MIRROR_PAD"

#define FLOATS (OB_F32 | OB_F16)
#define SIGNED (OB_I8 | OB_TYPE(OB_INT16) | OB_I32)
#define INTEGERS (SIGNED | OB_U8 | OB_TYPE(OB_UINT16) | OB_TYPE(OB_UINT32))

// The types that an op takes besides floats and 8-bit ones.
// clang-format off
static const struct {
  int level;
  const char *ops;
  uint64_t inputs, results;
} further_types[] = {
    {CLASSIC, COMPARISONS, 0, OB_B1},
    {CLASSIC, "CAST", OB_B1 | OB_I32, OB_B1 | OB_I32},
    {CLASSIC, "GATHER ONE_HOT", OB_I32, 0},
    {CLASSIC, "SELECT SELECT_V2", OB_B1, 0},
    {CLASSIC, "LOGICAL_AND", OB_B1, OB_B1},
    {ACCELERATOR, COMPARISONS, INTEGERS, OB_B1},
    {ACCELERATOR, LOGIC " REDUCE_ALL REDUCE_ANY", SIGNED, SIGNED | OB_B1},
    {ACCELERATOR, "ARG_MAX TOPK_V2", 0, OB_I32},
    {ACCELERATOR, "EMBEDDING_LOOKUP ONE_HOT", OB_I32, 0},
    {ACCELERATOR, "ABS ADD ATAN2 COS DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL NEG REDUCE_MAX "
     "REDUCE_MIN REDUCE_PROD RIGHT_SHIFT SIGN SIN SUB SUM TILE", SIGNED, SIGNED},
    {ACCELERATOR, "BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE "
     "REVERSE_V2 SELECT SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE", INTEGERS, INTEGERS | OB_B1},
};
// clang-format on

static OB_CHECK(needs_gpu_type) {
  bool is_result = demand->operand == OB_RESULTS;
  ob_demand typed = {.value = FLOATS | OB_Q8};
  if (candidate->level == ACCELERATOR && !is_result) typed.value |= OB_B1;
  for (size_t i = 0; i < OB_COUNT(further_types); i++)
    if (further_types[i].level == candidate->level &&
        ob_names_include(further_types[i].ops, candidate->node->op))
      typed.value |= is_result ? further_types[i].results : further_types[i].inputs;
  return ob_needs_type(candidate, &typed);
}

static OB_CHECK(needs_a_computed_input) {
  return ob_candidate_is_constant(candidate, 1) ? ob_needs_computed(candidate, demand)
                                                : OB_NO_OBJECTION;
}

static OB_CHECK(needs_constant_weights_or_bias) {
  return ob_candidate_is_constant(candidate, 1) ? OB_NO_OBJECTION
                                                : ob_needs_constant(candidate, demand);
}

static OB_CHECK(needs_simple_broadcast) {
  const ob_shape *more = &candidate->tensor->shape,
                 *fewer = &ob_candidate_input(candidate, 1)->shape;
  if (more->rank < fewer->rank) {
    more = fewer;
    fewer = &candidate->tensor->shape;
  }
  bool is_one_image = more->rank == 4 && more->dims[0] == 1;
  if (fewer->rank <= 1 || fewer->rank == more->rank ||
      (is_one_image && (fewer->rank == 3 || ob_shape_count(fewer) == 1)) ||
      (more->rank == 4 && fewer->rank == 2 && more->dims[0] == fewer->dims[0] &&
       more->dims[3] == fewer->dims[1]))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "reshape both operands to the same rank",
                   "it broadcasts rank %d to rank %d", fewer->rank, more->rank);
}

static OB_CHECK(needs_no_computed_scalar) {
  if (ob_candidate_is_constant(candidate, 0) || ob_candidate_is_constant(candidate, 1) ||
      !ob_candidate_input(candidate, 0)->shape.rank ==
          !ob_candidate_input(candidate, 1)->shape.rank)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "reshape the scalar to the other operand's rank",
                   "it broadcasts a computed scalar");
}

static OB_CHECK(needs_matrix_or_equal_batches) {
  if (ob_candidate_is_constant(candidate, 1) && ob_candidate_input(candidate, 1)->shape.rank == 2)
    return OB_NO_OBJECTION;
  return ob_needs_equal_batches(candidate, demand);
}

static OB_CHECK(needs_one_convention) {
  if (!ob_node_integer(candidate->node, "align_corners", 0)) return OB_NO_OBJECTION;
  return ob_needs_unset(candidate, demand);
}

static OB_CHECK(needs_reflection) {
  if (strcmp(ob_node_text(candidate->node, "mode", "reflect"), "reflect") == 0)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "pad by reflection, or with slices and a concatenation",
                   "its mode is symmetric");
}

static OB_CHECK(needs_forward_strides) {
  if (ob_tensor_all_within(candidate->tensor, 1, INT64_MAX)) return OB_NO_OBJECTION;
  return ob_object(candidate, "reverse with a gather or a reverse op instead",
                   "it has a negative stride");
}

static OB_CHECK(needs_float_cast) {
  uint64_t pair =
      OB_TYPE(candidate->tensor->dtype) | OB_TYPE(ob_candidate_result(candidate)->dtype);
  if (!(pair & ~(OB_F32 | OB_I32)) || pair == (OB_B1 | OB_F32) || pair == (OB_B1 | OB_F16))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "cast outside the model", "it casts %s to %s",
                   ob_dtypes[candidate->tensor->dtype].name,
                   ob_dtypes[ob_candidate_result(candidate)->dtype].name);
}

static OB_CHECK(needs_one_float_reader) {
  const ob_graph *graph = candidate->graph;
  size_t readers = 0, fitting = 0;
  for (const ob_node *node = candidate->node + 1; node < graph->nodes + graph->node_count; node++)
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] != candidate->tensor - graph->tensors) continue;
      ob_candidate reader = {.graph = graph, .node = node};
      readers++;
      fitting += ob_names_include("CAST SELECT SELECT_V2", node->op) &&
                 ob_dtype_is_float(ob_candidate_result(&reader)->dtype);
    }
  if (readers == 1 && fitting == 1) return OB_NO_OBJECTION;
  return ob_object(candidate, "cast its result to float at once, and use only that",
                   "its result is not read by just one cast or select that gives floats");
}

static OB_CHECK(needs_whole_or_scalar) {
  const ob_shape *shape = &candidate->tensor->shape;
  if (shape->rank == 2 && !ob_candidate_is_constant(candidate, demand->operand))
    return ob_object(candidate, "reshape the values to rank 3 or 4", "it selects among matrices");
  if (ob_shape_equal(shape, &ob_candidate_result(candidate)->shape) ||
      (shape->rank <= 1 && ob_shape_count(shape) == 1))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "tile the values to the result's shape", "its values are broadcast");
}

static OB_CHECK(needs_one_row) {
  const ob_shape *shape = &candidate->tensor->shape;
  if (shape->rank < 2 || ob_shape_span(shape, shape->rank > 3, shape->rank - 1) == 1)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "flatten the indices first", "its indices are not one row");
}

static OB_CHECK(needs_channel_or_full_slopes) {
  const ob_tensor *input = ob_candidate_input(candidate, 0);
  int rank = input->shape.rank;
  size_t count = ob_shape_count(&candidate->tensor->shape);
  if (count == (size_t)(rank > 1 ? ob_tensor_dim(input, rank - 1) : 1) ||
      (rank > 0 && count == ob_shape_span(&input->shape, 1, rank)))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "give it one slope for each channel",
                   "its slopes are shared in another way");
}

// clang-format off
#define SHARED_OPS UNARY " " BINARY " " COMPARISONS " " RELUS " " REDUCTIONS " " RESIZES " " PADS  \
  " ADD ADD_N MUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV BATCH_MATMUL PRELU "    \
  "HARD_SWISH AVERAGE_POOL_2D MAX_POOL_2D CONCATENATION QUANTIZE DEQUANTIZE SOFTMAX RESHAPE "      \
  "TRANSPOSE SLICE STRIDED_SLICE GATHER SPACE_TO_DEPTH DEPTH_TO_SPACE CAST LSTM SELECT SELECT_V2 " \
  "ONE_HOT CUMSUM PACK UNPACK SPLIT SPLIT_V TILE LOGICAL_AND Convolution2DTransposeBias "          \
  "MaxPoolingWithArgmax2D MaxUnpooling2D Resampler"

static const ob_demand demands[] = {
    {"*", ob_needs_rank, OB_INPUTS, OB_RANKS(0, 4)},
    {"*", ob_needs_rank, OB_RESULTS, OB_RANKS(0, 4)},
    {"*", needs_gpu_type, OB_COMPUTED_INPUTS},
    {"*", needs_gpu_type, OB_RESULTS},

    {UNARY " " REDUCTIONS " " RESIZES " " PADS " CEIL ROUND CONV_2D FULLY_CONNECTED HARD_SWISH "
     "AVERAGE_POOL_2D MAX_POOL_2D RESHAPE TRANSPOSE TILE CAST SLICE", ob_needs_computed},
    {BINARY " " COMPARISONS " GATHER", needs_a_computed_input},
    {"CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV", needs_constant_weights_or_bias, 2,
     .name = "bias, like its weights,"},
    {"RESHAPE " RESIZES, ob_needs_constant, 1, .name = "new shape"},
    {"TRANSPOSE", ob_needs_constant, 1, .name = "permutation"},
    {"TILE", ob_needs_constant, 1, .name = "list of multiples"},
    {"PRELU", ob_needs_constant, 1, .name = "slope"},
    {"TOPK_V2", ob_needs_constant, 1, .name = "k"},
    {PADS, ob_needs_constant, 1, .name = "padding"},
    {"PADV2", ob_needs_constant, 2, .name = "fill value"},
    {REDUCTIONS " REDUCE_ALL REDUCE_ANY REVERSE_V2 CUMSUM ARG_MAX SPLIT", ob_needs_constant, 1,
     .name = "axis"},
    {REDUCTIONS " REDUCE_ALL REDUCE_ANY REVERSE_V2 CUMSUM", ob_needs_type, 1, OB_I32, "axis"},
    {"SLICE STRIDED_SLICE", ob_needs_constant, 1, .name = "start"},
    {"SLICE STRIDED_SLICE", ob_needs_constant, 2, .name = "extent"},

    {"STRIDED_SLICE", ob_needs_plain_slice},
    {"STRIDED_SLICE", needs_forward_strides, 3},
    {PADS, ob_needs_rank, 0, OB_RANKS(3, 4)},
    {"TRANSPOSE", ob_needs_rank, 0, OB_RANKS(2, 4)},
    {"GATHER", ob_needs_rank, 1, OB_RANKS(1, 1), "index"},
    {"GATHER", ob_needs_type, 1, OB_I32, "index"},
    {"ADD_N", ob_needs_few_inputs, 0, 2},
    {"CUMSUM", ob_needs_type, 0, FLOATS},
    {"DEQUANTIZE", ob_needs_one_scale},
    {"SOFTMAX", ob_needs_unit_beta},
    {"FULLY_CONNECTED", ob_needs_plain_weights},
    {"SPACE_TO_DEPTH DEPTH_TO_SPACE", ob_needs_real_blocks},
    {"RESIZE_BILINEAR", needs_one_convention, .name = "half_pixel_centers"},
    {"MIRROR_PAD", needs_reflection},
    {"SELECT SELECT_V2", needs_whole_or_scalar, 1},
    {"SELECT SELECT_V2", needs_whole_or_scalar, 2},
    {"DYNAMIC_UPDATE_SLICE", ob_needs_computed, 2, .name = "start"},

    {"SLICE STRIDED_SLICE", ob_needs_rank, 0, OB_RANKS(3, 4), .below = ACCELERATOR},
    {"ADD MUL", needs_simple_broadcast, .below = ACCELERATOR},
    {"CAST", needs_float_cast, .below = ACCELERATOR},
    {"ONE_HOT", needs_one_row, .below = ACCELERATOR},
    {COMPARISONS, needs_one_float_reader, OB_RESULT, .below = ACCELERATOR},

    {"ADD MUL LOGICAL_AND LOGICAL_OR " BINARY " " COMPARISONS, needs_no_computed_scalar,
     .from = ACCELERATOR},
    {"BATCH_MATMUL", needs_matrix_or_equal_batches, .from = ACCELERATOR},
    {"FULLY_CONNECTED", ob_needs_type, 1, FLOATS | OB_I8, "weight tensor", .from = ACCELERATOR},
    {"DEQUANTIZE", ob_needs_type, 0, OB_Q8, .from = ACCELERATOR},

    {"RESHAPE PRELU SELECT SELECT_V2 ONE_HOT CUMSUM TOPK_V2", ob_needs_version, 0, 1},
    {COMPARISONS " " RELUS " COS SIN ELU EXP FLOOR LOG LOGISTIC NEG RSQRT SIGN SQRT SQUARE TANH "
     "SUB DIV POW SQUARED_DIFFERENCE FLOOR_MOD AVERAGE_POOL_2D MAX_POOL_2D QUANTIZE SPACE_TO_DEPTH "
     "RELU_0_TO_1", ob_needs_version, 0, 2},
    {RESIZES " TRANSPOSE_CONV DEQUANTIZE GELU FLOOR_DIV", ob_needs_version, 0, 3},
    {"LSTM SOFTMAX MAXIMUM MINIMUM STRIDED_SLICE", ob_needs_version, 0, 4},
    {PADS " ABS", ob_needs_version, 0, 5},
    {"CONV_2D DEPTHWISE_CONV_2D CONCATENATION ADD", ob_needs_version, 0, 6},
    {"MUL SLICE", ob_needs_version, 0, 8},
    {"GATHER", ob_needs_version, 0, 1, .below = ACCELERATOR},
    {PADS " ABS GELU FLOOR_DIV MAXIMUM MINIMUM ADD CONCATENATION SOFTMAX SLICE", ob_needs_version,
     0, 2, .below = ACCELERATOR},
    {"MUL", ob_needs_version, 0, 3, .below = ACCELERATOR},
    {"TRANSPOSE", ob_needs_version, 0, 4, .below = ACCELERATOR},
    {"FULLY_CONNECTED", ob_needs_version, 0, 9, .below = ACCELERATOR},
    {"PRELU", needs_channel_or_full_slopes, 1},
};
// clang-format on

const ob_delegate ob_delegate_gpu = {
    .name = "gpu",
    .title = "the GPU delegate",
    .log_name = "GPU",
    .format = "tflite",
    .ops = SHARED_OPS " RELU_0_TO_1",
    .demands = demands,
    .demand_count = OB_COUNT(demands),
    .unpacking = OB_UNPACKS_FP16_IF_ALL,
    .max_partitions = 1,
    .is_accelerator = true,
    .default_level = CLASSIC,
};

const ob_delegate ob_delegate_litert_gpu = {
    .name = "litert-gpu",
    .title = "LiteRT's GPU accelerator",
    .backend = "litert:gpu",
    .log_name = "LiteRT GPU",
    .format = "tflite",
    .ops = SHARED_OPS " " LOGIC " ARG_MAX ATAN2 BITCAST CEIL ROUND DYNAMIC_UPDATE_SLICE "
                      "EMBEDDING_LOOKUP REDUCE_ALL REDUCE_ANY REVERSE_V2 RIGHT_SHIFT "
                      "TOPK_V2 STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP "
                      "STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT STABLEHLO_COMPOSITE",
    .demands = demands,
    .demand_count = OB_COUNT(demands),
    .unpacking = OB_UNPACKS_FP16_IF_ALL,
    .max_partitions = 1,
    .is_accelerator = true,
    .default_level = ACCELERATOR,
};
