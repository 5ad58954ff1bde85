// Pooling. Cells in the padding take no part, and do not count toward an average's divisor.
#include "base/parallel.h"
#include "oracle/bounds.h"
#include "oracle/fixed_point.h"
#include "oracle/linear/ops.h"
#include "oracle/linear/window.h"
#include "oracle/requant.h"

typedef enum statistic { MEAN, MAXIMUM, ROOT_MEAN_SQUARE } statistic;

typedef struct pool {
  statistic statistic;
  ob_window window;
  size_t channels;
  double cells; // the most in any window
  ob_shape shape;
  ob_activation activation;
  const double *centred; // the statistic of stored values less the zero point
} pool;

typedef struct pool_job {
  const pool *pool;
  const double *input;
  double *output;
} pool_job;

static void add_cell(statistic how, const double *restrict cell, size_t count,
                     double *restrict totals) {
  if (how == MAXIMUM)
    for (size_t c = 0; c < count; c++)
      totals[c] = cell[c] > totals[c] || isnan(cell[c]) ? cell[c] : totals[c];
  else if (how == MEAN)
    for (size_t c = 0; c < count; c++) totals[c] += cell[c];
  else
    for (size_t c = 0; c < count; c++) totals[c] += cell[c] * cell[c];
}

static void cells_inside(const ob_window_axis *axis, size_t output, size_t *out_first,
                         size_t *out_end) {
  int64_t start = (int64_t)output * axis->stride - axis->pad;
  *out_first = (size_t)ob_clamp(start, 0, axis->input);
  *out_end = (size_t)ob_clamp(start + axis->size, 0, axis->input);
}

static void pool_pixels(void *context, size_t first, size_t count) {
  const pool_job *job = context;
  const ob_window_axis *rows = &job->pool->window.axes[1], *columns = &job->pool->window.axes[2];
  size_t channels = job->pool->channels, width = (size_t)columns->input;
  statistic how = job->pool->statistic;
  for (size_t pixel = first; pixel < first + count; pixel++) {
    size_t row = pixel / (size_t)columns->output, top, bottom, left, right;
    cells_inside(rows, row % (size_t)rows->output, &top, &bottom);
    cells_inside(columns, pixel % (size_t)columns->output, &left, &right);
    size_t first_row = row / (size_t)rows->output * (size_t)rows->input;
    double *totals = job->output + pixel * channels;
    for (size_t c = 0; c < channels; c++) totals[c] = how == MAXIMUM ? -INFINITY : 0;
    for (size_t y = first_row + top; y < first_row + bottom; y++)
      for (size_t x = left; x < right; x++)
        add_cell(how, job->input + (y * width + x) * channels, channels, totals);
    double cells = (double)((bottom - top) * (right - left));
    for (size_t c = 0; how != MAXIMUM && c < channels; c++)
      totals[c] = how == MEAN ? totals[c] / cells : sqrt(totals[c] / cells);
  }
}

static double *slide(ob_arena *arena, const pool *op, const double *input) {
  size_t count = ob_shape_count(&op->shape);
  pool_job job = {op, input, OB_NEW(arena, double, count)};
  if (count)
    ob_parallel_for(count / op->channels, (size_t)op->cells * op->channels, pool_pixels, &job);
  return job.output;
}

// An exact quotient is never rounded onto a tie, so these see the true ties.
typedef enum pool_rounding {
  STORED_AWAY,  // away(mean of q)
  CENTRED_AWAY, // away(mean of (q - z)) + z
  CENTRED_EVEN, // even(mean of (q - z)) + z
  TIES_UP,      // floor(mean of q + 1/2)
} pool_rounding;

static double round_mean(pool_rounding how, double centred, double zero_point) {
  switch (how) {
    case STORED_AWAY: return round(centred + zero_point);
    case CENTRED_AWAY: return round(centred) + zero_point;
    case CENTRED_EVEN: return rint(centred) + zero_point;
    default: return floor(centred + 0.5) + zero_point;
  }
}

