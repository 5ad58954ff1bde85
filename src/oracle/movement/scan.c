// Running sums and products along one axis.
#include <float.h>
#include <math.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"

typedef struct scan {
  size_t count;          // of elements
  size_t length, stride; // of the axis
  bool is_exclusive, is_reversed;
} scan;

// Visits elements so that each comes after its predecessor along the axis. Element `at` is the sum
// at `previous` plus the value at `term`; either is -1 if there is none.
typedef struct scan_step {
  int64_t at, previous, term;
} scan_step;

static scan_step step_of(const scan *along, size_t index) {
  int64_t at = (int64_t)(along->is_reversed ? along->count - 1 - index : index);
  int64_t previous = along->is_reversed ? at + (int64_t)along->stride : at - (int64_t)along->stride;
  if (index / along->stride % along->length == 0) previous = -1;
  return (scan_step){at, previous, along->is_exclusive ? previous : at};
}

static int64_t *scan_integers(const ob_call *call, const scan *along, int64_t zero_point) {
  const int64_t *values = ob_widen(call->arena, &call->inputs[0].array);
  uint64_t *sums = OB_NEW(call->arena, uint64_t, along->count);
  for (size_t i = 0; i < along->count; i++) {
    scan_step step = step_of(along, i);
    if (step.previous >= 0) sums[step.at] = sums[step.previous];
    if (step.term >= 0) sums[step.at] += (uint64_t)values[step.term] - (uint64_t)zero_point;
  }
  return (int64_t *)sums;
}

static void scan_reals(ob_call *call, const scan *along) {
  const double *values = ob_call_reals(call, &call->inputs[0]);
  ob_result *result = &call->outputs[0];
  result->terms = (double)along->length + 1;
  for (size_t i = 0; i < along->count; i++) {
    scan_step step = step_of(along, i);
    double term = step.term >= 0 ? values[step.term] : 0;
    bool continues = step.previous >= 0;
    result->reals[step.at] = (continues ? result->reals[step.previous] : 0) + term;
    result->error_scale[step.at] =
        (continues ? result->error_scale[step.previous] : 0) + fabs(term);
  }
}

// y = R(sum * 2^19, si / (2^19 * so)) + zo: the scaling of TFLite's quantised addition. A sum too
// large for that is left unshifted, since the overflow is no rule.
static ob_error *apply_scan_rescale(ob_call *call, const ob_rule *rule) {
  const int64_t *sums = scan_integers(call, call->memo, ob_zero_point(&call->inputs[0].quant));
  OB_TRY(ob_result_exact(call, 0, &call->inputs[0].array.shape));
  ob_result *result = &call->outputs[0];
  double ratio = (double)ob_scale(&call->inputs[0].quant) / ob_scale(&result->tensor->quant);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    int64_t headroom = imaxabs(sums[i]) < 1 << 12 ? 1 << 19 : 1;
    ob_multiplier multiplier = ob_multiplier_from(ratio / (double)headroom);
    ob_store_steps(result, i, ob_rescale_by(rule->variant, sums[i] * headroom, multiplier));
  }
  return NULL;
}

static const ob_rule scan_rounding_twice = {"double-rounding", "rounds twice in fixed point",
                                            OB_REQUANT_ROUNDING, apply_scan_rescale,
                                            OB_DOUBLE_ROUNDING};
static const ob_rule scan_rounding_once = {"single-rounding", "rounds once in fixed point",
                                           OB_REQUANT_ROUNDING, apply_scan_rescale,
                                           OB_SINGLE_ROUNDING};

static ob_error *read_scan(const ob_call *call, scan *out_scan) {
  const ob_array *input = &call->inputs[0].array;
  int axis;
  OB_TRY(ob_read_axis(call, 1, input->shape.rank, &axis));
  *out_scan = (scan){.count = ob_array_count(input),
                     .length = (size_t)input->shape.dims[axis],
                     .stride = ob_shape_span(&input->shape, axis + 1, input->shape.rank),
                     .is_exclusive = ob_node_integer(call->node, "exclusive", 0),
                     .is_reversed = ob_node_integer(call->node, "reverse", 0)};
  return ob_check_same_type(call, 0, &call->inputs[0]);
}

