#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/linear/bias.h"
#include "oracle/linear/curves.h"
#include "oracle/linear/quick.h"
#include "oracle/linear/taps.h"
#include "oracle/linear/weighted.h"
#include "oracle/op.h"

enum { MOST_SLAB_COLUMNS = 128, SLAB_WEIGHTS = 1 << 18 };

// Some output channels of one group, for a run of batches with the same weights. A depthwise op is
// one slab.
typedef struct slab {
  const ob_geometry *op;
  ob_taps taps;
  size_t depth; // filled up to a multiple of 4
  const double *biases;
  ob_result *result; // without `reals`, only its array is set
  bool wants_bounds;

  size_t first_row, rows, tile_rows;
  size_t group, first_channel, columns;
  const float *source;
  double *weights, *weight_sizes;
} slab;

typedef struct tile {
  size_t first_row, rows;
  const void **pixels;
  float *gathered;
  double *values;
  double *sums, *magnitudes;
} tile;

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

static OB_VECTORISED bool are_finite(const float *values, size_t count) {
  uint32_t wild = 0;
  for (size_t i = 0; i < count; i++) wild |= !(fabsf(values[i]) < INFINITY);
  return !wild;
}

// Which of several NaN a sum ends with would depend on the instructions.
static bool holds_finite_floats(const ob_operand *operand) {
  return operand->array.dtype == OB_FLOAT32 &&
         are_finite(operand->array.data, ob_array_count(&operand->array));
}

bool ob_quick_floats_suit(const ob_call *call, const ob_geometry *op) {
  return ob_taps_suit(&op->contraction) && op->alpha == 1 && !op->residual &&
         !op->bias_varies_by_row && !op->activation.is_tanh && !ob_has_curve(call->node) &&
         holds_finite_floats(op->input) && holds_finite_floats(op->weights);
}

static OB_VECTORISED void take_sizes(const double *values, size_t count, double *out_sizes) {
  for (size_t i = 0; i < count; i++) out_sizes[i] = fabs(values[i]);
}

static void pack_panels(void *context, size_t first, size_t count) {
  const slab *job = context;
  const ob_contraction *shape = &job->taps.shape;
  size_t size = job->depth * OB_REAL_PANEL, terms = job->taps.count * shape->group_inputs;
  for (size_t panel = first; panel < first + count; panel++) {
    size_t columns = smaller(job->columns - panel * OB_REAL_PANEL, OB_REAL_PANEL);
    double *packed = job->weights + panel * size, *to = packed;
    size_t filled = columns < OB_REAL_PANEL ? 0 : terms * OB_REAL_PANEL;
    memset(packed + filled, 0, (size - filled) * sizeof *packed);
    const float *filters =
        job->source + ob_contraction_filter(shape, job->first_channel + panel * OB_REAL_PANEL);
    for (size_t t = 0; t < job->taps.count; t++)
      for (size_t i = 0; i < shape->group_inputs; i++, to += OB_REAL_PANEL) {
        const float *from =
            filters + t * shape->weight_strides.tap + i * shape->weight_strides.input;
        for (size_t c = 0; c < columns; c++) to[c] = from[c * shape->weight_strides.output];
      }
    if (job->wants_bounds) take_sizes(packed, size, job->weight_sizes + panel * size);
  }
}

static void pack_depthwise(const slab *job) {
  const ob_contraction *shape = &job->taps.shape;
  size_t stride = ob_contraction_filter(shape, 1);
  for (size_t t = 0; t < job->taps.count; t++)
    for (size_t c = 0; c < job->columns; c++)
      job->weights[t * job->columns + c] = job->source[c * stride + t * shape->weight_strides.tap];
}

static OB_VECTORISED void widen_rows(const float *restrict from, size_t rows, size_t terms,
                                     size_t depth, double *restrict out_values) {
  if (terms == depth) {
    for (size_t i = 0; i < rows * terms; i++) out_values[i] = from[i];
    return;
  }
  for (size_t r = 0; r < rows; r++, from += terms, out_values += depth) {
    for (size_t i = depth - 4; i < depth; i++) out_values[i] = 0;
    for (size_t i = 0; i < terms; i++) out_values[i] = from[i];
  }
}

