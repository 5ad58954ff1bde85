#include "oracle/linear/byte_weights.h"

#include <stdlib.h>
#include <string.h>

#include "oracle/linear/taps.h"
#include "oracle/simd/simd.h"

static size_t panel_size(const ob_contraction *shape) {
  return (ob_contraction_depth(shape) + 1) / 2 * 2 * OB_PAIR_PANEL;
}

static size_t group_size(const ob_contraction *shape) {
  if (ob_is_depthwise(shape)) return 2 * ob_contraction_depth(shape);
  return (shape->group_outputs + OB_PAIR_PANEL - 1) / OB_PAIR_PANEL * panel_size(shape);
}

ob_packed_filter ob_byte_weights_filter(const ob_byte_weights *weights, size_t channel) {
  const ob_contraction *shape = &weights->shape;
  if (ob_is_depthwise(shape))
    return (ob_packed_filter){2 * channel, 2 * shape->groups, 4 * shape->groups};
  size_t column = channel % shape->group_outputs;
  return (ob_packed_filter){channel / shape->group_outputs * weights->group_size +
                                column / OB_PAIR_PANEL * panel_size(shape) +
                                column % OB_PAIR_PANEL * 2,
                            1, 2 * OB_PAIR_PANEL};
}

static ob_byte_weights *pack(ob_arena *arena, const ob_geometry *op) {
  const ob_contraction shape = op->contraction;
  const ob_quant *quant = &op->weights->quant;
  size_t channels = ob_contraction_channels(&shape);
  size_t taps = ob_contraction_depth(&shape) / shape.group_inputs;
  size_t count = shape.groups * group_size(&shape);
  int16_t *packed = memset(OB_NEW_LINES(arena, int16_t, count), 0, count * sizeof *packed);
  int32_t *totals = OB_NEW(arena, int32_t, channels), *sizes = OB_NEW(arena, int32_t, channels);
  ob_byte_weights *made = OB_NEW(arena, ob_byte_weights, 1);
  *made = (ob_byte_weights){
      .shape = shape,
      .source = op->weights->array.data,
      .zero_points = ob_arena_copy(arena, quant->zero_points, quant->count * sizeof(int64_t)),
      .zero_point_count = quant->count,
      .packed = packed,
      .group_size = group_size(&shape),
      .totals = totals,
      .sizes = sizes};
  const uint8_t *bytes = (const uint8_t *)made->source + ob_contraction_source(&shape, 0).weights;
  int sign = op->weights->array.dtype == OB_INT8 ? 128 : 0;
  for (size_t c = 0; c < channels; c++) {
    const uint8_t *from = bytes + ob_contraction_filter(&shape, c);
    ob_packed_filter filter = ob_byte_weights_filter(made, c);
    int offset = sign + (int)quant->zero_points[c % quant->count], total = 0, size = 0;
    for (size_t t = 0, term = 0; t < taps; t++, from += shape.weight_strides.tap)
      for (size_t i = 0; i < shape.group_inputs; i++, term++) {
        int weight = (from[i * shape.weight_strides.input] ^ sign) - offset;
        packed[ob_packed_place(filter, term)] = (int16_t)weight;
        total += weight;
        size += abs(weight);
      }
    totals[c] = total;
    sizes[c] = size;
  }
  made->shape.sources = NULL; // they belong to the call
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
  made->prepared = (ob_prepared){arena, made->shape.groups * made->group_size * sizeof(int16_t)};
  ob_cache_keep(call->cache, &made->prepared, call->arena);
  return made;
}
