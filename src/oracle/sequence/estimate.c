#include "oracle/sequence/estimate.h"

#include <math.h>

#include "oracle/limits.h"

enum { FUNCTION_ROUNDINGS = 8 };

ob_estimator ob_estimator_for(ob_call *call, size_t longest_sum, ob_hybrid hybrid) {
  return (ob_estimator){call, (double)longest_sum + FUNCTION_ROUNDINGS, hybrid};
}

// A product goes into the value and three sums of its bound. A sum's gate costs like some more.
ob_error *ob_limit_estimates(double sums, size_t length) {
  enum { TERMS_PER_PRODUCT = 4, PRODUCTS_PER_GATE = 32 };
  return ob_limit_work(TERMS_PER_PRODUCT * sums * ((double)length + PRODUCTS_PER_GATE));
}

static double float_error(const ob_estimator *estimator, double scale) {
  return estimator->terms * 0x1p-24 * scale;
}

ob_estimate ob_estimate_blur(const ob_estimator *estimator, ob_estimate x, double magnitude,
                             double slack) {
  double error = float_error(estimator, magnitude) + slack;
  double value = isfinite(error) ? ob_jitter(estimator->call, x.value, error) : x.value;
  return (ob_estimate){value, x.scale + magnitude, x.slack + slack};
}

ob_estimate ob_estimate_add(ob_estimate a, ob_estimate b) {
  return (ob_estimate){a.value + b.value, a.scale + b.scale, a.slack + b.slack};
}

static double clamped(double value, double low, double high) {
  return value < low ? low : value > high ? high : value;
}

ob_estimate ob_estimate_clamp(ob_estimate x, double low, double high) {
  double value = clamped(x.value, low, high);
  return (ob_estimate){value, x.scale, fmax(x.slack - fabs(x.value - value), 0)};
}

ob_estimate ob_estimate_clamp_to(ob_estimate x, const ob_tensor *tensor) {
  if (tensor->quant.count == 0) return x;
  double step = ob_scale(&tensor->quant), zero = (double)ob_zero_point(&tensor->quant);
  const ob_dtype_info *type = &ob_dtypes[tensor->dtype];
  return ob_estimate_clamp(x, ((double)type->min - zero) * step, ((double)type->max - zero) * step);
}

ob_estimate ob_estimate_multiply(const ob_estimator *estimator, ob_estimate a, ob_estimate b) {
  ob_estimate product = {a.value * b.value, fabs(a.value) * b.scale + fabs(b.value) * a.scale,
                         (fabs(a.value) + a.slack) * b.slack + fabs(b.value) * a.slack};
  return ob_estimate_blur(estimator, product, fabs(product.value), 0);
}

// offset + gain * tanh(gain * x). It is steepest towards 0, so that side bounds its error. Fast
// approximations are accurate relative to 1, not to a small result.
static ob_estimate squash(const ob_estimator *estimator, ob_estimate x, double gain, double offset,
                          double slack) {
  double height = tanh(gain * x.value);
  ob_estimate y = {offset + gain * height};
  if (estimator->call->wants_bounds) {
    double nearest = fabs(x.value) - x.slack;
    double steepest = tanh(gain * fmax(nearest - float_error(estimator, x.scale), 0));
    y.scale = x.scale * gain * gain * (1 - steepest * steepest);
    y.slack = x.slack > 0 ? gain * (fabs(height) - tanh(gain * nearest)) : 0;
  }
  return ob_estimate_blur(estimator, y, 1, slack);
}

ob_estimate ob_estimate_logistic(const ob_estimator *estimator, ob_estimate x, double slack) {
  return squash(estimator, x, 0.5, 0.5, slack);
}

ob_estimate ob_estimate_tanh(const ob_estimator *estimator, ob_estimate x, double slack) {
  return squash(estimator, x, 1, 0, slack);
}

ob_estimate ob_estimate_activate(const ob_estimator *estimator, const ob_activation *activation,
                                 ob_estimate x, double slack) {
  return activation->is_tanh ? ob_estimate_tanh(estimator, x, slack)
                             : ob_estimate_clamp(x, activation->low, activation->high);
}

void ob_estimates_set(ob_estimate *estimates, const double *exact, size_t count) {
  for (size_t i = 0; i < count; i++) estimates[i] = (ob_estimate){exact[i]};
}

void ob_estimate_store(ob_result *result, size_t index, ob_estimate x) {
  result->reals[index] = x.value;
  result->error_scale[index] = x.scale;
  result->slack[index] = x.slack;
}

