#include "graph/quant.h"

size_t ob_quant_channel(const ob_quant *quant, const ob_shape *shape, size_t index) {
  if (quant->count <= 1) return 0;
  size_t run =
      quant->block_size ? quant->block_size : ob_shape_span(shape, quant->axis + 1, shape->rank);
  return index / run % quant->count;
}

bool ob_quant_equal(const ob_quant *a, const ob_quant *b) {
  if (a->count != b->count) return false;
  if (a->count > 1 && (a->axis != b->axis || a->block_size != b->block_size)) return false;
  for (size_t i = 0; i < a->count; i++)
    if (a->scales[i] != b->scales[i] || a->zero_points[i] != b->zero_points[i]) return false;
  return true;
}

double *ob_dequantize(ob_arena *arena, const ob_array *array, const ob_quant *quant) {
  size_t count = ob_array_count(array);
  double *reals = OB_NEW(arena, double, count);
  if (array->dtype == OB_FLOAT32) {
    const float *values = array->data;
    for (size_t i = 0; i < count; i++) reals[i] = values[i];
    return reals;
  }
  for (size_t i = 0; i < count; i++) {
    reals[i] = ob_array_real(array, i);
    if (!quant->count) continue;
    size_t channel = ob_quant_channel(quant, &array->shape, i);
    reals[i] = (reals[i] - (double)quant->zero_points[channel]) * quant->scales[channel];
  }
  return reals;
}
