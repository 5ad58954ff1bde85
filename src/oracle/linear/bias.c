#include "oracle/linear/bias.h"

#include "oracle/fixed_point.h"

static bool counts_in_units(const ob_geometry *op) {
  return op->input->quant.count && ob_dtype_is_integer(op->bias->array.dtype) &&
         !(op->bias_has_own_scale && op->bias->quant.count);
}

static size_t source_of(const ob_geometry *op, size_t entry) {
  return ob_geometry_bias_index(op, op->bias_varies_by_row ? ob_geometry_locate(op, entry)
                                                           : (ob_place){.channel = entry});
}

double ob_accumulator_unit(const ob_geometry *op, size_t channel) {
  const ob_quant *weights = &op->weights->quant;
  return op->alpha * ob_scale(&op->input->quant) *
         (weights->count ? weights->scales[channel % weights->count] : 1);
}

ob_bias ob_bias_of(ob_arena *arena, const ob_geometry *op) {
  size_t period = op->bias_varies_by_row ? ob_shape_count(&op->output_shape)
                                         : ob_contraction_channels(&op->contraction);
  double *reals = OB_NEW(arena, double, period);
  if (!op->bias) return (ob_bias){reals, period};
  bool in_units = counts_in_units(op);
  const double *given =
      ob_dequantize(arena, &op->bias->array, in_units ? &(ob_quant){0} : &op->bias->quant);
  for (size_t i = 0; i < period; i++)
    reals[i] = given[source_of(op, i)] * (in_units ? ob_accumulator_unit(op, i) : op->beta);
  return (ob_bias){reals, period};
}

const int32_t *ob_bias_as_stored(const ob_geometry *op) {
  bool is_plain = op->bias && counts_in_units(op) && op->bias->array.dtype == OB_INT32 &&
                  ob_array_count(&op->bias->array) == ob_contraction_channels(&op->contraction);
  return is_plain && !op->bias_varies_by_row ? op->bias->array.data : NULL;
}

const int64_t *ob_bias_in_units(ob_arena *arena, const ob_geometry *op, ob_bias bias,
                                bool *out_is_rounded) {
  const int64_t limit = INT64_C(1) << 62;
  int64_t *values = OB_NEW(arena, int64_t, bias.period);
  *out_is_rounded = false;
  for (size_t i = 0; op->bias && i < bias.period; i++) {
    double unit = ob_accumulator_unit(op, i), real = bias.reals[i], margin = fabs(real) * 0x1p-23;
    values[i] = ob_clamp(ob_array_integer(&op->bias->array, source_of(op, i)), -limit, limit);
    if (counts_in_units(op) || fabs((double)values[i] * unit - real) <= margin) continue;
    values[i] = ob_clamp(ob_whole(nearbyintf((float)real / (float)unit)), -limit, limit);
    *out_is_rounded |= !(fabs((double)values[i] * unit - real) <= margin);
  }
  return values;
}
