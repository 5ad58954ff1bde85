#include "oracle/linear/byte_weights.h"

#include <stdlib.h>
#include <string.h>

#include "base/vector.h"
#include "oracle/linear/taps.h"
#include "oracle/simd/simd.h"

enum { WORD = 4 };

// In bytes: where a channel's first word lies, and how far it is to each next one.
typedef struct layout {
  size_t first, step;
} layout;

static size_t terms_per_word(const ob_byte_weights *weights) {
  return ob_is_depthwise(&weights->shape) ? 1 : weights->are_quads ? 4 : 2;
}

static size_t filter_size(const ob_byte_weights *weights) {
  size_t per_word = terms_per_word(weights);
  return (ob_contraction_depth(&weights->shape) + per_word - 1) / per_word * WORD;
}

static layout layout_of(const ob_byte_weights *weights, size_t channel) {
  const ob_contraction *shape = &weights->shape;
  if (ob_is_depthwise(shape)) return (layout){channel * WORD, shape->groups * WORD};
  size_t column = channel % shape->group_outputs, within = column % OB_WORD_PANEL;
  return (layout){channel / shape->group_outputs * weights->group_size +
                      (column - within) * filter_size(weights) + within * WORD,
                  (size_t)OB_WORD_PANEL * WORD};
}

static OB_VECTORISED bool fit_bytes(const ob_operand *weights) {
  int sign = weights->array.dtype == OB_INT8 ? 128 : 0;
  const uint8_t *bytes = weights->array.data;
  uint8_t least = UINT8_MAX, most = 0;
  for (size_t i = 0, count = ob_array_count(&weights->array); i < count; i++) {
    uint8_t byte = (uint8_t)(bytes[i] ^ sign);
    least = byte < least ? byte : least;
    most = byte > most ? byte : most;
  }
  bool fit = true;
  for (size_t i = 0; i < weights->quant.count; i++) {
    int64_t offset = sign + weights->quant.zero_points[i];
    fit &= least - offset >= INT8_MIN && most - offset <= INT8_MAX;
  }
  return fit;
}

OB_VECTORISED void ob_byte_filter(const ob_geometry *op, size_t channel,
                                  int16_t *restrict out_terms) {
  const ob_contraction *shape = &op->contraction;
  const ob_quant *quant = &op->weights->quant;
  const uint8_t *from =
      (const uint8_t *)op->weights->array.data + ob_contraction_filter(shape, channel);
  int sign = op->weights->array.dtype == OB_INT8 ? 128 : 0;
  int offset = sign + (int)quant->zero_points[channel % quant->count];
  size_t inputs = shape->group_inputs, stride = shape->weight_strides.input;
  for (size_t term = 0, depth = ob_contraction_depth(shape); term < depth;
       term += inputs, from += shape->weight_strides.tap)
    if (stride == 1)
      for (size_t i = 0; i < inputs; i++)
        out_terms[term + i] = (int16_t)((from[i] ^ sign) - offset);
    else
      for (size_t i = 0; i < inputs; i++)
        out_terms[term + i] = (int16_t)((from[i * stride] ^ sign) - offset);
}

// `terms` are followed by zeros.
static void store_filter(const ob_byte_weights *weights, size_t channel, const int16_t *terms,
                         char *packed) {
  layout place = layout_of(weights, channel);
  size_t per_word = terms_per_word(weights), words = filter_size(weights) / WORD;
  char *to = packed + place.first;
  for (size_t w = 0; w < words; w++, to += place.step, terms += per_word)
    if (weights->are_quads)
      for (size_t k = 0; k < WORD; k++) ((int8_t *)to)[k] = (int8_t)terms[k];
    else
      for (size_t k = 0; k < per_word; k++) ((int16_t *)to)[k] = terms[k];
}

static ob_byte_weights *pack(ob_arena *arena, const ob_geometry *op) {
  const ob_contraction *shape = &op->contraction;
  const ob_quant *quant = &op->weights->quant;
  size_t channels = ob_contraction_channels(shape), depth = ob_contraction_depth(shape);
  int32_t *totals = OB_NEW(arena, int32_t, channels), *sizes = OB_NEW(arena, int32_t, channels);
  ob_byte_weights *made = OB_NEW(arena, ob_byte_weights, 1);
  *made = (ob_byte_weights){
      .shape = *shape,
      .source = op->weights->array.data,
      .zero_points = ob_arena_copy(arena, quant->zero_points, quant->count * sizeof(int64_t)),
      .zero_point_count = quant->count,
      .are_quads =
          ob_simd_chosen()->multiply_quads && !ob_is_depthwise(shape) && fit_bytes(op->weights),
      .totals = totals,
      .sizes = sizes};
  made->shape.sources = NULL; // they belong to the call
  size_t panel = ob_is_depthwise(shape) ? 1 : OB_WORD_PANEL;
  made->group_size = (shape->group_outputs + panel - 1) / panel * panel * filter_size(made);
  size_t size = shape->groups * made->group_size;
  char *packed = memset(OB_NEW_LINES(arena, char, size), 0, size);
  made->packed = packed;
  int16_t *terms = ob_alloc(depth + WORD, sizeof *terms);
  for (size_t c = 0; c < channels; c++) {
    ob_byte_filter(op, c, terms);
    store_filter(made, c, terms, packed);
    for (size_t i = 0; i < depth; i++) {
      totals[c] += terms[i];
      sizes[c] += abs(terms[i]);
    }
  }
  free(terms);
  return made;
}

// The input's shape can change from call to call, and a scale or a zero point can be computed.
static bool were_made_from(const ob_byte_weights *weights, const ob_geometry *op) {
  const ob_contraction *made = &weights->shape, *shape = &op->contraction;
  const ob_quant *quant = &op->weights->quant;
  return weights->source == op->weights->array.data && made->groups == shape->groups &&
         made->group_inputs == shape->group_inputs && made->group_outputs == shape->group_outputs &&
         ob_contraction_depth(made) == ob_contraction_depth(shape) &&
         memcmp(&made->weight_strides, &shape->weight_strides, sizeof made->weight_strides) == 0 &&
         weights->zero_point_count == quant->count &&
         memcmp(weights->zero_points, quant->zero_points, quant->count * sizeof(int64_t)) == 0;
}

const ob_byte_weights *ob_byte_weights_of(const ob_call *call, const ob_geometry *op) {
  const ob_tensor *tensor = op->weights->tensor;
  if (!tensor || tensor->data != op->weights->array.data) return pack(call->arena, op);
  const ob_byte_weights *kept = (const ob_byte_weights *)ob_cache_find(call->cache);
  if (kept && were_made_from(kept, op)) return kept;
  ob_arena arena = {0};
  ob_byte_weights *made = pack(&arena, op);
  made->prepared = (ob_prepared){arena, made->shape.groups * made->group_size};
  ob_cache_keep(call->cache, &made->prepared, call->arena);
  return made;
}
