#include "oracle/movement/fold.h"

#include <float.h>
#include <math.h>

static int64_t *count_terms(const ob_call *call, const ob_fold *fold) {
  int64_t *counts = OB_NEW(call->arena, int64_t, ob_shape_count(&fold->shape));
  for (size_t i = 0, count = ob_array_count(&fold->input->array); i < count; i++)
    if (fold->targets[i] >= 0) counts[fold->targets[i]]++;
  return counts;
}

// Flipping the top bit gives uint64 values the order of signed ones.
static int64_t combine_integers(ob_combiner combiner, int64_t flip, int64_t total, int64_t value) {
  switch (combiner) {
    case OB_PRODUCT: return (int64_t)((uint64_t)total * (uint64_t)value);
    case OB_MAXIMUM: return (value ^ flip) > (total ^ flip) ? value : total;
    case OB_MINIMUM: return (value ^ flip) < (total ^ flip) ? value : total;
    default: return (int64_t)((uint64_t)total + (uint64_t)value);
  }
}

void ob_fold_excuse_overflow(ob_call *call, const double *true_values) {
  const ob_array *output = &call->outputs[0].array;
  if (!ob_call_says(call, "overflow", "unspecified")) return;
  const ob_dtype_info *type = &ob_dtypes[output->dtype];
  double end = output->dtype == OB_UINT64 ? 0x1p64 : (double)type->max + 1;
  for (size_t i = 0, count = ob_array_count(output); i < count; i++)
    if (true_values[i] < (double)type->min || true_values[i] >= end)
      ob_result_slack(call, 0)[i] = INFINITY;
}

static double *unwrapped_totals(const ob_call *call, const ob_fold *fold) {
  size_t output_count = ob_shape_count(&fold->shape);
  double *totals = OB_NEW(call->arena, double, output_count);
  bool is_product = fold->combiner == OB_PRODUCT;
  for (size_t i = 0; i < output_count; i++) totals[i] = is_product;
  for (size_t i = 0, count = ob_array_count(&fold->input->array); i < count; i++) {
    if (fold->targets[i] < 0) continue;
    double *total = &totals[fold->targets[i]], value = ob_array_real(&fold->input->array, i);
    *total = is_product ? *total * value : *total + value;
  }
  return totals;
}

static ob_error *fold_integers(ob_call *call, const ob_fold *fold) {
  OB_TRY(ob_result_moved(call, 0, fold->input, &fold->shape));
  ob_array *output = &call->outputs[0].array;
  const ob_dtype_info *type = &ob_dtypes[output->dtype];
  int64_t flip = output->dtype == OB_UINT64 ? INT64_MIN : 0;
  int64_t identity = fold->combiner == OB_MAXIMUM   ? type->min
                     : fold->combiner == OB_MINIMUM ? type->max | flip
                                                    : fold->combiner == OB_PRODUCT;
  size_t output_count = ob_array_count(output);
  int64_t *totals = OB_NEW(call->arena, int64_t, output_count);
  for (size_t i = 0; i < output_count; i++) totals[i] = identity;
  const int64_t *values = ob_widen(call->arena, &fold->input->array);
  for (size_t i = 0, count = ob_array_count(&fold->input->array); i < count; i++) {
    int32_t target = fold->targets[i];
    if (target >= 0)
      totals[target] = combine_integers(fold->combiner, flip, totals[target], values[i]);
  }
  const int64_t *counts = fold->combiner == OB_MEAN ? count_terms(call, fold) : NULL;
  for (size_t i = 0; i < output_count; i++) {
    int64_t divisor = counts && counts[i] ? counts[i] : 1;
    int64_t quotient = flip ? (int64_t)((uint64_t)totals[i] / (uint64_t)divisor)
                            : totals[i] / divisor - (fold->rounds_down && totals[i] % divisor < 0);
    ob_array_set_integer(output, i, quotient);
  }
  // The total behind a mean of narrower values has room in 64 bits.
  if (fold->combiner == OB_SUM || fold->combiner == OB_PRODUCT ||
      (fold->combiner == OB_MEAN && type->size == sizeof *totals))
    ob_fold_excuse_overflow(call, unwrapped_totals(call, fold));
  return NULL;
}

// Sets `terms` for the longest fold, and shrinks the error scale of shorter ones to their share.
static void bound_by_terms(ob_result *result, const int64_t *counts, double extra_roundings) {
  size_t count = ob_array_count(&result->array);
  for (size_t i = 0; i < count; i++)
    result->terms = fmax(result->terms, (double)counts[i] + extra_roundings);
  for (size_t i = 0; i < count; i++)
    result->error_scale[i] *= ((double)counts[i] + extra_roundings) / result->terms;
}

