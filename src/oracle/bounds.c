#include "oracle/bounds.h"

#include <math.h>

#include "oracle/gauge.h"

// Worst cases say nothing about long sums in a short format. The roundings add up as a random walk
// over partial sums, which follow the result or cancel part of the terms.
static double short_growth(double terms) {
  return fmin(terms + 2, 4 + sqrt(terms) / 2);
}

// The scale and the product err by the distance from the lowest value, which is at most the range.
static double rebuilding_steps(ob_dtype dtype, const ob_float_format *format) {
  return 2 * ob_float_roundoff(format) * (double)(ob_dtypes[dtype].max - ob_dtypes[dtype].min);
}

double ob_rebuilding_error(const ob_operand *operand) {
  ob_dtype dtype = operand->array.dtype;
  if (operand->quant.count != 1 || ob_dtypes[dtype].size != 1) return 0;
  return rebuilding_steps(dtype, &ob_fp16) * ob_scale(&operand->quant);
}

double ob_fp16_error_scale(double error, double terms) {
  return isfinite(error) ? error / (short_growth(terms) * ob_float_roundoff(&ob_fp16)) : 0;
}

static const double *measured_noise(const ob_result *result, const ob_float_format *format) {
  ob_noise *noise = result->noise;
  if (!noise->radii) noise->radii = OB_NEW(noise->arena, double, ob_array_count(&result->array));
  if (noise->measured_format != format) noise->measure(noise, format, noise->radii);
  noise->measured_format = format;
  return noise->radii;
}

// Near the bottom of float32's range, inner values vanish before the result does.
static double flushing_floor(const ob_float_format *format) {
  return ldexp(1, format->min_exponent + (format->min_exponent <= ob_fp32.min_exponent ? 8 : 0));
}

ob_gauge ob_gauge_for(const ob_result *result, const ob_tolerance *tolerance) {
  const ob_dtype_info *type = &ob_dtypes[result->array.dtype];
  const ob_float_format *native = type->format ? type->format : &ob_fp32;
  const ob_float_format *usual = native == &ob_fp64 ? native : &ob_fp32;
  const ob_float_format *arithmetic = tolerance->arithmetic ? tolerance->arithmetic : usual;
  const ob_float_format *storage = tolerance->storage ? tolerance->storage : native;
  ob_gauge made = {result, tolerance, type->format != NULL,
                   (double)ob_dtype_min(result->array.dtype, result->tensor->bits),
                   (double)ob_dtype_max(result->array.dtype, result->tensor->bits)};
  double roundoff = ob_float_roundoff(arithmetic);
  if (arithmetic == &ob_fp64) {
    made.per_error_scale = 2 * result->terms * roundoff; // the oracle errs as much as the backend
  } else if (arithmetic->digits >= ob_fp32.digits) {
    // Operands that are wider than the arithmetic are rounded too.
    made.per_error_scale = (result->terms + (native == &ob_fp64 ? 2 : 0)) * roundoff;
  } else if (result->noise) {
    made.noise = measured_noise(result, arithmetic);
  } else {
    made.per_error_scale = short_growth(result->terms) * roundoff;
    made.per_value = sqrt(result->terms) * roundoff;
  }
  // (value - lowest) / scale has four roundings. Two fit in the quarter step for rounding twice.
  if (arithmetic->digits < ob_fp32.digits && result->tensor->quant.count && type->size <= 2)
    made.requantising = rebuilding_steps(result->array.dtype, arithmetic);
  if (made.is_float && (result->reals || tolerance->storage)) {
    made.per_value += 2 * fmax(ob_float_roundoff(storage), ob_float_roundoff(native));
    made.floor = fmax(flushing_floor(storage), flushing_floor(native));
  }
  if (made.is_float) made.max = native->max;
  return made;
}

static double in_steps(const ob_result *result, size_t index, double real, double *out_scale) {
  const ob_quant *quant = &result->tensor->quant;
  *out_scale = 1;
  if (!quant->count) return real;
  size_t channel = quant->count > 1 ? ob_quant_channel(quant, &result->array.shape, index) : 0;
  *out_scale = quant->scales[channel];
  return real / *out_scale + (double)quant->zero_points[channel];
}

