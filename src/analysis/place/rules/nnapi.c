// TensorFlow Lite's own check before it asks an NNAPI driver, as it is when a device is targeted
// (the default since 2022).
#include "analysis/place/rules/rules.h"

enum { FL6 = 1000006, FL7, FL8 };

// A level is the driver's. Later releases of Android add no ops by themselves.
static const ob_level levels[] = {
    {27, "27", "API 27 (Android 8.1)"},
    {28, "28", "API 28 (Android 9)"},
    {29, "29", "API 29 (Android 10)"},
    {30, "30", "API 30 (Android 11)"},
    {31, "31", "API 31 (Android 12)"},
    {31, "fl5", "feature level 5"},
    {32, "32", "API 32 (Android 12L)"},
    {33, "33", "API 33 (Android 13)"},
    {34, "34", "API 34 (Android 14)"},
    {35, "35", "API 35 (Android 15)"},
    {36, "36", "API 36 (Android 16)"},
    {FL6, "fl6", "feature level 6"},
    {FL7, "fl7", "feature level 7"},
    {FL8, "fl8", "feature level 8"},
    {0},
};

static OB_CHECK(needs_small_product_of_scales) {
  double product =
      ob_tensor_scale(candidate->tensor) * ob_tensor_scale(ob_candidate_input(candidate, 1));
  if (candidate->tensor->dtype != OB_UINT8 ||
      product < ob_tensor_scale(ob_candidate_result(candidate)))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "widen the range of its result",
                   "its input's scale times its weights' is not below its result's");
}

static OB_CHECK(needs_no_dilation) {
  if (ob_node_integer_at(candidate->node, "dilations", 0, 1) == 1 &&
      ob_node_integer_at(candidate->node, "dilations", 1, 1) == 1)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "spread the kernel with zeros instead", "it is dilated");
}

static OB_CHECK(needs_one_group) {
  if (ob_tensor_dim(candidate->tensor, 3) == ob_tensor_dim(ob_candidate_input(candidate, 1), 3))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "use one convolution for each group", "it has groups");
}

static OB_CHECK(needs_square) {
  if (ob_tensor_dim(candidate->tensor, 1) == ob_tensor_dim(candidate->tensor, 2))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "resize to a square, and crop", "its result is not square");
}

static OB_CHECK(needs_constant_if_scalar) {
  return candidate->tensor->shape.rank ? OB_NO_OBJECTION : ob_needs_constant(candidate, demand);
}

static OB_CHECK(needs_no_crops) {
  if (ob_shape_count(&candidate->tensor->shape) == 4 &&
      ob_tensor_all_within(candidate->tensor, 0, 0))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "crop with a slice afterwards",
                   "it crops, or has not two block axes");
}

// `value` is 1 for an op that adds the axis.
static OB_CHECK(needs_inner_axis) {
  int64_t axis = ob_node_integer(candidate->node, "axis", 0);
  if (axis != -1 && axis != candidate->tensor->shape.rank - 1 + (int)demand->value)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "use a reshape with a concatenation or a split instead",
                   "it works on the last axis");
}

static OB_CHECK(needs_squeezed_axes) {
  const ob_attribute *axes = ob_node_attribute(candidate->node, "squeeze_dims");
  if (axes && axes->count) return OB_NO_OBJECTION;
  return ob_object(candidate, "name the axes, or use a reshape", "it names no axes");
}

static OB_CHECK(needs_symmetric_int8) {
  if (candidate->tensor->dtype != OB_INT8 || !ob_tensor_zero_point(candidate->tensor))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "give the model integer outputs, and dequantise in the app",
                   "its int8 input has a zero point");
}

static OB_CHECK(needs_shape_of_values) {
  if (ob_shape_equal(&candidate->tensor->shape, &ob_candidate_input(candidate, 1)->shape))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "tile the condition to the values' shape",
                   "its condition is broadcast");
}

#define COMPARISONS "LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL"
#define LOGIC "LOGICAL_AND LOGICAL_OR LOGICAL_NOT"
#define WEIGHTED "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED"
#define RESIZES "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
#define SEQUENCES                                                                                  \
  "UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM"
#define FLOAT_MATH "ABS EXP LOG POW SQRT SIN COS LOG_SOFTMAX SUM REDUCE_PROD"

