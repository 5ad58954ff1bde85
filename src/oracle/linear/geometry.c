#include <string.h>

#include "oracle/linear/decoders.h"

enum { INPUT, WEIGHTS, BIAS, OUTPUT_SHAPE, RESIDUAL };

typedef struct linear_kind {
  const char *name;
  ob_form form;
  ob_error *(*decode)(const ob_decoding *from, ob_geometry *op);
  ob_weight_axes weight_axes;
  ob_pooling pooling;
} linear_kind;

static const linear_kind kinds[] = {
    {"conv_2d", OB_FORM_CONVOLUTION, ob_decode_convolution, {0, 1, 3}},
    {"depthwise_conv_2d", OB_FORM_DEPTHWISE, ob_decode_convolution, {3, 1, 0}},
    {"transpose_conv", OB_FORM_TRANSPOSED, ob_decode_convolution, {0, 1, 3}},
    {"conv_3d", OB_FORM_CONVOLUTION, ob_decode_convolution, {4, 0, 3}},
    {"conv_3d_transpose", OB_FORM_TRANSPOSED, ob_decode_convolution, {3, 0, 4}},
    {"fully_connected", OB_FORM_FULLY_CONNECTED, ob_decode_fully_connected},
    {"batch_matmul", OB_FORM_MATMUL, ob_decode_matmul},
    {"average_pool_2d", OB_FORM_POOL, ob_decode_pool, .pooling = OB_POOL_MEAN},
    {"max_pool_2d", OB_FORM_POOL, ob_decode_pool, .pooling = OB_POOL_MAXIMUM},
    {"l2_pool_2d", OB_FORM_POOL, ob_decode_pool, .pooling = OB_POOL_ROOT_MEAN_SQUARE},
    {"norm_pool", OB_FORM_POOL, ob_decode_pool, .pooling = OB_POOL_NORM},
};

static const linear_kind *find(const char *name) {
  for (size_t i = 0; i < OB_COUNT(kinds); i++)
    if (strcmp(kinds[i].name, name) == 0) return &kinds[i];
  return NULL;
}

bool ob_kind_has_geometry(const char *kind) {
  return find(kind) != NULL;
}

bool ob_kind_has_weights(const char *kind) {
  const linear_kind *found = find(kind);
  return found && found->form != OB_FORM_POOL;
}

static const ob_operand *present(const ob_operand *operands, size_t count, size_t index) {
  return index < count && operands[index].array.data ? &operands[index] : NULL;
}

static ob_error *decode_bias(ob_geometry *op) {
  const ob_shape *shape = &op->bias->array.shape, *output = &op->output_shape;
  size_t count = ob_shape_count(shape), channels = ob_contraction_channels(&op->contraction);
  bool fits = op->form == OB_FORM_MATMUL ? shape->rank <= output->rank : count == channels;
  for (int back = 1; op->form == OB_FORM_MATMUL && fits && back <= shape->rank; back++) {
    int64_t length = shape->dims[shape->rank - back];
    fits = length == 1 || length == output->dims[output->rank - back];
    op->bias_varies_by_row |= length != 1 && output->rank - back != op->output_channel_axis;
  }
  OB_REQUIRE(fits, "the bias has %zu values for %zu channels", count, channels);
  return NULL;
}

ob_error *ob_geometry_decode(const ob_node *node, const ob_operand *operands, size_t operand_count,
                             const ob_shape *stored_output, ob_arena *arena,
                             ob_geometry *out_geometry) {
  const linear_kind *kind = find(node->kind);
  OB_REQUIRE(kind, "it is no convolution, matrix product or pool");
  ob_geometry *op = out_geometry;
  *op = (ob_geometry){kind->form,
                      present(operands, operand_count, INPUT),
                      .alpha = ob_node_real(node, "alpha", 1),
                      .beta = ob_node_real(node, "beta", 1),
                      .bias_has_own_scale = ob_node_integer(node, "bias_has_own_scale", 0),
                      .takes_any_quantization = ob_node_integer(node, "any_quantization", 0),
                      .pooling = kind->pooling};
  if (kind->form != OB_FORM_POOL) {
    op->weights = present(operands, operand_count, WEIGHTS);
    op->bias = op->beta != 0 ? present(operands, operand_count, BIAS) : NULL;
    op->residual = present(operands, operand_count, RESIDUAL);
  }
  OB_REQUIRE(op->input && (op->weights || kind->form == OB_FORM_POOL), "an operand is missing");
  ob_decoding from = {node, present(operands, operand_count, OUTPUT_SHAPE), stored_output,
                      kind->weight_axes, arena};
  OB_TRY(ob_activation_of(node, &op->activation));
  OB_TRY(kind->decode(&from, op));
  OB_TRY(ob_shape_check(&op->output_shape));
  OB_REQUIRE(!op->residual || ob_shape_equal(&op->residual->array.shape, &op->output_shape),
             "what it adds to its result has another shape");
  return op->bias ? decode_bias(op) : NULL;
}

ob_error *ob_geometry_as(const char *kind, const ob_call *call, const ob_operand *operands,
                         size_t operand_count, ob_geometry *out_geometry) {
  ob_node node = *call->node;
  node.kind = kind;
  return ob_geometry_decode(&node, operands, operand_count, &call->outputs[0].tensor->shape,
                            call->arena, out_geometry);
}

ob_error *ob_geometry_of_call(const ob_call *call, ob_geometry *out_geometry) {
  return ob_geometry_as(call->node->kind, call, call->inputs, call->input_count, out_geometry);
}

ob_place ob_geometry_locate(const ob_geometry *geometry, size_t result_index) {
  const ob_contraction *shape = &geometry->contraction;
  size_t pixels = ob_window_output_count(&shape->window), channels = ob_contraction_channels(shape);
  size_t batch = result_index / (pixels * channels), within = result_index % (pixels * channels);
  return shape->window.channels_first ? (ob_place){batch, within % pixels, within / pixels}
                                      : (ob_place){batch, within / channels, within % channels};
}

size_t ob_geometry_input_index(const ob_geometry *geometry, ob_place place) {
  const ob_contraction *shape = &geometry->contraction;
  return ob_contraction_source(shape, place.batch).input +
         place.pixel * shape->input_strides.pixel + place.channel * shape->input_strides.channel;
}

size_t ob_geometry_weight_index(const ob_geometry *geometry, ob_place place, size_t tap,
                                size_t input) {
  const ob_contraction *shape = &geometry->contraction;
  return ob_contraction_source(shape, place.batch).weights +
         ob_contraction_filter(shape, place.channel) + tap * shape->weight_strides.tap +
         input * shape->weight_strides.input;
}

size_t ob_geometry_bias_index(const ob_geometry *geometry, ob_place place) {
  const ob_shape *bias = &geometry->bias->array.shape, *output = &geometry->output_shape;
  if (!geometry->bias_varies_by_row) return place.channel % ob_shape_count(bias);
  const ob_contraction *shape = &geometry->contraction;
  size_t row = place.batch * ob_window_output_count(&shape->window) + place.pixel;
  size_t rest = row * ob_contraction_channels(shape) + place.channel, index = 0, stride = 1;
  for (int back = 1; back <= bias->rank; back++) {
    size_t length = (size_t)bias->dims[bias->rank - back],
           full = (size_t)output->dims[output->rank - back];
    index += rest % full % length * stride;
    rest /= full;
    stride *= length;
  }
  return index;
}
