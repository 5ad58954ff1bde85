// Pooling. Cells in the padding take no part, though they may count toward an average's divisor.
#include "oracle/linear/pool.h"

#include <string.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/bounds.h"
#include "oracle/fixed_point.h"
#include "oracle/limits.h"
#include "oracle/linear/layout.h"

enum { OFFSET_ROUNDINGS = 4 };

// How many taps of a window that starts at `start` lie before `limit`.
static int64_t taps_before(const ob_window_axis *axis, int64_t start, int64_t limit) {
  return ob_clamp((limit - start + axis->dilation - 1) / axis->dilation, 0, axis->size);
}

ob_cells ob_pool_cells(const ob_geometry *op, size_t output_pixel) {
  ob_cells cells = {.count = 1, .divisor = 1};
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    const ob_window_axis *axis = &op->contraction.window.axes[a];
    int64_t start = (int64_t)(output_pixel % (size_t)axis->output) * axis->stride - axis->pad;
    output_pixel /= (size_t)axis->output;
    int64_t skipped = taps_before(axis, start, 0);
    cells.first[a] = (size_t)(start + skipped * axis->dilation);
    cells.counts[a] = (size_t)(taps_before(axis, start, axis->input) - skipped);
    cells.count *= cells.counts[a];
    cells.divisor *= op->counts_padding
                         ? (double)taps_before(axis, start, axis->input + axis->pad_after)
                         : (double)cells.counts[a];
  }
  return cells;
}

static size_t pixel_at(const ob_window_axis *axes, const ob_cells *cells, size_t z, size_t y,
                       size_t x) {
  size_t plane = cells->first[0] + z * (size_t)axes[0].dilation;
  size_t row = plane * (size_t)axes[1].input + cells->first[1] + y * (size_t)axes[1].dilation;
  return row * (size_t)axes[2].input + cells->first[2] + x * (size_t)axes[2].dilation;
}

size_t ob_pool_pixel(const ob_geometry *op, const ob_cells *cells, size_t index) {
  size_t row = index / cells->counts[2];
  return pixel_at(op->contraction.window.axes, cells, row / cells->counts[1],
                  row % cells->counts[1], index % cells->counts[2]);
}

// Both sides have their channels last.
typedef struct pool_job {
  const ob_geometry *op;
  const double *input;
  double *output;
} pool_job;

static inline void add_cell(const ob_geometry *op, const double *restrict cell, size_t count,
                            double *restrict totals) {
  if (op->pooling == OB_POOL_MAXIMUM)
    for (size_t c = 0; c < count; c++)
      totals[c] = cell[c] > totals[c] || isnan(cell[c]) ? cell[c] : totals[c];
  else if (op->pooling == OB_POOL_MEAN)
    for (size_t c = 0; c < count; c++) totals[c] += cell[c];
  else if (op->power == 2)
    for (size_t c = 0; c < count; c++) totals[c] += cell[c] * cell[c];
  else
    for (size_t c = 0; c < count; c++) totals[c] += pow(fabs(cell[c]), op->power);
}

static double finish(const ob_geometry *op, double total, double divisor) {
  switch (op->pooling) {
    case OB_POOL_MEAN: return total / divisor;
    case OB_POOL_ROOT_MEAN_SQUARE: return sqrt(total / divisor);
    case OB_POOL_NORM: return pow(total, 1 / op->power);
    default: return total;
  }
}

static OB_VECTORISED void pool_pixels(void *context, size_t first, size_t count) {
  const pool_job *job = context;
  const ob_geometry *op = job->op;
  const ob_window *window = &op->contraction.window;
  size_t channels = op->contraction.groups, pixels = ob_window_output_count(window);
  for (size_t pixel = first; pixel < first + count; pixel++) {
    ob_cells cells = ob_pool_cells(op, pixel % pixels);
    const double *image = job->input + pixel / pixels * ob_window_input_count(window) * channels;
    double *totals = job->output + pixel * channels;
    for (size_t c = 0; c < channels; c++)
      totals[c] = op->pooling == OB_POOL_MAXIMUM ? -INFINITY : 0;
    for (size_t z = 0; z < cells.counts[0]; z++)
      for (size_t y = 0; y < cells.counts[1]; y++)
        for (size_t x = 0; x < cells.counts[2]; x++)
          add_cell(op, image + pixel_at(window->axes, &cells, z, y, x) * channels, channels,
                   totals);
    for (size_t c = 0; c < channels; c++) totals[c] = finish(op, totals[c], cells.divisor);
  }
}