// clang-format off
#define FROM_27 "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED ADD MUL AVERAGE_POOL_2D MAX_POOL_2D "   \
  "L2_POOL_2D RELU RELU6 RELU_N1_TO_1 LOGISTIC TANH HARD_SWISH SOFTMAX FLOOR L2_NORMALIZATION "    \
  "LOCAL_RESPONSE_NORMALIZATION RESHAPE CONCATENATION RESIZE_BILINEAR SPACE_TO_DEPTH "             \
  "DEPTH_TO_SPACE DEQUANTIZE LSH_PROJECTION RNN EMBEDDING_LOOKUP HASHTABLE_LOOKUP"
#define FROM_28 "SUB DIV SQUARED_DIFFERENCE MEAN SQUEEZE PAD PADV2 TRANSPOSE STRIDED_SLICE "       \
  "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND LSTM SVDF"
#define FROM_29 "TRANSPOSE_CONV MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN REDUCE_ANY ARG_MAX ARG_MIN " \
  "LEAKY_RELU PRELU RSQRT NEG EXPAND_DIMS RESIZE_NEAREST_NEIGHBOR SLICE SPLIT GATHER TILE "        \
  "QUANTIZE CAST SELECT TOPK_V2 " FLOAT_MATH " " COMPARISONS " " LOGIC " " SEQUENCES
#define FROM_30 "ELU SPLIT_V PACK UNPACK FILL"
#define FROM_FL6 "BATCH_MATMUL"
#define FROM_FL7 "MIRROR_PAD REVERSE_V2"

