// Reductions that are a sum with a function before or after it.
#include <float.h>
#include <math.h>

#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"

// What a polynomial logarithm or exponential may err by.
enum { FUNCTION_ROUNDINGS = 8 };

typedef enum norm_kind { NORM_L1, NORM_L2, SUM_OF_SQUARES, LOG_OF_SUM, LOG_SUM_EXP } norm_kind;

static ob_error *integer_norm(ob_call *call, ob_fold fold, norm_kind norm) {
  if (norm == LOG_OF_SUM || norm == LOG_SUM_EXP)
    return ob_fail(OB_ERROR_UNSUPPORTED, "logarithms of integers");
  ob_operand terms = *fold.input;
  terms.array = ob_array_copy(call->arena, &terms.array);
  const int64_t *values = ob_widen(call->arena, &terms.array);
  bool is_signed = ob_dtypes[terms.array.dtype].min < 0;
  for (size_t i = 0, count = ob_array_count(&terms.array); i < count; i++) {
    uint64_t size = is_signed && values[i] < 0 ? -(uint64_t)values[i] : (uint64_t)values[i];
    ob_array_set_integer(&terms.array, i, (int64_t)(norm == NORM_L1 ? size : size * size));
  }
  const double *reals = ob_call_reals(call, fold.input);
  size_t outputs = ob_shape_count(&fold.shape);
  double *sums = OB_NEW(call->arena, double, outputs);
  for (size_t i = 0, count = ob_array_count(&terms.array); i < count; i++)
    sums[fold.targets[i]] += norm == NORM_L1 ? fabs(reals[i]) : reals[i] * reals[i];
  fold.input = &terms;
  OB_TRY(ob_fold_stored(call, &fold));
  ob_fold_excuse_overflow(call, sums);
  for (size_t i = 0; norm == NORM_L2 && i < outputs; i++) {
    ob_array_set_real(&call->outputs[0].array, i, floor(sqrt(sums[i])));
    if (sums[i] > 0x1p52) ob_result_slack(call, 0)[i] = INFINITY; // kernels root a rounded sum
  }
  return NULL;
}

// Squares can vanish or overflow although their root would not.
static void take_roots(ob_call *call, size_t terms) {
  ob_result *result = &call->outputs[0];
  bool is_wide = result->array.dtype == OB_FLOAT64 && !call->inputs[0].tensor->quant.count;
  double *slack = ob_result_slack(call, 0), lost = (double)terms * (is_wide ? DBL_MIN : FLT_MIN);
  result->terms = ((double)terms + 1) / 2 + 1;
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    double sum = result->reals[i];
    result->error_scale[i] = result->reals[i] = sqrt(sum);
    slack[i] =
        sum > (is_wide ? DBL_MAX : FLT_MAX) ? INFINITY : sqrt(sum) - sqrt(fmax(sum - lost, 0));
  }
}

// The sum's relative error becomes an absolute one. Within twice that error of 0, even its sign
// is open; further out, log(1 - e) is less than 2e in size.
static void take_logarithms(ob_call *call, size_t terms) {
  ob_result *result = &call->outputs[0];
  double roundoff = ob_float_roundoff(ob_dtypes[result->array.dtype].format);
  result->terms = (double)terms + FUNCTION_ROUNDINGS;
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    double sum = result->reals[i], magnitude = result->error_scale[i];
    bool cancels = magnitude > fabs(sum);
    result->reals[i] = log(sum);
    result->error_scale[i] =
        isfinite(result->reals[i])
            ? 2 * magnitude / sum + FUNCTION_ROUNDINGS * fabs(log(sum)) / result->terms
            : 0;
    if (cancels && fabs(sum) <= 2 * (double)terms * roundoff * magnitude)
      ob_result_slack(call, 0)[i] = INFINITY;
  }
}

// The sum errs by a rounding per term. The exponents that matter, and the result, are about as
// large as |y| + log N, and the two functions err in proportion.
void ob_bound_log_sum_exp(ob_result *result, size_t terms) {
  result->terms = (double)terms + 2 * FUNCTION_ROUNDINGS;
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    double size = fabs(result->reals[i]) + log1p((double)terms);
    result->error_scale[i] = isfinite(size) ? 1 + FUNCTION_ROUNDINGS * size / result->terms : 0;
  }
}

static void log_sum_exp(ob_call *call, const ob_fold *fold, const double *values, size_t terms) {
  ob_result *result = &call->outputs[0];
  size_t outputs = ob_array_count(&result->array), count = outputs * terms;
  double *largest = OB_NEW(call->arena, double, outputs);
  for (size_t i = 0; i < outputs; i++) largest[i] = -INFINITY;
  for (size_t i = 0; i < count; i++)
    if (isfinite(values[i])) largest[fold->targets[i]] = fmax(largest[fold->targets[i]], values[i]);
  for (size_t i = 0; i < outputs; i++)
    if (isinf(largest[i])) largest[i] = 0;
  for (size_t i = 0; i < count; i++)
    result->reals[fold->targets[i]] += exp(values[i] - largest[fold->targets[i]]);
  for (size_t i = 0; i < outputs; i++) result->reals[i] = largest[i] + log(result->reals[i]);
  ob_bound_log_sum_exp(result, terms);
}

static ob_error *compute_reduce_norm(ob_call *call) {
  norm_kind norm = ob_mover_variant(call);
  ob_fold fold;
  size_t terms;
  unsigned axes;
  OB_TRY(ob_fold_over_axes(call, &fold, &terms, &axes));
  OB_TRY(ob_check_same_type(call, 0, fold.input));
  if (!ob_dtype_is_float(fold.input->array.dtype)) return integer_norm(call, fold, norm);
  OB_TRY(ob_result_real(call, 0, &fold.shape));
  ob_result *result = &call->outputs[0];
  const double *values = ob_call_reals(call, fold.input);
  if (norm == LOG_SUM_EXP) {
    log_sum_exp(call, &fold, values, terms);
    return NULL;
  }
  for (size_t i = 0, count = ob_array_count(&fold.input->array); i < count; i++) {
    double term = norm == LOG_OF_SUM ? values[i]
                  : norm == NORM_L1  ? fabs(values[i])
                                     : values[i] * values[i];
    result->reals[fold.targets[i]] += term;
    result->error_scale[fold.targets[i]] += fabs(term);
  }
  result->terms = (double)terms + 1;
  if (norm == NORM_L2) take_roots(call, terms);
  if (norm == LOG_OF_SUM) take_logarithms(call, terms);
  return NULL;
}

const ob_op ob_norms_ops[] = {
    OB_FOLD("reduce_l1", compute_reduce_norm, 2, OB_OPERAND(1), NORM_L1, .skill = OB_NEEDS_REALS),
    OB_FOLD("reduce_l2", compute_reduce_norm, 2, OB_OPERAND(1), NORM_L2, .skill = OB_NEEDS_REALS),
    OB_FOLD("reduce_sum_square", compute_reduce_norm, 2, OB_OPERAND(1), SUM_OF_SQUARES,
            .skill = OB_NEEDS_REALS),
    OB_FOLD("reduce_log_sum", compute_reduce_norm, 2, OB_OPERAND(1), LOG_OF_SUM,
            .skill = OB_NEEDS_REALS),
    OB_FOLD("reduce_log_sum_exp", compute_reduce_norm, 2, OB_OPERAND(1), LOG_SUM_EXP,
            .skill = OB_NEEDS_REALS),
    {0},
};
