// Decodes the convolutions. They differ in little but the order of their weights' axes.
#include <inttypes.h>

#include "oracle/linear/ops.h"
#include "oracle/linear/weighted.h"

typedef struct layout {
  ob_weighted_form form;
  int rank;
  int output_axis, first_spatial_axis, input_axis; // of the weights
} layout;

static size_t stride_of(const ob_shape *shape, int axis) {
  return ob_shape_span(shape, axis + 1, shape->rank);
}

static ob_error *decode_transposed_window(const ob_call *call, const int64_t *sizes,
                                          int64_t channels, ob_window *out_window) {
  const ob_operand *wanted = ob_call_optional(call, 3);
  if (!wanted) return ob_window_decode_transposed(call, sizes, NULL, out_window);
  const ob_shape *input = &call->inputs[0].array.shape;
  OB_REQUIRE(ob_dtype_is_integer(wanted->array.dtype) &&
                 ob_array_count(&wanted->array) == (size_t)input->rank,
             "the output shape must be %d integers", input->rank);
  int64_t dims[OB_MAX_RANK] = {0};
  for (int axis = 0; axis < input->rank; axis++)
    dims[axis] = ob_array_integer(&wanted->array, (size_t)axis);
  OB_REQUIRE(dims[0] == input->dims[0] && dims[input->rank - 1] == channels,
             "the output shape needs a batch of %" PRId64 " and %" PRId64 " channels",
             input->dims[0], channels);
  return ob_window_decode_transposed(call, sizes, dims + 1, out_window);
}

static ob_error *convolve(ob_call *call, layout kind) {
  const ob_shape *input = &call->inputs[0].array.shape, *weights = &call->inputs[1].array.shape;
  OB_REQUIRE(input->rank == kind.rank && weights->rank == kind.rank,
             "the input and the weights have ranks %d and %d, but both need %d", input->rank,
             weights->rank, kind.rank);
  int64_t inputs = input->dims[kind.rank - 1], outputs = weights->dims[kind.output_axis];
  int64_t group_inputs = weights->dims[kind.input_axis];
  int64_t groups = group_inputs ? inputs / group_inputs : 0;
  OB_REQUIRE(groups > 0 && groups * group_inputs == inputs && outputs % groups == 0 &&
                 (kind.form != OB_FORM_DEPTHWISE || group_inputs == 1) &&
                 (kind.form != OB_FORM_TRANSPOSED || groups == 1),
             "weights of %s do not fit an input with %" PRId64 " channels",
             ob_shape_text(call->arena, weights), inputs);

  ob_window window;
  const int64_t *sizes = &weights->dims[kind.first_spatial_axis];
  OB_TRY(kind.form == OB_FORM_TRANSPOSED ? decode_transposed_window(call, sizes, outputs, &window)
                                         : ob_window_decode(call->node, input, sizes, &window));
  int last_spatial_axis = kind.first_spatial_axis + kind.rank - 3;
  ob_weighted op = {
      .form = kind.form,
      .input = &call->inputs[0],
      .weights = &call->inputs[1],
      .bias = ob_call_optional(call, 2),
      .channel_axis = kind.output_axis,
      .contraction = {window, .batches = (size_t)input->dims[0], .groups = (size_t)groups,
                      .group_inputs = (size_t)group_inputs,
                      .group_outputs = (size_t)(outputs / groups),
                      .input_strides = {(size_t)inputs, 1},
                      .weight_strides = {stride_of(weights, kind.output_axis),
                                         stride_of(weights, last_spatial_axis),
                                         stride_of(weights, kind.input_axis)}},
      .output_shape = ob_window_output_shape(&window, input, outputs),
  };
  return ob_weighted_compute(call, &op);
}

ob_error *ob_conv_2d(ob_call *call) {
  return convolve(call, (layout){OB_FORM_CONVOLUTION, 4, 0, 1, 3});
}

// The depth multiplier follows from the shapes; converters have written wrong ones.
ob_error *ob_depthwise_conv_2d(ob_call *call) {
  return convolve(call, (layout){OB_FORM_DEPTHWISE, 4, 3, 1, 0});
}

ob_error *ob_transpose_conv(ob_call *call) {
  return convolve(call, (layout){OB_FORM_TRANSPOSED, 4, 0, 1, 3});
}

ob_error *ob_conv_3d(ob_call *call) {
  return convolve(call, (layout){OB_FORM_CONVOLUTION, 5, 4, 0, 3});
}

ob_error *ob_conv_3d_transpose(ob_call *call) {
  return convolve(call, (layout){OB_FORM_TRANSPOSED, 5, 3, 0, 4});
}