static const ob_demand demands[] = {
    {FROM_28, ob_needs_level, .below = 28},
    {FROM_29, ob_needs_level, .below = 29},
    {FROM_30, ob_needs_level, .below = 30},
    {FROM_FL6, ob_needs_level, .below = FL6},
    {FROM_FL7, ob_needs_level, .below = FL7},

    {FLOAT_MATH " DIV L2_POOL_2D ELU", ob_needs_type, 0, OB_F32},
    {"AVERAGE_POOL_2D MAX_POOL_2D RELU RELU6 RELU_N1_TO_1 LOGISTIC TANH HARD_SWISH LEAKY_RELU "
     "PRELU SOFTMAX MEAN REDUCE_MAX REDUCE_MIN RSQRT PAD PADV2 STRIDED_SLICE UNPACK QUANTIZE "
     "SPACE_TO_DEPTH DEPTH_TO_SPACE " RESIZES, ob_needs_type, 0, OB_F32 | OB_Q8},
    {"ADD SUB MUL SQUARED_DIFFERENCE MAXIMUM MINIMUM RESHAPE MIRROR_PAD REVERSE_V2 SLICE SPLIT "
     "SPLIT_V PACK TILE CAST TOPK_V2", ob_needs_type, 0, OB_F32 | OB_Q8 | OB_I32},
    {"ARG_MAX ARG_MIN EXPAND_DIMS GATHER", ob_needs_type, 0, OB_F32 | OB_F16 | OB_Q8 | OB_I32},
    {"CONCATENATION", ob_needs_type, 0, OB_F32 | OB_F16 | OB_Q8},
    {COMPARISONS, ob_needs_type, 0, OB_F32 | OB_Q8 | OB_I32 | OB_B1},
    {LOGIC, ob_needs_type, 0, OB_B1},
    {"NEG", ob_needs_type, 0, OB_F32 | OB_I32},
    {"BATCH_MATMUL", ob_needs_type, 0, OB_F32 | OB_I32 | OB_I8},
    {"DEQUANTIZE", ob_needs_type, 0, OB_Q8 | OB_F16},
    {"SELECT", ob_needs_type, 1, OB_F32 | OB_Q8 | OB_I32},
    {"FILL", ob_needs_type, 1, OB_F32 | OB_I32 | OB_I64, "value"},
    {"RNN SVDF EMBEDDING_LOOKUP", ob_needs_type, 1, OB_F32, "weight tensor"},
    {"LSTM", ob_needs_type, 2, OB_F32 | OB_Q8, "weight tensor"},
    {"GATHER TILE SLICE SPLIT SPLIT_V EXPAND_DIMS TOPK_V2", ob_needs_type, 1, OB_I32, "second operand"},
    {"SOFTMAX FULLY_CONNECTED", ob_needs_type, OB_RESULT, OB_F32 | OB_Q8},
    {"CAST", ob_needs_type, OB_RESULT, OB_F32 | OB_Q8 | OB_I32},
    {"QUANTIZE", ob_needs_type, OB_RESULT, OB_Q8},
    {"ARG_MAX ARG_MIN", ob_needs_type, OB_RESULT, OB_I32},
    {"HASHTABLE_LOOKUP", ob_needs_type, OB_RESULT, OB_F32},

    {"SUB SQUARED_DIFFERENCE MEAN TANH L2_NORMALIZATION PAD RESIZE_BILINEAR", ob_needs_type, 0,
     OB_F32, .below = 29},
    {WEIGHTED, ob_needs_type, 0, OB_F32 | OB_U8, .below = 29},
    {"DEQUANTIZE", ob_needs_type, 0, OB_U8, .below = 29},
    {"DEQUANTIZE", ob_needs_type, 0, OB_Q8, .below = 30},
    {"ADD SUB MUL", ob_needs_type, 0, OB_F32 | OB_Q8, .below = 30},
    {"SQUARED_DIFFERENCE", ob_needs_type, 0, OB_F32 | OB_U8, .below = 30},
    {"SPLIT CAST", ob_needs_type, 0, OB_F32 | OB_U8 | OB_I32, .below = 30},
    {"CAST", ob_needs_type, OB_RESULT, OB_F32 | OB_U8 | OB_I32, .below = 30},
    {"QUANTIZE", ob_needs_type, OB_RESULT, OB_U8, .below = 30},
    {"LSTM", ob_needs_type, 2, OB_F32 | OB_U8, "weight tensor", 30},
    {"RESHAPE", ob_needs_type, 0, OB_F32 | OB_Q8, .below = FL6},
    {"PACK", ob_needs_type, 0, OB_F32 | OB_I8, .below = FL6},
    {"RSQRT", ob_needs_type, 0, OB_F32, .below = FL7},

    {"ADD SUB MUL DIV SQUARED_DIFFERENCE MEAN SOFTMAX RESHAPE CONCATENATION", ob_needs_rank,
     OB_INPUTS, OB_RANKS(0, 4)},
    {"RESHAPE", ob_needs_rank, OB_RESULT, OB_RANKS(0, 4)},
    {"RESIZE_BILINEAR", ob_needs_rank, 0, OB_RANKS(4, 4)},
    {"UNPACK BATCH_MATMUL", ob_needs_rank, 0, OB_RANKS(2, 4)},
    {"REDUCE_MAX REDUCE_MIN", ob_needs_rank, 0, OB_RANKS(1, OB_MAX_RANK)},
    {"MEAN SUM REDUCE_PROD REDUCE_ANY FILL", ob_needs_rank, OB_RESULT, OB_RANKS(1, OB_MAX_RANK)},
    {"GATHER", ob_needs_rank, 1, OB_RANKS(1, OB_MAX_RANK), "index"},
    {"SOFTMAX", ob_needs_rank, 0, OB_RANKS(2, 2) | OB_RANKS(4, 4), .below = 29},
    {"L2_NORMALIZATION", ob_needs_rank, 0, OB_RANKS(4, 4), .below = 29},

    {"RESHAPE " RESIZES, ob_needs_constant, 1, .name = "new shape"},
    {"TRANSPOSE", ob_needs_constant, 1, .name = "permutation"},
    {"EXPAND_DIMS SPLIT", ob_needs_constant, 1, .name = "axis"},
    {"SPLIT_V", ob_needs_constant, 1, .name = "list of sizes"},
    {"SPLIT_V", ob_needs_constant, 2, .name = "axis"},
    {"TOPK_V2", ob_needs_constant, 1, .name = "k"},
    {"FILL", ob_needs_constant, 0, .name = "shape"},
    {"TRANSPOSE_CONV", ob_needs_constant, 1, .name = "filter"},
    {"TRANSPOSE_CONV", ob_needs_constant, 3, .name = "output shape"},
    {"BATCH_TO_SPACE_ND", ob_needs_constant, 2, .name = "list of crops"},
    {"MAXIMUM MINIMUM", needs_constant_if_scalar, OB_INPUTS, .name = "scalar operand"},

    {"CONV_2D", ob_needs_bias},
    {"ADD SUB MUL", ob_needs_no_activation, 0, OB_I32},
    {"CONCATENATION L2_NORMALIZATION", ob_needs_no_activation},
    {"PAD PADV2 MIRROR_PAD", ob_needs_elements},
    {"SPLIT_V", ob_needs_elements, OB_RESULTS},
    {"BATCH_TO_SPACE_ND", needs_no_crops, 2},
    {"UNPACK", needs_inner_axis},
    {"SELECT", needs_shape_of_values},
    {"BATCH_MATMUL", ob_needs_no_dynamic_range, 1},
    {"BATCH_MATMUL", ob_needs_equal_batches},
    {SEQUENCES, ob_needs_no_dynamic_range, 2},
    {"CONV_2D FULLY_CONNECTED", ob_needs_no_dynamic_range, 1, .below = 29},
    {"LSTM", ob_needs_no_dynamic_range, 2, .below = 29},
    {"LSTM", ob_needs_few_inputs, 0, 20, .below = 29},
    {"PADV2", ob_needs_level, 2, .below = 29},
    {"CONV_2D", ob_needs_one_scale, 1, .name = "filter", .below = 29},
    {"CONV_2D", needs_one_group, .below = 29},
    {"CONV_2D DEPTHWISE_CONV_2D", needs_no_dilation, .below = 29},
    {WEIGHTED, needs_small_product_of_scales, .below = 29},
    {"L2_POOL_2D", ob_needs_no_activation, .below = 29},
    {"SQUEEZE", needs_squeezed_axes, .below = 29},
    {"CONCATENATION", ob_needs_result_quant, OB_INPUTS, OB_U8, .below = 29},
    {"RESIZE_BILINEAR", needs_square, OB_RESULT, .below = 29},
    {RESIZES, ob_needs_unset, .name = "align_corners", .below = 30},
    {RESIZES, ob_needs_unset, .name = "half_pixel_centers", .below = 30},
    {"FULLY_CONNECTED", ob_needs_unset, .name = "keep_num_dims", .below = 30},
    {"DEQUANTIZE", needs_symmetric_int8, .below = 30},
    {"PACK", needs_inner_axis, 0, 1, .below = FL6},

    // Last, since a version mostly stands for a type or an option, which says more.
    {FLOAT_MATH " " LOGIC " DIV L2_POOL_2D LEAKY_RELU PRELU ELU FLOOR RESHAPE SQUEEZE EXPAND_DIMS "
     "LOCAL_RESPONSE_NORMALIZATION TILE FILL CAST LSH_PROJECTION RNN SVDF EMBEDDING_LOOKUP "
     "HASHTABLE_LOOKUP UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM",
     ob_needs_version, 0, 1},
    {COMPARISONS " ADD BATCH_MATMUL SQUARED_DIFFERENCE AVERAGE_POOL_2D MAX_POOL_2D MEAN REDUCE_MAX "
     "REDUCE_MIN REDUCE_ANY ARG_MAX ARG_MIN RELU RELU6 RELU_N1_TO_1 LOGISTIC TANH SOFTMAX RSQRT NEG "
     "L2_NORMALIZATION CONCATENATION PAD PADV2 MIRROR_PAD TRANSPOSE STRIDED_SLICE SLICE SPLIT_V "
     "PACK UNPACK GATHER SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND QUANTIZE SELECT "
     "TOPK_V2 UNIDIRECTIONAL_SEQUENCE_LSTM", ob_needs_version, 0, 2},
    {RESIZES " DEPTHWISE_CONV_2D MUL SUB MAXIMUM MINIMUM SPLIT LSTM REVERSE_V2 DEQUANTIZE",
     ob_needs_version, 0, 3},
    {"TRANSPOSE_CONV", ob_needs_version, 0, 4},
    {"CONV_2D FULLY_CONNECTED", ob_needs_version, 0, 5},
};
// clang-format on

const ob_delegate ob_delegate_nnapi = {
    .name = "nnapi",
    .title = "NNAPI",
    .backend = "litert:nnapi",
    .log_name = "NNAPI",
    .format = "tflite",
    .ops = FROM_27 " " FROM_28 " " FROM_29 " " FROM_30 " " FROM_FL6 " " FROM_FL7,
    .demands = demands,
    .demand_count = OB_COUNT(demands),
    .unpacking = OB_UNPACKS_FP16_IF_ALL,
    .max_partitions = 3,
    .is_accelerator = true,
    .has_driver = true,
    .levels = levels,
    .default_level = 30,
};
