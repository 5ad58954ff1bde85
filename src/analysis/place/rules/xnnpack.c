// The XNNPACK delegate, as LiteRT 2.4 applies it by default.
#include <math.h>
#include <string.h>

#include "analysis/place/rules/rules.h"

static const char rescale[] = "calibrate again, so that its ranges are closer to each other";

static double scale_ratio(const ob_candidate *candidate) {
  double result = ob_tensor_scale(ob_candidate_result(candidate));
  return result > 0 ? ob_tensor_scale(candidate->tensor) / result : 0;
}

// `value` is the power of two that the ratio may fall to.
static ob_objection check_ratio(const ob_candidate *candidate, const ob_demand *demand,
                                double ratio, bool is_too_high) {
  if (!candidate->tensor->quant.count || (ratio >= ldexp(1, -(int)demand->value) && !is_too_high))
    return OB_NO_OBJECTION;
  return ob_object(candidate, rescale, "it rescales by a factor that is too %s",
                   is_too_high ? "large" : "small");
}

static OB_CHECK(needs_modest_summand) {
  return check_ratio(candidate, demand, scale_ratio(candidate), scale_ratio(candidate) >= 256);
}

static OB_CHECK(needs_modest_product) {
  double ratio = scale_ratio(candidate) * ob_tensor_scale(ob_candidate_input(candidate, 1));
  return check_ratio(candidate, demand, ratio, ratio >= 256);
}

static OB_CHECK(needs_modest_rescale) {
  return check_ratio(candidate, demand, scale_ratio(candidate), scale_ratio(candidate) > 128);
}

static OB_CHECK(needs_modest_slope) {
  double alpha = ob_node_real(candidate->node, "alpha", 0);
  if (alpha == 0) return ob_object(candidate, "use a RELU", "its slope is 0");
  double ratio = fabs(alpha) * scale_ratio(candidate);
  return check_ratio(candidate, demand, ratio, ratio > 128);
}

static OB_CHECK(needs_same_signedness) {
  ob_objection objection =
      candidate->tensor->quant.count ? ob_needs_result_type(candidate, demand) : OB_NO_OBJECTION;
  objection.remedy = "convert the model with int8 inputs and outputs";
  return objection.reason ? objection : OB_NO_OBJECTION;
}

static OB_CHECK(needs_covering_window) {
  for (size_t axis = 0; axis < 2; axis++)
    if (ob_node_integer_at(candidate->node, "strides", axis, 1) >
        ob_node_integer_at(candidate->node, "window", axis, 1))
      return ob_object(candidate, "pool with stride 1, and then subsample",
                       "its stride is larger than its window");
  return OB_NO_OBJECTION;
}

static OB_CHECK(needs_tiling_window) {
  for (size_t axis = 0; axis < 2; axis++)
    if (ob_node_integer_at(candidate->node, "strides", axis, 1) !=
        ob_node_integer_at(candidate->node, "window", axis, 1))
      return ob_object(candidate, "make its stride equal to its window",
                       "its stride is not its window's size");
  return OB_NO_OBJECTION;
}

static OB_CHECK(needs_covering_filter) {
  bool is_same = strcmp(ob_node_text(candidate->node, "padding", "same"), "same") == 0;
  for (size_t axis = 0; is_same && axis < 2; axis++)
    if (ob_node_integer_at(candidate->node, "strides", axis, 1) >
        ob_tensor_dim(candidate->tensor, (int)axis + 1))
      return ob_object(candidate, "pad the filter with zeros to the size of the stride",
                       "its stride is larger than its filter");
  return OB_NO_OBJECTION;
}

static OB_CHECK(needs_whole_bytes) {
  if (!candidate->tensor->bits) return OB_NO_OBJECTION;
  return ob_object(candidate, "quantise its weights to 8 bits", "its weights have %d bits",
                   candidate->tensor->bits);
}

static OB_CHECK(needs_rows_of_whole_bytes) {
  const ob_tensor *weights = candidate->tensor;
  if (ob_tensor_dim(weights, 1) * weights->bits % 8 == 0 && weights->quant.block_size % 32 == 0)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "pad its input channels to a multiple of 32",
                   "the rows or blocks of its packed weights have an odd length");
}

static OB_CHECK(needs_symmetric_weights) {
  if (ob_candidate_input(candidate, 0)->dtype != OB_INT8 ||
      !ob_tensor_zero_point(candidate->tensor))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "quantise that operand symmetrically",
                   "its second operand has a zero point");
}