static ob_error *store_rounded(ob_call *call, const pool *op, pool_rounding how) {
  OB_TRY(ob_result_exact(call, 0, &op->shape));
  ob_result *result = &call->outputs[0];
  int64_t low, high;
  ob_activation_range(&op->activation, result->tensor, how == CENTRED_EVEN, &low, &high);
  double zero_point = (double)ob_zero_point(&result->tensor->quant);
  for (size_t i = 0, count = ob_shape_count(&op->shape); i < count; i++) {
    double stored = op->statistic == MAXIMUM ? op->centred[i] + zero_point
                                             : round_mean(how, op->centred[i], zero_point);
    ob_array_set_integer(&result->array, i, ob_clamp(ob_whole(stored), low, high));
  }
  return NULL;
}

static ob_error *apply_rounding(ob_call *call, const ob_rule *rule) {
  return store_rounded(call, call->memo, (pool_rounding)rule->variant);
}

static const ob_rule mean_rules[] = {
    {"average-stored-away", "averages the stored values and rounds ties away from zero",
     OB_REQUANT_ROUNDING, apply_rounding, STORED_AWAY},
    {"average-away", "averages the real values and rounds ties away from zero", OB_REQUANT_ROUNDING,
     apply_rounding, CENTRED_AWAY},
    {"average-even", "averages the real values and rounds ties to even", OB_REQUANT_ROUNDING,
     apply_rounding, CENTRED_EVEN},
    {"average-up", "averages and rounds ties up", OB_REQUANT_ROUNDING, apply_rounding, TIES_UP},
};

static const ob_rule clamp_away = {"pool-clamp-away",
                                   "rounds the activation's clamp away from zero",
                                   OB_REQUANT_ROUNDING, apply_rounding, STORED_AWAY};
static const ob_rule clamp_even = {"pool-clamp-even", "rounds the activation's clamp to even",
                                   OB_REQUANT_ROUNDING, apply_rounding, CENTRED_EVEN};

// Converters' scales can differ in their last digits, which moves no value by a quarter step.
static bool keeps_quantisation(const ob_operand *input, const ob_tensor *output) {
  const ob_dtype_info *type = &ob_dtypes[output->dtype];
  double from = ob_scale(&input->quant), to = ob_scale(&output->quant);
  return ob_dtype_is_integer(output->dtype) &&
         ob_zero_point(&input->quant) == ob_zero_point(&output->quant) &&
         fabs(from - to) * (double)(type->max - type->min) < to / 4;
}

static bool xnnpack_takes(const pool *op, ob_dtype dtype) {
  const ob_window_axis *axes = op->window.axes;
  return ob_dtypes[dtype].size == 1 && axes[1].stride <= axes[1].size &&
         axes[2].stride <= axes[2].size;
}

static ob_error *decode(const ob_call *call, pool *op) {
  const ob_operand *input = &call->inputs[0];
  const ob_tensor *output = call->outputs[0].tensor;
  const ob_shape *shape = &input->array.shape;
  ob_dtype dtype = input->array.dtype;
  OB_REQUIRE(shape->rank == 4, "the input has rank %d, but needs 4", shape->rank);
  OB_REQUIRE(dtype == output->dtype, "the input is of type %s, but the output is of type %s",
             ob_dtypes[dtype].name, ob_dtypes[output->dtype].name);
  if (!ob_dtype_is_float(dtype) && (!ob_dtype_is_integer(dtype) || ob_dtypes[dtype].size > 2))
    return ob_fail(OB_ERROR_UNSUPPORTED, "pooling %s values", ob_dtypes[dtype].name);
  if (input->quant.count > 1 || output->quant.count > 1)
    return ob_fail(OB_ERROR_UNSUPPORTED, "pooling with several scales");
  OB_REQUIRE(ob_scale(&output->quant) > 0, "the output's scale is zero");
  OB_TRY(ob_activation_of(call->node, &op->activation));
  if (op->activation.is_tanh) return ob_fail(OB_ERROR_UNSUPPORTED, "a fused tanh");

  int64_t sizes[] = {ob_node_integer_at(call->node, "window", 0, 0),
                     ob_node_integer_at(call->node, "window", 1, 0)};
  OB_TRY(ob_window_decode(call->node, shape, sizes, &op->window));
  op->channels = (size_t)shape->dims[3];
  op->cells =
      (double)(ob_clamp(sizes[0], 0, shape->dims[1]) * ob_clamp(sizes[1], 0, shape->dims[2]));
  op->shape = ob_window_output_shape(&op->window, shape, shape->dims[3]);
  return ob_check_term_count(op->cells * (double)ob_shape_count(&op->shape));
}