static void sum_tile(const slab *job, const tile *at) {
  const ob_simd *simd = ob_simd_chosen();
  const ob_taps *taps = &job->taps;
  ob_taps_locate(taps, at->first_row, at->rows, at->pixels);
  if (ob_is_depthwise(&taps->shape)) {
    simd->accumulate_floats(
        &(ob_channel_sums){at->pixels, at->rows, taps->count, job->columns, job->weights, at->sums},
        job->wants_bounds ? at->magnitudes : NULL);
    return;
  }
  widen_rows(ob_taps_gather(taps, at->pixels, at->rows, job->group, at->gathered), at->rows,
             taps->count * taps->shape.group_inputs, job->depth, at->values);
  simd->multiply_reals(&(ob_product){at->values, job->weights, at->rows, job->depth, job->columns,
                                     at->sums, job->columns});
  if (!job->wants_bounds) return;
  take_sizes(at->values, at->rows * job->depth, at->values);
  simd->multiply_reals(&(ob_product){at->values, job->weight_sizes, at->rows, job->depth,
                                     job->columns, at->magnitudes, job->columns});
}

// Results that are neighbours in the output. Their sums and their biases each have a stride.
typedef struct run {
  size_t index, count;
  size_t sum, sum_stride;
  size_t channel, channel_stride;
} run;

static inline double clamped(double sum, double low, double high) {
  sum = sum < low ? low : sum;
  return sum > high ? high : sum;
}

static inline __attribute__((always_inline)) void finish(const slab *job, const tile *at,
                                                         run part) {
  const double low = job->op->activation.low, high = job->op->activation.high;
  const double *restrict sums = at->sums + part.sum, *restrict biases = job->biases + part.channel;
  if (!job->result->reals) {
    float *restrict values = (float *)job->result->array.data + part.index;
    for (size_t i = 0; i < part.count; i++)
      values[i] =
          (float)clamped(sums[i * part.sum_stride] + biases[i * part.channel_stride], low, high);
    return;
  }
  double *restrict reals = job->result->reals + part.index;
  for (size_t i = 0; i < part.count; i++)
    reals[i] = clamped(sums[i * part.sum_stride] + biases[i * part.channel_stride], low, high);
  if (!job->wants_bounds) return;
  const double *restrict magnitudes = at->magnitudes + part.sum;
  double *restrict error_scale = job->result->error_scale + part.index;
  for (size_t i = 0; i < part.count; i++)
    error_scale[i] = magnitudes[i * part.sum_stride] +
                     (fabs(biases[i * part.channel_stride]) + OB_UNDERFLOW_SCALE);
}

static OB_VECTORISED void finish_tile(const slab *job, const tile *at) {
  size_t channels = ob_contraction_channels(&job->taps.shape), pixels = job->taps.pixels;
  if (!job->op->contraction.window.channels_first) {
    for (size_t r = 0; r < at->rows; r++)
      finish(job, at,
             (run){(at->first_row + r) * channels + job->first_channel, job->columns,
                   r * job->columns, 1, job->first_channel, 1});
    return;
  }
  for (size_t r = 0, count; r < at->rows; r += count) {
    size_t batch = (at->first_row + r) / pixels, pixel = (at->first_row + r) % pixels;
    count = smaller(at->rows - r, pixels - pixel);
    for (size_t c = 0, channel = job->first_channel; c < job->columns; c++, channel++)
      finish(job, at,
             (run){(batch * channels + channel) * pixels + pixel, count, r * job->columns + c,
                   job->columns, channel, 0});
  }
}

