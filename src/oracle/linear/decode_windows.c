// Decodes convolutions and pools. Convolutions differ in little but the order of their weights'
// axes.
#include <inttypes.h>

#include "oracle/linear/decoders.h"

static size_t stride_of(const ob_shape *shape, int axis) {
  return ob_shape_span(shape, axis + 1, shape->rank);
}

static ob_error *decode_layout(const ob_node *node, ob_geometry *op) {
  const ob_shape *input = &op->input->array.shape;
  OB_REQUIRE(input->rank >= 3, "the input has rank %d, so no spatial axis", input->rank);
  if (input->rank - 2 > OB_WINDOW_AXES)
    return ob_fail(OB_ERROR_UNSUPPORTED, "more than %d spatial axes", OB_WINDOW_AXES);
  ob_contraction *shape = &op->contraction;
  bool channels_first = ob_node_integer(node, "channels_first", 0);
  shape->batches = (size_t)input->dims[0];
  op->spatial_rank = input->rank - 2;
  op->first_spatial_axis = channels_first ? 2 : 1;
  op->input_channel_axis = op->output_channel_axis = channels_first ? 1 : input->rank - 1;
  shape->input_strides.pixel = stride_of(input, op->first_spatial_axis + op->spatial_rank - 1);
  shape->input_strides.channel = stride_of(input, op->input_channel_axis);
  return NULL;
}

static void set_output_shape(ob_geometry *op) {
  op->output_shape = ob_window_output_shape(&op->contraction.window, &op->input->array.shape,
                                            (int64_t)ob_contraction_channels(&op->contraction));
}

// The operand holds the whole shape, or only its spatial lengths.
static ob_error *decode_transposed_window(const ob_decoding *from, const int64_t *sizes,
                                          ob_geometry *op) {
  const ob_shape *input = &op->input->array.shape;
  ob_window *window = &op->contraction.window;
  if (!from->wanted_output)
    return ob_window_decode_spread(from->node, input, sizes, NULL, from->stored_output, window);
  const ob_array *wanted = &from->wanted_output->array;
  size_t count = ob_array_count(wanted);
  bool is_whole = count == (size_t)input->rank;
  OB_REQUIRE(ob_dtype_is_integer(wanted->dtype) && (is_whole || count == (size_t)op->spatial_rank),
             "the output shape must be %d integers", input->rank);
  int64_t dims[OB_MAX_RANK] = {0}, channels = (int64_t)ob_contraction_channels(&op->contraction);
  for (size_t axis = 0; axis < count; axis++) dims[axis] = ob_array_integer(wanted, axis);
  OB_REQUIRE(!is_whole || (dims[0] == input->dims[0] && dims[op->output_channel_axis] == channels),
             "the output shape needs a batch of %" PRId64 " and %" PRId64 " channels",
             input->dims[0], channels);
  return ob_window_decode_spread(from->node, input, sizes,
                                 dims + (is_whole ? op->first_spatial_axis : 0), NULL, window);
}

// The weights of a transposed convolution list all inputs and one group's outputs, and those of the
// others the reverse. So a depth multiplier follows from the shapes; converters have written wrong
// ones.
static ob_error *decode_groups(const ob_decoding *from, ob_weight_axes axes, ob_geometry *op) {
  const ob_shape *weights = &op->weights->array.shape;
  bool is_transposed = op->form == OB_FORM_TRANSPOSED;
  int64_t channels = op->input->array.shape.dims[op->input_channel_axis];
  int64_t inputs = weights->dims[axes.input], outputs = weights->dims[axes.output];
  int64_t implied = !inputs ? 0 : is_transposed ? 1 : channels / inputs;
  int64_t groups = ob_node_integer(from->node, "groups", implied);
  OB_REQUIRE(groups > 0 && inputs > 0 && channels % groups == 0 &&
                 (is_transposed ? inputs == channels
                                : inputs == channels / groups && outputs % groups == 0) &&
                 (op->form != OB_FORM_DEPTHWISE || inputs == 1),
             "weights of %s do not fit an input with %" PRId64 " channels",
             ob_shape_text(from->arena, weights), channels);
  ob_contraction *shape = &op->contraction;
  shape->groups = (size_t)groups;
  shape->group_inputs = (size_t)(channels / groups);
  shape->group_outputs = (size_t)(is_transposed ? outputs : outputs / groups);
  shape->weight_strides.output = stride_of(weights, axes.output);
  shape->weight_strides.tap = stride_of(weights, axes.first_spatial + op->spatial_rank - 1);
  shape->weight_strides.input = stride_of(weights, axes.input);
  if (is_transposed)
    shape->weight_strides.group = shape->group_inputs * shape->weight_strides.input;
  op->weight_channel_axis = axes.output;
  return NULL;
}

ob_error *ob_decode_convolution(const ob_decoding *from, ob_geometry *op) {
  const ob_shape *input = &op->input->array.shape, *weights = &op->weights->array.shape;
  bool is_transposed = op->form == OB_FORM_TRANSPOSED;
  ob_weight_axes axes = from->weight_axes;
  int rank = (axes.input > axes.output ? axes.input : axes.output) + 1;
  if (ob_node_integer(from->node, "taps_last", 0)) {
    axes = (ob_weight_axes){is_transposed, 2, !is_transposed};
    rank = input->rank;
  }
  OB_REQUIRE(input->rank == rank && weights->rank == rank,
             "the input and the weights have ranks %d and %d, but both need %d", input->rank,
             weights->rank, rank);
  OB_TRY(decode_layout(from->node, op));
  OB_TRY(decode_groups(from, axes, op));
  const int64_t *sizes = &weights->dims[axes.first_spatial];
  OB_TRY(is_transposed ? decode_transposed_window(from, sizes, op)
                       : ob_window_decode(from->node, input, sizes, &op->contraction.window));
  set_output_shape(op);
  return NULL;
}

ob_error *ob_decode_pool(const ob_decoding *from, ob_geometry *op) {
  const ob_node *node = from->node;
  const ob_shape *input = &op->input->array.shape;
  OB_TRY(decode_layout(node, op));
  const ob_attribute *window = ob_node_attribute(node, "window");
  bool is_global = !window && ob_node_integer(node, "global", 0);
  OB_REQUIRE(is_global || (window && window->count == (size_t)op->spatial_rank),
             "the window does not fit an input of rank %d", input->rank);
  int64_t sizes[OB_WINDOW_AXES] = {0};
  for (int i = 0; i < op->spatial_rank; i++)
    sizes[i] = is_global ? input->dims[op->first_spatial_axis + i]
                         : ob_node_integer_at(node, "window", (size_t)i, 0);
  ob_contraction *shape = &op->contraction;
  OB_TRY(ob_window_decode(node, input, sizes, &shape->window));
  shape->groups = (size_t)input->dims[op->input_channel_axis];
  shape->group_inputs = shape->group_outputs = 1;
  op->weight_channel_axis = OB_NO_AXIS;
  op->power = ob_node_real(node, "power", 2);
  op->counts_padding = ob_node_integer(node, "count_include_pad", 0);
  set_output_shape(op);
  return NULL;
}