static ob_error *compute_cumsum(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  scan *along = call->memo = OB_NEW(call->arena, scan, 1);
  bool is_quantized;
  OB_TRY(read_scan(call, along));
  OB_TRY(ob_fold_is_quantized(call, &is_quantized));
  if (is_quantized) {
    ob_call_offer(call, &scan_rounding_twice, OB_TFLM);
    ob_call_offer(call, &scan_rounding_once, OB_TFLM_SINGLE);
  } else if (!ob_dtype_is_float(input->dtype)) {
    OB_TRY(ob_result_exact(call, 0, &input->shape));
    const int64_t *sums = scan_integers(call, along, 0);
    for (size_t i = 0; i < along->count; i++)
      ob_array_set_integer(&call->outputs[0].array, i, sums[i]);
    return NULL;
  }
  OB_TRY(ob_result_real(call, 0, &input->shape));
  scan_reals(call, along);
  return NULL;
}

static ob_error *multiply_integers(ob_call *call, const scan *along) {
  OB_TRY(ob_result_exact(call, 0, &call->inputs[0].array.shape));
  const int64_t *values = ob_widen(call->arena, &call->inputs[0].array);
  uint64_t *products = OB_NEW(call->arena, uint64_t, along->count);
  for (size_t i = 0; i < along->count; i++) {
    scan_step step = step_of(along, i);
    products[step.at] = (step.previous >= 0 ? products[step.previous] : 1) *
                        (step.term >= 0 ? (uint64_t)values[step.term] : 1);
    ob_array_set_integer(&call->outputs[0].array, (size_t)step.at, (int64_t)products[step.at]);
  }
  return NULL;
}

// Once a product has left float32's normal range, those after it are unspecified.
static ob_error *compute_cumprod(ob_call *call) {
  scan along;
  OB_TRY(read_scan(call, &along));
  if (!ob_dtype_is_float(call->inputs[0].array.dtype)) return multiply_integers(call, &along);
  OB_TRY(ob_result_real(call, 0, &call->inputs[0].array.shape));
  const double *values = ob_call_reals(call, &call->inputs[0]);
  ob_result *result = &call->outputs[0];
  double *slack = ob_result_slack(call, 0);
  result->terms = (double)along.length + 1;
  for (size_t i = 0; i < along.count; i++) {
    scan_step step = step_of(&along, i);
    double before = step.previous >= 0 ? result->reals[step.previous] : 1;
    result->reals[step.at] = before * (step.term >= 0 ? values[step.term] : 1);
    result->error_scale[step.at] = fabs(result->reals[step.at]);
    bool is_lost = fabs(before) > FLT_MAX || (before != 0 && fabs(before) < FLT_MIN);
    slack[step.at] = is_lost ? INFINITY : step.previous >= 0 ? slack[step.previous] : 0;
  }
  return NULL;
}

static double log_add(double a, double b) {
  if (isnan(a) || isnan(b)) return NAN;
  double high = fmax(a, b);
  return isinf(high) ? high : high + log1p(exp(fmin(a, b) - high));
}

static ob_error *compute_log_cumsum_exp(ob_call *call) {
  scan along;
  OB_TRY(read_scan(call, &along));
  OB_REQUIRE(ob_dtype_is_float(call->inputs[0].array.dtype), "the input must hold floats");
  OB_TRY(ob_result_real(call, 0, &call->inputs[0].array.shape));
  const double *values = ob_call_reals(call, &call->inputs[0]);
  ob_result *result = &call->outputs[0];
  for (size_t i = 0; i < along.count; i++) {
    scan_step step = step_of(&along, i);
    result->reals[step.at] = log_add(step.previous >= 0 ? result->reals[step.previous] : -INFINITY,
                                     step.term >= 0 ? values[step.term] : -INFINITY);
  }
  ob_bound_log_sum_exp(result, along.length);
  // A kernel may round the logarithm at every step.
  for (size_t i = 0; i < along.count; i++)
    if (isfinite(result->reals[i]))
      result->error_scale[i] += fabs(result->reals[i]) * (double)along.length / result->terms;
  return NULL;
}

const ob_op ob_scan_ops[] = {
    OB_FOLD("cumsum", compute_cumsum, 2, 0, .skill = OB_RESCALES),
    OB_FOLD("cumprod", compute_cumprod, 2, 0, .skill = OB_NEEDS_REALS),
    OB_FOLD("log_cumsum_exp", compute_log_cumsum_exp, 2, 0, .skill = OB_NEEDS_REALS),
    {0},
};
