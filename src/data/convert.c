#include "data/convert.h"

#include <math.h>

bool ob_differs_in_sign_only(ob_dtype a, ob_dtype b) {
  return a != b && ob_dtype_is_integer(a) && ob_dtype_is_integer(b) &&
         ob_dtypes[a].size == ob_dtypes[b].size;
}

static bool copy_exactly(const ob_array *from, ob_array *to, size_t index) {
  double real = ob_array_real(from, index);
  if (ob_dtype_is_float(to->dtype)) {
    ob_array_set_real(to, index, real);
    return isnan(real) || ob_array_real(to, index) == real;
  }
  int64_t whole = ob_array_integer(from, index);
  ob_array_set_integer(to, index, whole);
  return (double)whole == real && whole >= ob_dtypes[to->dtype].min &&
         whole <= ob_dtypes[to->dtype].max;
}

ob_error *ob_convert_exactly(const ob_array *from, ob_array *to) {
  for (size_t i = 0, count = ob_array_count(to); i < count; i++)
    if (!copy_exactly(from, to, i))
      return ob_fail(OB_ERROR_DATA, "the %s value %.17g at element %zu does not fit %s",
                     ob_dtypes[from->dtype].name, ob_array_real(from, i), i,
                     ob_dtypes[to->dtype].name);
  return NULL;
}

// A real value in steps of its element's scale, and that element's zero point.
static double in_steps(double real, const ob_quant *quant, const ob_shape *shape, size_t index,
                       double *out_zero_point) {
  *out_zero_point = 0;
  if (!quant->count) return real;
  size_t channel = ob_quant_channel(quant, shape, index);
  *out_zero_point = (double)quant->zero_points[channel];
  return real == 0 ? 0 : real / quant->scales[channel];
}

static bool in_range(double stored, ob_dtype dtype) {
  return stored >= (double)ob_dtypes[dtype].min && stored <= (double)ob_dtypes[dtype].max;
}

ob_error *ob_convert_reals(const ob_array *from, const ob_quant *quant, ob_array *to,
                           size_t *clipped) {
  const ob_float_format *format = ob_dtypes[to->dtype].format;
  for (size_t i = 0, count = ob_array_count(to); i < count; i++) {
    double value = ob_array_real(from, i);
    if (!format) {
      if (isnan(value))
        return ob_error_hint(ob_fail(OB_ERROR_DATA, "element %zu is NaN, which %s can't hold", i,
                                     ob_dtypes[to->dtype].name),
                             "replace it, as numpy.nan_to_num does");
      double zero_point, steps = in_steps(value, quant, &to->shape, i, &zero_point);
      value = round(steps) + zero_point;
      *clipped += !in_range(value, to->dtype);
    } else if (isfinite(value) && fabs(value) > format->max) {
      value = copysign(format->max, value);
      ++*clipped;
    }
    ob_array_set_real(to, i, value);
  }
  return NULL;
}

ob_error *ob_convert_from_grid(const ob_array *from, const ob_quant *quant, ob_array *to) {
  // The product was formed in float32, perhaps printed as text, and rounded to the array's type.
  const double printing = 1e-3;
  double roundoff =
      2 * ob_float_roundoff(&ob_fp32) + ob_float_roundoff(ob_dtypes[from->dtype].format);
  for (size_t i = 0, count = ob_array_count(to); i < count; i++) {
    double real = ob_array_real(from, i);
    double zero_point, steps = in_steps(real, quant, &to->shape, i, &zero_point);
    double slack = printing + roundoff * fabs(steps), stored = round(steps) + zero_point;
    if (!(fabs(steps - round(steps)) <= slack && slack < 0.5 && in_range(stored, to->dtype)))
      return ob_fail(OB_ERROR_DATA,
                     "the %s value %.9g at element %zu is not on the grid of the %s tensor "
                     "(%.7g steps from zero)",
                     ob_dtypes[from->dtype].name, real, i, ob_dtypes[to->dtype].name, steps);
    ob_array_set_real(to, i, stored);
  }
  return NULL;
}
