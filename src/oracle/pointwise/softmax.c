#include "oracle/pointwise/softmax.h"

#include "base/parallel.h"
#include "oracle/bounds.h"

// Beyond the sum's: an exponential good to 3 units in the last place, above and below the line, a
// division good to 2.5, and a product.
enum { TERMS_BESIDE_SUM = 18 };

// An int16 kernel reads each exponential from a table with 15 fraction bits. Its entries and their
// interpolation are good to 1.5 units, the chord and the position to 2^-13 of the value, and it
// stops at exp(-10), which is 1.5 units. The reciprocal, of at least 1/2, is good to 2 units.
#define TABLE_ERROR (2.5 * 0x1p-15)
#define TABLE_RELATIVE_ERROR 0x1p-12

// An 8-bit kernel in fixed point sums exponentials with 19 fraction bits.
#define FIXED_POINT_TERM_ERROR 0x1p-20

typedef struct job {
  const ob_softmax *op;
  const double *inputs;
  ob_result *result;
  double rebuilding; // the error scale of a logit that is rebuilt from a byte
} job;

// What the bounds of a row's elements share. Means are weighted by probability.
typedef struct row_totals {
  double top, sum, log_sum, mean_size, mean_distance;
} row_totals;

static row_totals exponentiate(const ob_softmax *op, const double *inputs, double *out_powers) {
  row_totals totals = {-INFINITY};
  size_t end = op->depth * op->stride;
  for (size_t i = 0; i < end; i += op->stride) totals.top = fmax(totals.top, op->beta * inputs[i]);
  double tops = 0, rest = 0;
  for (size_t i = 0; i < end; i += op->stride) {
    double logit = op->beta * inputs[i];
    totals.sum += out_powers[i] = exp(logit - totals.top);
    if (out_powers[i] == 0) continue;
    *(logit == totals.top ? &tops : &rest) += out_powers[i];
    totals.mean_size += out_powers[i] * fabs(logit);
    totals.mean_distance += out_powers[i] * (totals.top - logit);
  }
  // A float64 result shows what a sum next to 1 has lost.
  totals.log_sum = op->dtype == OB_FLOAT64 ? log1p(tops - 1 + rest) : log(totals.sum);
  totals.mean_size /= totals.sum;
  totals.mean_distance /= totals.sum;
  return totals;
}

// From here on fp16 keeps no fraction of a logit, so nothing larger needs admitting. Without this
// limit, a row that a mask sets to -1e9 could hold anything.
#define LARGEST_LOGIT_SIZE 0x1p12

// A rounding of a logit moves the result by the logit's size, and exp(t) is good to 2|t| more
// units. These errors don't add up as a sum's do, so they are divided by the least that growth()
// can be.
static ob_estimate estimate(const ob_softmax *op, const row_totals *totals, double logit,
                            double power, double terms) {
  double distance = totals->top - logit;
  double least_growth = sqrt(terms) / 2;
  double sizes = fmin(fabs(logit) + totals->mean_size, LARGEST_LOGIT_SIZE) / least_growth;
  double sum_error = 6 * OB_FLOAT32_ROUNDOFF * totals->mean_distance;
  if (op->is_quantised) sum_error += (double)op->depth * FIXED_POINT_TERM_ERROR / totals->sum;
  if (op->is_logarithm) {
    double value = -distance - totals->log_sum;
    return (ob_estimate){value, 1 + sizes + 3 * fabs(value) / least_growth, sum_error};
  }
  double value = power / totals->sum;
  double slack = value > 0 ? value * (sum_error + 6 * OB_FLOAT32_ROUNDOFF * distance) : 0;
  if (op->is_quantised && op->dtype == OB_INT16)
    slack += TABLE_ERROR * (1 + value * (double)op->depth) / totals->sum +
             value * 2 * TABLE_RELATIVE_ERROR;
  return (ob_estimate){value, value * (1 + sizes), slack};
}

static void define_rows(void *context, size_t first, size_t count) {
  const job *work = context;
  const ob_softmax *op = work->op;
  ob_result *result = work->result;
  for (size_t row = first; row < first + count; row++) {
    size_t start = ob_softmax_index(op, row, 0);
    row_totals totals = exponentiate(op, work->inputs + start, result->reals + start);
    for (size_t i = start; i < start + op->depth * op->stride; i += op->stride) {
      ob_estimate element =
          estimate(op, &totals, op->beta * work->inputs[i], result->reals[i], result->terms);
      result->reals[i] = element.value;
      if (!result->slack) continue;
      // A logit moves against all the others, which hold 1 - p of the sum.
      double slope = op->is_logarithm ? 1 : element.value * (1 - element.value);
      element.error_scale += 2 * slope * work->rebuilding;
      bool is_specified = isfinite(element.value + element.error_scale + element.slack);
      result->error_scale[i] = is_specified ? element.error_scale : 0;
      result->slack[i] = is_specified ? element.slack : INFINITY;
    }
  }
}