static double *slide(ob_arena *arena, const ob_pool *pool, const double *input) {
  const ob_geometry *op = &pool->geometry;
  size_t count = ob_shape_count(&op->output_shape), channels = op->contraction.groups;
  double *output = OB_NEW(arena, double, count);
  if (!count) return output;
  ob_arena scratch = {0};
  pool_job job = {op, ob_input_channels_last(&scratch, &op->contraction, input, sizeof *input),
                  OB_NEW(&scratch, double, count)};
  ob_parallel_for(count / channels, (size_t)pool->cells * channels, pool_pixels, &job);
  ob_sums_in_layout(&op->contraction, job.output, output);
  ob_arena_clear(&scratch);
  return output;
}

// ONNX's text leaves these open, and its runtimes and its own tests disagree.
static ob_error *check_is_defined(const ob_node *node, const ob_geometry *op) {
  bool is_same = strncmp(ob_node_text(node, "padding", ""), "same", 4) == 0;
  for (int a = 0; op->takes_any_quantization && a < OB_WINDOW_AXES; a++) {
    const ob_window_axis *axis = &op->contraction.window.axes[a];
    if (is_same && ob_window_excess(axis) < -1)
      return ob_fail(OB_ERROR_UNSUPPORTED, "a pool whose padding would be negative");
    if (op->counts_padding && axis->dilation > 1 && ob_window_excess(axis) > 0)
      return ob_fail(OB_ERROR_UNSUPPORTED,
                     "a dilated average that counts its padding and overhangs it");
  }
  return NULL;
}

static ob_error *decode(const ob_call *call, ob_pool *pool) {
  ob_geometry *op = &pool->geometry;
  OB_TRY(ob_geometry_of_call(call, op));
  const ob_tensor *output = call->outputs[0].tensor;
  ob_dtype dtype = op->input->array.dtype;
  bool converts = op->takes_any_quantization && (op->input->quant.count || output->quant.count) &&
                  ob_dtype_is_numeric(output->dtype);
  OB_REQUIRE(dtype == output->dtype || converts,
             "the input is of type %s, but the output is of type %s", ob_dtypes[dtype].name,
             ob_dtypes[output->dtype].name);
  if (!ob_dtype_is_float(dtype) && (!ob_dtype_is_integer(dtype) || ob_dtypes[dtype].size > 2))
    return ob_fail(OB_ERROR_UNSUPPORTED, "pooling %s values", ob_dtypes[dtype].name);
  if (op->input->quant.count > 1 || output->quant.count > 1)
    return ob_fail(OB_ERROR_UNSUPPORTED, "pooling with several scales");
  OB_REQUIRE(ob_scale(&output->quant) > 0, "the output's scale is zero");
  OB_REQUIRE(op->power > 0, "its power is not above zero");
  if (op->activation.is_tanh) return ob_fail(OB_ERROR_UNSUPPORTED, "a fused tanh");
  OB_TRY(check_is_defined(call->node, op));
  pool->cells = 1;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    const ob_window_axis *axis = &op->contraction.window.axes[a];
    pool->cells *= (double)ob_clamp(axis->size, 0, axis->input);
  }
  return ob_limit_work(pool->cells * (double)ob_shape_count(&op->output_shape));
}