static OB_CHECK(needs_dense_weights) {
  if (candidate->node->version != 8) return OB_NO_OBJECTION;
  return ob_object(candidate, "convert the model with dense weights", "its weights are sparse");
}

static OB_CHECK(needs_unit_strides) {
  if (ob_tensor_all_within(candidate->tensor, 1, 1)) return OB_NO_OBJECTION;
  return ob_object(candidate, "reshape so that a plain slice picks the same values",
                   "it has a stride other than 1");
}

static OB_CHECK(needs_every_axis) {
  if (ob_tensor_dim(candidate->tensor, 0) == ob_candidate_input(candidate, 0)->shape.rank)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "give a range for every axis", "it leaves out some axes");
}

static OB_CHECK(needs_more_than_flattening) {
  const ob_attribute *option = ob_node_attribute(candidate->node, "new_shape");
  const ob_tensor *shape = ob_candidate_input(candidate, 1);
  bool flattens =
      candidate->node->input_count > 1
          ? ob_shape_count(&shape->shape) == 1 && ob_tensor_all_within(shape, -1, 0)
          : option && option->count == 1 && ob_node_integer(candidate->node, "new_shape", 1) <= 0;
  if (!flattens) return OB_NO_OBJECTION;
  return ob_object(candidate, "state the size", "its new shape is just [-1]");
}

static OB_CHECK(needs_several_pieces) {
  if (candidate->node->input_count + candidate->node->output_count > demand->value)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "remove the op, which does nothing", "it has a single piece");
}

#define FLOATS (OB_F32 | OB_F16)
#define CONVOLUTIONS "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV Convolution2DTransposeBias"
#define REDUCTIONS "MEAN SUM REDUCE_MIN REDUCE_MAX"

// clang-format off
#define FLOAT_OPS "ABS CEIL COS EXP FLOOR GELU HARD_SWISH LOG NEG RELU RELU6 RELU_N1_TO_1 ROUND "  \
  "RSQRT SIN SQRT SQUARE DIV MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE AVERAGE_POOL_2D SOFTMAX "    \
  "Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D"
#define MIXED_OPS "ADD SUB MUL ELU LOGISTIC TANH LEAKY_RELU QUANTIZE DEQUANTIZE CONV_2D "          \
  "DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL MAX_POOL_2D CONCATENATION SPLIT " \
  "SLICE STRIDED_SLICE PAD RESHAPE TRANSPOSE RESIZE_BILINEAR DEPTH_TO_SPACE SPACE_TO_DEPTH "       \
  REDUCTIONS