static double real_radius(const ob_gauge *gauge, size_t index, double value) {
  const ob_result *result = gauge->result;
  double radius = gauge->per_value * fabs(value) + gauge->floor;
  if (!result->reals) return radius;
  if (result->slack) radius += result->slack[index];
  if (gauge->noise) return radius + gauge->noise[index];
  return radius + gauge->per_error_scale * result->error_scale[index];
}

static ob_interval float_interval(const ob_gauge *gauge, size_t index) {
  const ob_result *result = gauge->result;
  double value = result->reals ? result->reals[index] : ob_array_real(&result->array, index);
  if (result->slack && isinf(result->slack[index])) return (ob_interval){value, INFINITY};
  // Whether an activation or a maximum lets NaN through is up to each implementation.
  if (!isfinite(value))
    return (ob_interval){value, gauge->tolerance->has_wild_inputs && result->reals ? INFINITY : 0};
  // Terms this large can pass float32's range before they cancel or are divided. A kernel that
  // works out slacks has already said what a result past that range may be.
  double reach = result->reals ? result->terms * result->error_scale[index] : 0;
  if (gauge->max >= ob_fp32.max && reach > gauge->max &&
      (fabs(value) <= gauge->max || !result->slack))
    return (ob_interval){value, INFINITY};
  double radius = real_radius(gauge, index, value);
  return (ob_interval){value, isnan(radius) ? INFINITY : radius};
}

static ob_interval integer_interval(const ob_gauge *gauge, size_t index) {
  const ob_result *result = gauge->result;
  if (!result->reals) {
    bool unspecified = result->slack && isinf(result->slack[index]);
    return (ob_interval){ob_array_real(&result->array, index), unspecified ? INFINITY : 0};
  }
  double scale, real = result->reals[index];
  double steps = in_steps(result, index, real, &scale);
  if (!isfinite(steps)) return (ob_interval){ob_array_real(&result->array, index), INFINITY};
  double radius =
      result->steps + gauge->requantising + real_radius(gauge, index, real) / fabs(scale);
  if (!isfinite(radius)) return (ob_interval){steps, INFINITY};
  // Saturation takes away the part of the interval that lies past the type's range.
  double centre = steps < gauge->min ? gauge->min : steps > gauge->max ? gauge->max : steps;
  double left = radius - fabs(steps - centre);
  return (ob_interval){centre, left > 0.5 || steps == centre ? left : 0.5};
}

ob_interval ob_gauge_interval(const ob_gauge *gauge, size_t index) {
  ob_interval interval =
      gauge->is_float ? float_interval(gauge, index) : integer_interval(gauge, index);
  if (gauge->tolerance->spread) interval.radius += gauge->tolerance->spread[index];
  return interval;
}

ob_interval ob_result_interval(const ob_result *result, const ob_tolerance *tolerance,
                               size_t index) {
  ob_gauge made = ob_gauge_for(result, tolerance);
  return ob_gauge_interval(&made, index);
}

double ob_interval_error(ob_interval interval, const ob_array *actual, size_t index) {
  double value = ob_array_real(actual, index);
  if (isfinite(value) && isfinite(interval.centre)) return fabs(value - interval.centre);
  if (value == interval.centre || (isnan(value) && isnan(interval.centre))) return 0;
  // A result at the edge of the type's range may fall on either side of it.
  const ob_float_format *format = ob_dtypes[actual->dtype].format;
  bool overflows = format && isinf(value) && value * interval.centre > 0 &&
                   fabs(interval.centre) + interval.radius > format->max;
  return overflows ? 0 : INFINITY;
}

void ob_result_jitter(ob_result *result, const ob_tolerance *tolerance, int lean,
                      ob_random *random) {
  if (!result->reals && !tolerance->storage) return;
  ob_gauge made = ob_gauge_for(result, tolerance);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    ob_interval interval = ob_gauge_interval(&made, i);
    double unit = ob_random_unit(random), share = lean ? lean * unit : 2 * unit - 1;
    // Storing an integer rounds again, which takes half a step of the radius.
    double reach = made.is_float ? interval.radius : interval.radius - 0.5;
    if (!isfinite(reach) || reach <= 0) continue;
    double moved = interval.centre + share * reach;
    // A change of sign could leave the domain of a root or a logarithm that follows.
    if (!made.is_float) moved = fmin(fmax(moved, made.min), made.max);
    if (!made.is_float || moved * interval.centre > 0) ob_array_set_real(&result->array, i, moved);
  }
}