static void run_tiles(void *context, size_t first, size_t count) {
  const slab *job = context;
  size_t rows = smaller(job->tile_rows, job->rows);
  ob_arena scratch = {0};
  tile at = {.pixels = OB_NEW_RAW(&scratch, const void *, rows * job->taps.count),
             .gathered = OB_NEW_RAW(&scratch, float, rows * job->depth),
             .values = OB_NEW_LINES(&scratch, double, rows * job->depth),
             .sums = OB_NEW_LINES(&scratch, double, rows * job->columns),
             .magnitudes = OB_NEW_LINES(&scratch, double, rows * job->columns)};
  for (size_t t = first; t < first + count; t++) {
    at.first_row = job->first_row + t * job->tile_rows;
    at.rows = smaller(job->rows - t * job->tile_rows, job->tile_rows);
    sum_tile(job, &at);
    finish_tile(job, &at);
  }
  ob_arena_clear(&scratch);
}

static void run_slab(slab *job) {
  if (ob_is_depthwise(&job->taps.shape))
    pack_depthwise(job);
  else
    ob_parallel_for((job->columns + OB_REAL_PANEL - 1) / OB_REAL_PANEL, job->depth * OB_REAL_PANEL,
                    pack_panels, job);
  job->tile_rows = ob_taps_tile_rows(&job->taps, (job->depth + 2 * job->columns) * sizeof(double));
  ob_parallel_for((job->rows + job->tile_rows - 1) / job->tile_rows,
                  job->tile_rows * job->columns * (job->depth + 16) / 32, run_tiles, job);
}

static void run_batches(slab *job, size_t slab_columns) {
  const ob_contraction *shape = &job->taps.shape;
  size_t outputs = ob_is_depthwise(shape) ? shape->groups : shape->group_outputs;
  for (job->group = 0; job->group * outputs < ob_contraction_channels(shape); job->group++)
    for (size_t first = 0; first < outputs; first += slab_columns) {
      job->first_channel = job->group * outputs + first;
      job->columns = smaller(outputs - first, slab_columns);
      run_slab(job);
    }
}

static size_t slab_columns(const ob_contraction *shape, size_t depth) {
  if (ob_is_depthwise(shape)) return shape->groups;
  size_t most = smaller(smaller(SLAB_WEIGHTS / depth, MOST_SLAB_COLUMNS), shape->group_outputs);
  return (most + 2 * OB_REAL_PANEL - 1) / (2 * OB_REAL_PANEL) * 2 * OB_REAL_PANEL;
}

ob_error *ob_quick_floats(ob_call *call, const ob_geometry *op) {
  ob_result *result = &call->outputs[0];
  // Their one rule, which no profile uses, starts from the real values.
  bool is_array_enough =
      call->only && (!call->only->rule || call->only->rule == &ob_rule_definition);
  if (is_array_enough && result->tensor->dtype == OB_FLOAT32) {
    OB_TRY(ob_result_exact_raw(call, 0, &op->output_shape));
  } else {
    OB_TRY(ob_result_real_raw(call, 0, &op->output_shape));
    result->terms = ob_weighted_terms(op);
  }
  const ob_contraction *shape = &op->contraction;
  ob_arena scratch = {0};
  slab job = {op,
              ob_taps_of(&scratch, shape, &op->input->array, 0),
              (ob_contraction_depth(shape) + 3) / 4 * 4,
              ob_bias_of(&scratch, op).reals,
              result,
              call->wants_bounds && result->reals};
  size_t columns = slab_columns(shape, job.depth);
  job.weights = OB_NEW_LINES(&scratch, double, columns *job.depth);
  job.weight_sizes = OB_NEW_LINES(&scratch, double, columns *job.depth);
  for (size_t batch = 0, end; batch < shape->batches; batch = end) {
    size_t first_weight = ob_contraction_source(shape, batch).weights;
    for (end = batch + 1; end < shape->batches; end++)
      if (ob_contraction_source(shape, end).weights != first_weight) break;
    job.first_row = batch * job.taps.pixels;
    job.rows = (end - batch) * job.taps.pixels;
    job.source = (const float *)op->weights->array.data + first_weight;
    run_batches(&job, columns);
  }
  ob_arena_clear(&scratch);
  return NULL;
}