static const ob_demand demands[] = {
    {FLOAT_OPS, ob_needs_type, 0, FLOATS},
    {MIXED_OPS, ob_needs_type, 0, FLOATS | OB_Q8},
    {MIXED_OPS " READ_VARIABLE", ob_needs_type, OB_RESULTS, FLOATS | OB_Q8},
    {"ASSIGN_VARIABLE", ob_needs_type, 1, FLOATS | OB_Q8},
    {"ELU", ob_needs_type, 0, FLOATS | OB_I8},
    {"DEQUANTIZE", ob_needs_type, 0, OB_Q8},
    {MIXED_OPS, ob_needs_one_scale},
    {MIXED_OPS, ob_needs_one_scale, OB_RESULTS},
    {"QUANTIZE", needs_same_signedness},
    {CONVOLUTIONS " FULLY_CONNECTED ADD SUB MUL", ob_needs_result_type},
    {FLOAT_OPS " ADD SUB MUL ELU LOGISTIC TANH LEAKY_RELU QUANTIZE DEQUANTIZE PAD RESHAPE TRANSPOSE "
     CONVOLUTIONS, ob_needs_elements, OB_INPUTS},
    {FLOAT_OPS " " MIXED_OPS, ob_needs_rank, OB_INPUTS, OB_RANKS(0, 6)},
    {"RESHAPE", ob_needs_rank, OB_RESULT, OB_RANKS(0, 6)},
    {"PAD TRANSPOSE " REDUCTIONS, ob_needs_rank, 0, OB_RANKS(1, 6)},
    {"READ_VARIABLE", ob_needs_rank, OB_RESULT, OB_RANKS(1, OB_MAX_RANK)},
    {CONVOLUTIONS " FULLY_CONNECTED AVERAGE_POOL_2D MAX_POOL_2D ADD SUB MUL DIV",
     ob_needs_clamp_activation},

    {"CONV_2D DEPTHWISE_CONV_2D", ob_needs_bias},
    {CONVOLUTIONS, ob_needs_constant, 1, .name = "filter"},
    {CONVOLUTIONS, ob_needs_constant, 2, .name = "bias"},
    {CONVOLUTIONS " BATCH_MATMUL", needs_whole_bytes, 1},
    {CONVOLUTIONS " FULLY_CONNECTED BATCH_MATMUL", ob_needs_type, 1, FLOATS | OB_Q8, "weight tensor"},
    {CONVOLUTIONS " FULLY_CONNECTED", ob_needs_type, 2, FLOATS | OB_I32, "bias"},
    {"DEPTHWISE_CONV_2D", ob_needs_no_dynamic_range, 1},
    {"TRANSPOSE_CONV", ob_needs_constant, 3, .name = "output shape"},
    {"TRANSPOSE_CONV Convolution2DTransposeBias", needs_covering_filter, 1},
    {"FULLY_CONNECTED", ob_needs_plain_weights},
    {"FULLY_CONNECTED", needs_dense_weights},
    {"FULLY_CONNECTED", ob_needs_constant, 1, .name = "weight tensor"},
    {"FULLY_CONNECTED", ob_needs_constant, 2, .name = "bias"},
    {"FULLY_CONNECTED", needs_rows_of_whole_bytes, 1},
    {"FULLY_CONNECTED BATCH_MATMUL", needs_symmetric_weights, 1},
    {"AVERAGE_POOL_2D MAX_POOL_2D", needs_covering_window},
    {"MaxPoolingWithArgmax2D MaxUnpooling2D", needs_tiling_window},

    {"ADD SUB", needs_modest_summand, OB_INPUTS, 10},
    {"MUL", needs_modest_product, 0, 16},
    {"QUANTIZE LEAKY_RELU", needs_modest_rescale, 0, 8},
    {"LEAKY_RELU", needs_modest_slope, 0, 8},
    {"PRELU", ob_needs_constant, 1, .name = "slope"},
    {"SOFTMAX", ob_needs_unit_beta},

    {REDUCTIONS " SPLIT", ob_needs_constant, 1, .name = "axis"},
    {REDUCTIONS " SPLIT", ob_needs_type, 1, OB_I32, "axis"},
    {REDUCTIONS, ob_needs_elements, 1, .name = "list of axes"},
    {"PAD", ob_needs_constant, 1, .name = "padding"},
    {"PAD", ob_needs_type, 1, OB_I32, "padding"},
    {"RESHAPE RESIZE_BILINEAR", ob_needs_constant, 1, .name = "new shape"},
    {"RESHAPE", ob_needs_result_quant, 0, OB_Q8},
    {"RESHAPE", needs_more_than_flattening},
    {"TRANSPOSE", ob_needs_constant, 1, .name = "permutation"},
    {"CONCATENATION", ob_needs_few_inputs, 0, 5},
    {"CONCATENATION", needs_several_pieces, 0, 2},
    {"CONCATENATION", ob_needs_result_quant, OB_INPUTS, OB_U8},
    {"SPLIT", ob_needs_few_results, 0, 4},
    {"SPLIT", needs_several_pieces, 0, 3},
    {"SPACE_TO_DEPTH DEPTH_TO_SPACE", ob_needs_real_blocks},
    {"SLICE STRIDED_SLICE", ob_needs_constant, 1, .name = "start"},
    {"SLICE STRIDED_SLICE", ob_needs_constant, 2, .name = "extent"},
    {"SLICE", ob_needs_elements, OB_RESULT},
    {"STRIDED_SLICE", ob_needs_plain_slice},
    {"STRIDED_SLICE", ob_needs_constant, 3, .name = "stride"},
    {"STRIDED_SLICE", needs_unit_strides, 3},
    {"STRIDED_SLICE", needs_every_axis, 1},
};
// clang-format on

const ob_delegate ob_delegate_xnnpack = {
    .name = "xnnpack",
    .title = "XNNPACK",
    .backend = "litert:xnnpack",
    .log_name = "XNNPACK",
    .format = "tflite",
    .ops = FLOAT_OPS " " MIXED_OPS " VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE",
    .demands = demands,
    .demand_count = OB_COUNT(demands),
    .unpacking = OB_UNPACKS_FOR_ITS_OPS,
    .takes_dynamic_tensors = true,
};