// Neither a maximum nor a mean of no cells has a value.
static void leave_empty_windows_open(ob_call *call, const ob_geometry *op) {
  size_t count = ob_shape_count(&op->output_shape);
  size_t pixels = ob_window_output_count(&op->contraction.window);
  for (size_t pixel = 0; count && pixel < pixels; pixel++) {
    ob_cells cells = ob_pool_cells(op, pixel);
    if (cells.count || (op->pooling != OB_POOL_MAXIMUM && cells.divisor > 0)) continue;
    size_t channels = op->contraction.groups, run = ob_contraction_channel_run(&op->contraction);
    size_t first = op->contraction.window.channels_first ? pixel : pixel * channels;
    for (size_t batch = 0; batch < count; batch += pixels * channels)
      for (size_t c = 0; c < channels; c++)
        ob_result_slack(call, 0)[batch + first + c * run] = INFINITY;
  }
}

// `values` are the centred input, and are used up.
static ob_error *define(ob_call *call, const ob_pool *pool, double *values) {
  const ob_geometry *op = &pool->geometry;
  OB_TRY(ob_result_real(call, 0, &op->output_shape));
  ob_result *result = &call->outputs[0];
  const ob_operand *input = op->input;
  double scale = ob_scale(&input->quant);
  size_t count = ob_shape_count(&op->output_shape);
  for (size_t i = 0; i < count; i++)
    result->reals[i] = ob_activation_apply(&op->activation, pool->centred[i] * scale);
  if (op->pooling == OB_POOL_MAXIMUM || !call->wants_bounds) return NULL;

  // TFLite's 16-bit mean is a sum of integers; others may be added up in float.
  bool sums_integers = input->array.dtype == OB_INT16 && !op->takes_any_quantization;
  result->terms = 3 + (sums_integers ? 0 : pool->cells);
  const double *magnitudes = pool->centred;
  if (op->pooling == OB_POOL_MEAN) {
    for (size_t i = ob_array_count(&input->array); i-- > 0;) values[i] = fabs(values[i]);
    magnitudes = slide(call->arena, pool, values);
  }
  // Float32 may flush a term, or a power, below 2^-126: one rounding of this much.
  double underflow = op->pooling == OB_POOL_MEAN ? 0x1p-102 : exp2(24 - 126 / op->power);
  // A backend may pool the stored values, and only then take off the zero point, in float.
  double offset =
      op->takes_any_quantization ? fabs((double)ob_zero_point(&input->quant)) * scale : 0;
  double least = underflow + OFFSET_ROUNDINGS * offset / result->terms +
                 ob_fp16_error_scale(ob_rebuilding_error(input), result->terms);
  for (size_t i = 0; i < count; i++) {
    double size = magnitudes[i] * scale;
    // A root taken as a power has a rounded exponent, or goes through a logarithm.
    if (op->pooling == OB_POOL_NORM && size > 0) size *= 1 + 3 * fabs(log(size)) / result->terms;
    result->error_scale[i] = size + least;
  }
  return NULL;
}

static ob_error *compute_pool(ob_call *call) {
  ob_pool *pool = call->memo = OB_NEW(call->arena, ob_pool, 1);
  OB_TRY(decode(call, pool));
  const ob_operand *input = &call->inputs[0];
  double *values = ob_real_values(call->arena, &input->array, &(ob_quant){0});
  double zero_point = (double)ob_zero_point(&input->quant);
  for (size_t i = ob_array_count(&input->array); i-- > 0;) values[i] -= zero_point;
  pool->centred = slide(call->arena, pool, values);
  OB_TRY(ob_pool_offer_rules(call) ? ob_pool_store_maximum(call) : define(call, pool, values));
  leave_empty_windows_open(call, &pool->geometry);
  bool has_indices = pool->geometry.pooling == OB_POOL_MAXIMUM && call->output_count > 1;
  return has_indices ? ob_pool_indices(call, pool) : NULL;
}

const ob_op ob_pool_ops[] = {
    {"average_pool_2d", compute_pool, 1, 1, OB_ACCUMULATION_ORDER},
    {"max_pool_2d", compute_pool, 1, 1, OB_ACCUMULATION_ORDER, .accepts = ob_max_pool_accepts},
    {"norm_pool", compute_pool, 1, 1, OB_ACCUMULATION_ORDER},
    {"l2_pool_2d", compute_pool, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
