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

// A matrix product's bias is broadcast to its rows and columns. Others have one per channel.
static ob_error *decode_bias(ob_geometry *op) {
  const ob_shape *shape = &op->bias->array.shape;
  size_t count = ob_shape_count(shape), channels = ob_contraction_channels(&op->contraction);
  size_t columns = op->form != OB_FORM_MATMUL ? channels
                   : shape->rank              ? (size_t)shape->dims[shape->rank - 1]
                                              : 1;
  size_t rows = op->form == OB_FORM_MATMUL ? ob_window_output_count(&op->contraction.window) : 1;
  OB_REQUIRE((columns == channels || columns == 1) && (count == columns || count == rows * columns),
             "the bias has %zu values for %zu channels", count, channels);
  op->bias_strides.pixel = count == columns ? 0 : columns;
  op->bias_strides.channel = columns == channels;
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

ob_error *ob_geometry_of_call(const ob_call *call, ob_geometry *out_geometry) {
  return ob_geometry_decode(call->node, call->inputs, call->input_count,
                            &call->outputs[0].tensor->shape, call->arena, out_geometry);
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
  return place.pixel * geometry->bias_strides.pixel +
         place.channel * geometry->bias_strides.channel;
}