ob_error *ob_softmax_lay_out(const ob_node *node, const ob_shape *shape, ob_softmax *op) {
  int axis = 0;
  OB_REQUIRE(shape->rank > 0, "the input is a scalar");
  OB_TRY(ob_axis_of(node, shape, -1, &axis));
  int end = ob_node_integer(node, "flattens", 0) ? shape->rank : axis + 1;
  op->depth = ob_shape_span(shape, axis, end);
  op->stride = ob_shape_span(shape, end, shape->rank);
  op->rows = op->depth ? ob_shape_count(shape) / op->depth : 0;
  return NULL;
}

static ob_error *read_logits(ob_call *call, const double **out_logits) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  double *logits = ob_read_reals(call, 0, shape);
  *out_logits = logits;
  if (!ob_call_optional(call, 1)) return NULL;
  ob_shape joint;
  OB_TRY(ob_check_elements(call, 2));
  OB_TRY(ob_broadcast_inputs(call, 2, &joint));
  OB_REQUIRE(ob_shape_equal(&joint, shape), "the bias is larger than the input");
  const double *bias = ob_read_reals(call, 1, shape);
  for (size_t i = 0, count = ob_shape_count(shape); i < count; i++) logits[i] += bias[i];
  return NULL;
}

static ob_error *compute(ob_call *call, float beta, bool is_logarithm) {
  OB_TRY(ob_check_elements(call, 1));
  const ob_operand *input = &call->inputs[0];
  const ob_tensor *output = call->outputs[0].tensor;
  const ob_shape *shape = &input->array.shape;
  OB_REQUIRE(isfinite(beta), "beta is not finite");
  OB_REQUIRE((ob_dtype_is_float(input->array.dtype) && ob_dtype_is_float(output->dtype)) ||
                 (ob_is_quantised(input->array.dtype, &input->quant) &&
                  ob_is_quantised(output->dtype, &output->quant)),
             "the input and the output are not both float or both quantised");
  ob_softmax *op = call->memo = OB_NEW(call->arena, ob_softmax, 1);
  *op = (ob_softmax){.beta = beta,
                     .is_logarithm = is_logarithm,
                     .dtype = input->array.dtype,
                     .output_dtype = output->dtype,
                     .input = ob_input_grid(call, 0),
                     .output = ob_output_grid(call),
                     .is_quantised = ob_all_per_tensor(call, 1)};
  OB_TRY(ob_softmax_lay_out(call->node, shape, op));
  OB_TRY(ob_result_real(call, 0, shape));
  call->outputs[0].terms = (double)op->depth + TERMS_BESIDE_SUM;
  if (call->wants_bounds) ob_result_slack(call, 0);
  job work = {
      op, NULL, &call->outputs[0],
      ob_fp16_error_scale(fabsf(beta) * ob_rebuilding_error(input), call->outputs[0].terms)};
  OB_TRY(read_logits(call, &work.inputs));
  ob_parallel_for(op->rows, 64 * op->depth, define_rows, &work);
  if (op->is_quantised && beta > 0 && call->input_count == 1) ob_softmax_offer(call, op);
  return NULL;
}

static ob_error *compute_softmax(ob_call *call) {
  return compute(call, (float)ob_node_real(call->node, "beta", 1), false);
}

ob_error *ob_compute_log_softmax(ob_call *call) {
  return compute(call, 1, true);
}

static ob_error *compute_hardmax(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  ob_softmax op = {0};
  OB_TRY(ob_check_elements(call, 1));
  OB_TRY(ob_softmax_lay_out(call->node, shape, &op));
  if (!ob_dtype_is_float(call->outputs[0].tensor->dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "an output that is not a float");
  const double *values = ob_read_reals(call, 0, shape);
  OB_TRY(ob_result_exact(call, 0, shape));
  for (size_t row = 0; row < op.rows; row++) {
    size_t best = ob_softmax_index(&op, row, 0);
    bool has_nan = false;
    for (size_t place = 0; place < op.depth; place++) {
      size_t i = ob_softmax_index(&op, row, place);
      has_nan |= isnan(values[i]) != 0;
      if (values[i] > values[best]) best = i;
    }
    ob_array_set_real(&call->outputs[0].array, best, 1);
    for (size_t place = 0; has_nan && place < op.depth; place++)
      ob_result_slack(call, 0)[ob_softmax_index(&op, row, place)] = INFINITY;
  }
  return NULL;
}

const ob_op ob_softmax_ops[] = {
    {"softmax", compute_softmax, 1, 1, OB_APPROXIMATION},
    {"log_softmax", ob_compute_log_softmax, 1, 1, OB_APPROXIMATION},
    {"hardmax", compute_hardmax, 1, 1, OB_SELECTION_TIE},
    {0},
};