static void sum_reals(ob_call *call, const ob_fold *fold, const double *values) {
  ob_result *result = &call->outputs[0];
  for (size_t i = 0, count = ob_array_count(&fold->input->array); i < count; i++) {
    if (fold->targets[i] < 0) continue;
    result->reals[fold->targets[i]] += values[i];
    result->error_scale[fold->targets[i]] += fabs(values[i]);
  }
  const int64_t *counts = count_terms(call, fold);
  bool is_mean = fold->combiner == OB_MEAN;
  for (size_t i = 0, count = is_mean ? ob_array_count(&result->array) : 0; i < count; i++) {
    result->reals[i] /= (double)counts[i];
    if (counts[i])
      result->error_scale[i] /= (double)counts[i];
    else
      ob_result_slack(call, 0)[i] = INFINITY;
  }
  bound_by_terms(result, counts, is_mean ? 2 : 0); // a reciprocal and its product
}

// In some order the large factors meet first and overflow, or the small ones and vanish.
static void multiply_reals(ob_call *call, const ob_fold *fold, const double *values) {
  ob_result *result = &call->outputs[0];
  size_t output_count = ob_array_count(&result->array);
  double *large = OB_NEW(call->arena, double, output_count);
  double *small = OB_NEW(call->arena, double, output_count);
  for (size_t i = 0; i < output_count; i++) result->reals[i] = large[i] = small[i] = 1;
  for (size_t i = 0, count = ob_array_count(&fold->input->array); i < count; i++) {
    if (fold->targets[i] < 0) continue;
    result->reals[fold->targets[i]] *= values[i];
    if (values[i] != 0) (fabs(values[i]) > 1 ? large : small)[fold->targets[i]] *= fabs(values[i]);
  }
  for (size_t i = 0; i < output_count; i++) {
    result->error_scale[i] = fabs(result->reals[i]);
    if (large[i] > FLT_MAX)
      ob_result_slack(call, 0)[i] = INFINITY;
    else if (small[i] < FLT_MIN)
      ob_result_slack(call, 0)[i] = FLT_MIN * large[i];
  }
  bound_by_terms(result, count_terms(call, fold), 0);
}

// Kernels differ over NaN, and over whether they start from infinity or the largest finite value,
// unless the node says so.
static void select_reals(ob_call *call, const ob_fold *fold, const double *values) {
  ob_result *result = &call->outputs[0];
  double sign = fold->combiner == OB_MAXIMUM ? 1 : -1;
  bool is_unbounded = ob_call_says(call, "identity", "infinite");
  double identity = -sign * (is_unbounded ? INFINITY : ob_dtypes[result->array.dtype].format->max);
  size_t output_count = ob_array_count(&result->array);
  for (size_t i = 0; i < output_count; i++) result->reals[i] = identity;
  for (size_t i = 0, count = ob_array_count(&fold->input->array); i < count; i++) {
    if (fold->targets[i] < 0) continue;
    double *best = &result->reals[fold->targets[i]];
    if (sign * values[i] > sign * *best || (is_unbounded && isnan(values[i]))) *best = values[i];
    if (isnan(values[i])) ob_result_slack(call, 0)[fold->targets[i]] = INFINITY;
  }
  for (size_t i = 0; !is_unbounded && i < output_count; i++)
    if (result->reals[i] == identity) ob_result_slack(call, 0)[i] = INFINITY;
}

ob_error *ob_fold_stored(ob_call *call, const ob_fold *fold) {
  OB_TRY(ob_check_same_type(call, 0, fold->input));
  if (!ob_dtype_is_float(fold->input->array.dtype)) return fold_integers(call, fold);
  OB_TRY(ob_result_real(call, 0, &fold->shape));
  const double *values = ob_call_reals(call, fold->input);
  switch (fold->combiner) {
    case OB_SUM:
    case OB_MEAN: sum_reals(call, fold, values); break;
    case OB_PRODUCT: multiply_reals(call, fold, values); break;
    default: select_reals(call, fold, values); break;
  }
  return NULL;
}

ob_error *ob_fold_is_quantized(const ob_call *call, bool *out_is_quantized) {
  const ob_quant *input = &call->inputs[0].quant, *output = &call->outputs[0].tensor->quant;
  ob_dtype dtype = call->inputs[0].array.dtype;
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  *out_is_quantized = ob_has_one_scale(dtype, input) && ob_has_one_scale(dtype, output);
  bool is_scaled = input->count && ob_scale(input) > 0 && ob_dtypes[dtype].size <= 2;
  if (is_scaled && !*out_is_quantized)
    return ob_fail(OB_ERROR_UNSUPPORTED,
                   "quantisation without one scale and zero point on each side");
  return NULL;
}