ob_error *ob_estimator_start(const ob_estimator *estimator, size_t output, const ob_shape *shape) {
  OB_TRY(ob_result_real(estimator->call, output, shape));
  estimator->call->outputs[output].terms = estimator->terms;
  ob_result_slack(estimator->call, output);
  return NULL;
}

ob_matrix ob_matrix_from(const ob_call *call, const ob_operand *operand) {
  if (!operand) return (ob_matrix){0};
  ob_operand weights = *operand;
  const ob_shape *shape = &weights.array.shape;
  bool is_hybrid = ob_dtype_is_float(call->inputs[0].array.dtype) && weights.quant.count > 0;
  // Old converters stored symmetric int8 weights under the type uint8.
  if (is_hybrid && weights.array.dtype == OB_UINT8) weights.array.dtype = OB_INT8;
  size_t columns = shape->rank == 2 ? (size_t)shape->dims[1] : 1;
  return (ob_matrix){ob_call_reals(call, &weights),
                     (size_t)shape->dims[0],
                     columns,
                     shape->rank == 1,
                     is_hybrid,
                     OB_NEW(call->arena, double, columns)};
}

// Puts the values that a hybrid product multiplies into `out_values`, and returns the step by which
// they are still to be rounded.
static double quantise_on_the_fly(ob_hybrid hybrid, const ob_estimate *vector, size_t count,
                                  double *out_values) {
  double low = 0, high = 0;
  for (size_t i = 0; i < count; i++) {
    out_values[i] = vector[i].value;
    low = fmin(low, (float)vector[i].value);
    high = fmax(high, (float)vector[i].value);
  }
  float reach = (float)fmax(-low, high);
  if (hybrid == OB_HYBRID_ANY || reach == 0) return reach / 127.0;
  bool is_symmetric = hybrid == OB_HYBRID_SYMMETRIC;
  float step = is_symmetric ? reach / 127 : (float)((high - low) / 255);
  float inverse = is_symmetric ? 127 / reach : 1 / step;
  float zero = is_symmetric ? 0 : (float)round(-128 - low / ((high - low) / 255));
  for (size_t i = 0; i < count; i++)
    out_values[i] =
        (clamped(roundf(zero + (float)vector[i].value * inverse), -128, 127) - zero) * step;
  return 0;
}

// Each input is off by up to half a step: a part that all share, and independent parts, whose sum
// has a deviation of |weights| * step / sqrt(12). Six of those are allowed, or the worst case.
static ob_estimate with_input_rounding(const ob_estimator *estimator, ob_estimate sum,
                                       const double *weights, size_t count, double step) {
  double total = 0, absolute = 0, squares = 0;
  for (size_t i = 0; i < count; i++) {
    total += weights[i];
    absolute += fabs(weights[i]);
    squares += weights[i] * weights[i];
  }
  sum.value = ob_jitter(estimator->call, sum.value, sqrt(squares) * step / 2);
  sum.slack += step * fmin(absolute / 2, fabs(total) / 2 + sqrt(3 * squares));
  return sum;
}

void ob_matrix_accumulate(const ob_estimator *estimator, const ob_matrix *matrix,
                          const ob_estimate *vector, ob_estimate *sums) {
  if (matrix->is_diagonal) {
    for (size_t i = 0; i < matrix->rows; i++)
      sums[i] = ob_estimate_add(
          sums[i], ob_estimate_multiply(estimator, (ob_estimate){matrix->values[i]}, vector[i]));
    return;
  }
  size_t columns = matrix->columns;
  ob_hybrid hybrid = matrix->is_hybrid ? estimator->hybrid : OB_HYBRID_ANY;
  double step = quantise_on_the_fly(hybrid, vector, columns, matrix->scratch);
  step = fmax(step, matrix->least_step);
  for (size_t row = 0; row < matrix->rows; row++) {
    const double *weights = &matrix->values[row * columns];
    ob_estimate sum = {0};
    double magnitude = 0;
    for (size_t i = 0; i < columns; i++) {
      double product = weights[i] * matrix->scratch[i];
      sum.value += product;
      magnitude += fabs(product);
      sum.scale += fabs(weights[i]) * vector[i].scale;
      sum.slack += fabs(weights[i]) * vector[i].slack;
    }
    if (matrix->is_hybrid && step > 0 && estimator->call->wants_bounds)
      sum = with_input_rounding(estimator, sum, weights, columns, step);
    sums[row] = ob_estimate_add(sums[row], ob_estimate_blur(estimator, sum, magnitude, 0));
  }
}

void ob_matrix_seed(const ob_matrix *bias, ob_estimate *sums, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double value = bias->values ? bias->values[i] : 0;
    sums[i] = (ob_estimate){value, fabs(value)};
  }
}
