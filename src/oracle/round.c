// From a result's real values to its stored ones.
#include <math.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/bounds.h"

OB_VECTORISED static void round_floats(const double *reals, size_t count, float *out) {
  for (size_t i = 0; i < count; i++) out[i] = (float)reals[i];
}

// To nearest, ties away from zero; NaN gives 0.
static inline int32_t nearest_within(double steps, double low, double high) {
  steps = steps == steps ? steps : 0;
  steps = steps > low ? steps : low;
  steps = steps < high ? steps : high;
  return (int32_t)(steps + copysign(0x1.fffffffffffffp-2, steps));
}

OB_VECTORISED static void round_narrow_integers(ob_result *result, size_t first, size_t count) {
  const ob_dtype_info *type = &ob_dtypes[result->array.dtype];
  double scale = ob_scale(&result->tensor->quant);
  int32_t zero = (int32_t)ob_zero_point(&result->tensor->quant);
  double low = (double)(type->min - zero), high = (double)(type->max - zero);
  const double *restrict reals = result->reals;
  uint8_t *restrict bytes = result->array.data;
  uint16_t *restrict pairs = result->array.data;
  if (type->size == 1)
    for (size_t i = first; i < first + count; i++)
      bytes[i] = (uint8_t)(nearest_within(reals[i] / scale, low, high) + zero);
  else
    for (size_t i = first; i < first + count; i++)
      pairs[i] = (uint16_t)(nearest_within(reals[i] / scale, low, high) + zero);
}

static void round_range(void *context, size_t first, size_t count) {
  ob_result *result = context;
  if (result->array.dtype == OB_FLOAT32) {
    round_floats(result->reals + first, count, (float *)result->array.data + first);
    return;
  }
  const ob_quant *quant = &result->tensor->quant;
  const ob_dtype_info *type = &ob_dtypes[result->array.dtype];
  int bits = type->format ? 0 : result->tensor->bits;
  if (quant->count == 1 && type->size <= 2 && !bits && quant->zero_points[0] >= type->min &&
      quant->zero_points[0] <= type->max) {
    round_narrow_integers(result, first, count);
    return;
  }
  for (size_t i = first; i < first + count; i++) {
    double value = result->reals[i];
    if (quant->count) { // ties go away from real zero, not from stored zero
      size_t channel = ob_quant_channel(quant, &result->array.shape, i);
      value = round(value / quant->scales[channel]) + (double)quant->zero_points[channel];
    }
    if (bits && !isnan(value))
      value = fmin(fmax(value, (double)ob_dtype_min(result->array.dtype, bits)),
                   (double)ob_dtype_max(result->array.dtype, bits));
    ob_array_set_real(&result->array, i, value);
  }
}

void ob_result_round(ob_result *result) {
  ob_parallel_for(ob_array_count(&result->array), 1, round_range, result);
}