// `values` are the centred input, and are used up.
static ob_error *define(ob_call *call, const pool *op, double *values) {
  OB_TRY(ob_result_real(call, 0, &op->shape));
  ob_result *result = &call->outputs[0];
  const ob_operand *input = &call->inputs[0];
  double scale = ob_scale(&input->quant);
  size_t count = ob_shape_count(&op->shape);
  for (size_t i = 0; i < count; i++)
    result->reals[i] = ob_activation_apply(&op->activation, op->centred[i] * scale);
  if (op->statistic == MAXIMUM || !call->wants_bounds) return NULL;

  // A 16-bit mean is a sum of integers; others may be added up in float.
  result->terms = 3 + (input->array.dtype == OB_INT16 ? 0 : op->cells);
  const double *magnitudes = op->centred;
  if (op->statistic == MEAN) {
    for (size_t i = ob_array_count(&input->array); i-- > 0;) values[i] = fabs(values[i]);
    magnitudes = slide(call->arena, op, values);
  }
  // Float32 may flush a term, or a square, below 2^-126: one rounding of this much.
  double underflow = op->statistic == MEAN ? 0x1p-102 : 0x1p-39;
  double least = underflow + ob_fp16_error_scale(ob_rebuilding_error(input), result->terms);
  for (size_t i = 0; i < count; i++) result->error_scale[i] = magnitudes[i] * scale + least;
  return NULL;
}

static ob_error *compute(ob_call *call, statistic how) {
  pool *op = call->memo = OB_NEW(call->arena, pool, 1);
  op->statistic = how;
  OB_TRY(decode(call, op));
  const ob_operand *input = &call->inputs[0];
  const ob_tensor *output = call->outputs[0].tensor;
  double *values = ob_dequantize(call->arena, &input->array, &(ob_quant){0});
  double zero_point = (double)ob_zero_point(&input->quant);
  for (size_t i = ob_array_count(&input->array); i-- > 0;) values[i] -= zero_point;
  op->centred = slide(call->arena, op, values);

  const unsigned everyone = OB_REF | OB_CPU | OB_TFLM;
  bool has_rules = keeps_quantisation(input, output);
  if (has_rules && how == MAXIMUM) {
    if (!ob_clamp_roundings_differ(&op->activation, output))
      return store_rounded(call, op, STORED_AWAY);
    ob_call_offer(call, &clamp_away, everyone);
    ob_call_offer(call, &clamp_even, xnnpack_takes(op, output->dtype) ? OB_XNN : 0);
  }
  for (size_t i = 0; has_rules && how == MEAN && i < OB_COUNT(mean_rules); i++)
    ob_call_offer(call, &mean_rules[i], i == STORED_AWAY ? everyone : 0);
  return define(call, op, values);
}

ob_error *ob_average_pool_2d(ob_call *call) {
  return compute(call, MEAN);
}

ob_error *ob_max_pool_2d(ob_call *call) {
  return compute(call, MAXIMUM);
}

ob_error *ob_l2_pool_2d(ob_call *call) {
  return compute(call, ROOT_MEAN_SQUARE);
}
