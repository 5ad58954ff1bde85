#include "oracle/linear/contraction.h"

#include <stdlib.h>
#include <string.h>

#include "base/parallel.h"
#include "oracle/linear/layout.h"

enum {
  BLOCK_ROWS = 32,     // gathered together, so that a tile of weights is used while it is cached
  BLOCK_COLUMNS = 256, // so that a single row is still spread over threads
};

// The outputs of one axis that use the same taps. An ordinary window has one phase, and a
// transposed one has one per step of its stride, so that no time goes into the gaps.
typedef struct phase_axis {
  int64_t first, step, count; // of outputs
  int64_t input_step;
} phase_axis;

typedef struct tap {
  size_t index;                    // in the weights
  int64_t offsets[OB_WINDOW_AXES]; // the input that the phase's first output reads
} tap;

typedef struct phase {
  const ob_contraction *shape;
  const ob_inner_kernels *kernels;
  phase_axis axes[OB_WINDOW_AXES];
  size_t pixels;
  tap *taps;
  size_t tap_count;
  size_t depth, columns; // of one group's packed weights
  char *packed;
  // These belong to a run of batches with the same weights.
  size_t first_batch, rows;
  const char *input, *weights;
  char *sums;
} phase;

typedef struct position {
  size_t input;                    // the batch's first element
  size_t output;                   // the pixel's first sum
  int64_t origins[OB_WINDOW_AXES]; // what taps' offsets are added to
} position;

static size_t round_up(size_t count, size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

static position locate(const phase *job, size_t row) {
  const ob_window *window = &job->shape->window;
  position at;
  size_t span = 1, pixel = 0;
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    const phase_axis *axis = &job->axes[a];
    int64_t index = (int64_t)(row % (size_t)axis->count);
    row /= (size_t)axis->count;
    at.origins[a] = index * axis->input_step;
    pixel += span * (size_t)(axis->first + index * axis->step);
    span *= (size_t)window->axes[a].output;
  }
  size_t batch = job->first_batch + row;
  at.input = ob_contraction_source(job->shape, batch).input;
  at.output = (batch * span + pixel) * ob_contraction_channels(job->shape);
  return at;
}

// NULL in the padding.
static const char *read_tap(const phase *job, const position *at, const tap *which) {
  size_t pixel = 0;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    size_t index = (size_t)(at->origins[a] + which->offsets[a]);
    size_t length = (size_t)job->shape->window.axes[a].input;
    if (index >= length) return NULL;
    pixel = pixel * length + index;
  }
  size_t element = at->input + pixel * job->shape->input_strides.pixel;
  return job->input + element * job->kernels->operand_size;
}

static void gather(char *to, const char *from, size_t count, size_t stride, size_t size) {
  if (stride == 1)
    memcpy(to, from, count * size);
  else if (size == sizeof(double))
    for (size_t i = 0; i < count; i++) ((double *)to)[i] = ((const double *)from)[i * stride];
  else
    for (size_t i = 0; i < count; i++) ((int16_t *)to)[i] = ((const int16_t *)from)[i * stride];
}

static void pack_weights(void *context, size_t first, size_t count) {
  const phase *job = context;
  const ob_contraction *shape = job->shape;
  size_t size = job->kernels->operand_size;
  for (size_t channel = first; channel < first + count; channel++) {
    size_t column = channel / shape->group_outputs * job->columns + channel % shape->group_outputs;
    for (size_t t = 0; t < job->tap_count; t++) {
      size_t from =
          ob_contraction_filter(shape, channel) + job->taps[t].index * shape->weight_strides.tap;
      gather(job->packed + (column * job->depth + t * shape->group_inputs) * size,
             job->weights + from * size, shape->group_inputs, shape->weight_strides.input, size);
    }
  }
}

static void pack_row(const phase *job, const position *at, size_t group, char *out_row) {
  const ob_contraction *shape = job->shape;
  size_t size = job->kernels->operand_size, count = shape->group_inputs;
  size_t stride = shape->input_strides.channel;
  for (size_t t = 0; t < job->tap_count; t++, out_row += count * size) {
    const char *pixel = read_tap(job, at, &job->taps[t]);
    if (pixel)
      gather(out_row, pixel + group * count * stride * size, count, stride, size);
    else
      memset(out_row, 0, count * size);
  }
}

static void multiply_block(const phase *job, const char *rows, const position *at, size_t row_count,
                           size_t group, size_t first_column) {
  size_t outputs = job->shape->group_outputs;
  size_t end = smaller(first_column + BLOCK_COLUMNS, outputs);
  union {
    int64_t integer;
    double real;
  } tile[BLOCK_ROWS][OB_TILE_COLUMNS];
  for (size_t column = first_column; column < end; column += OB_TILE_COLUMNS) {
    size_t packed = (group * job->columns + column) * job->depth * job->kernels->operand_size;
    job->kernels->multiply(rows, round_up(row_count, OB_TILE_ROWS), job->packed + packed,
                           job->depth, tile);
    char *sums = job->sums + (group * outputs + column) * OB_SUM_SIZE;
    for (size_t r = 0; r < row_count; r++)
      if (end - column >= OB_TILE_COLUMNS)
        memcpy(sums + at[r].output * OB_SUM_SIZE, tile[r], sizeof tile[r]);
      else
        memcpy(sums + at[r].output * OB_SUM_SIZE, tile[r], (end - column) * OB_SUM_SIZE);
  }
}

static size_t column_blocks(const phase *job) {
  return round_up(job->columns, BLOCK_COLUMNS) / BLOCK_COLUMNS;
}

static void multiply_blocks(void *context, size_t first, size_t count) {
  const phase *job = context;
  size_t row_size = job->depth * job->kernels->operand_size;
  char *rows = ob_alloc(round_up(smaller(job->rows, BLOCK_ROWS), OB_TILE_ROWS), row_size);
  position at[BLOCK_ROWS];
  for (size_t block = first; block < first + count; block++) {
    size_t first_row = block / column_blocks(job) * BLOCK_ROWS;
    size_t row_count = smaller(job->rows - first_row, BLOCK_ROWS);
    for (size_t r = 0; r < row_count; r++) at[r] = locate(job, first_row + r);
    for (size_t group = 0; group < job->shape->groups; group++) {
      for (size_t r = 0; r < row_count; r++) pack_row(job, &at[r], group, rows + r * row_size);
      multiply_block(job, rows, at, row_count, group, block % column_blocks(job) * BLOCK_COLUMNS);
    }
  }
  free(rows);
}

static void accumulate_pixels(void *context, size_t first, size_t count) {
  const phase *job = context;
  size_t tap_size = job->shape->groups * job->kernels->operand_size;
  for (size_t row = first; row < first + count; row++) {
    position at = locate(job, row);
    for (size_t t = 0; t < job->tap_count; t++) {
      const char *pixel = read_tap(job, &at, &job->taps[t]);
      if (pixel)
        job->kernels->accumulate(pixel, job->packed + t * tap_size, job->shape->groups,
                                 job->sums + at.output * OB_SUM_SIZE);
    }
  }
}

static bool is_depthwise(const ob_contraction *shape) {
  return shape->groups > 1 && shape->group_inputs == 1 && shape->group_outputs == 1 &&
         shape->input_strides.channel == 1;
}

static void run_batches(phase *job) {
  const ob_contraction *shape = job->shape;
  if (is_depthwise(shape)) {
    size_t size = job->kernels->operand_size;
    for (size_t t = 0; t < job->tap_count; t++)
      gather(job->packed + t * shape->groups * size,
             job->weights + job->taps[t].index * shape->weight_strides.tap * size, shape->groups,
             ob_contraction_filter(shape, 1), size);
    ob_parallel_for(job->rows, job->tap_count * shape->groups, accumulate_pixels, job);
    return;
  }
  ob_parallel_for(ob_contraction_channels(shape), job->depth, pack_weights, job);
  size_t blocks = round_up(job->rows, BLOCK_ROWS) / BLOCK_ROWS * column_blocks(job);
  size_t cost = smaller(job->rows, BLOCK_ROWS) * smaller(job->columns, BLOCK_COLUMNS) * job->depth;
  ob_parallel_for(blocks, cost * shape->groups / 4, multiply_blocks, job);
}

static void run_phase(phase *job, const char *weights) {
  const ob_contraction *shape = job->shape;
  size_t size = job->kernels->operand_size;
  job->depth = round_up(job->tap_count * shape->group_inputs, OB_TILE_DEPTH);
  job->columns = round_up(shape->group_outputs, OB_TILE_COLUMNS);
  job->packed =
      ob_alloc(shape->groups * (is_depthwise(shape) ? 1 : job->columns), job->depth * size);
  for (size_t batch = 0, end; batch < shape->batches; batch = end) {
    size_t first_weight = ob_contraction_source(shape, batch).weights;
    for (end = batch + 1; end < shape->batches; end++)
      if (ob_contraction_source(shape, end).weights != first_weight) break;
    job->first_batch = batch;
    job->rows = (end - batch) * job->pixels;
    job->weights = weights + first_weight * size;
    run_batches(job);
  }
  free(job->packed);
}

static int64_t phase_count(const ob_window *window, int a) {
  const ob_window_axis *axis = &window->axes[a];
  if (!window->is_transposed) return 1;
  return axis->stride < axis->output ? axis->stride : axis->output;
}

// Replaces each tap so far by those that this axis adds to it.
static void add_axis(phase *job, int a, int64_t first) {
  const ob_window_axis *axis = &job->shape->window.axes[a];
  bool transposed = job->shape->window.is_transposed;
  int64_t step = transposed ? axis->stride : 1;
  job->axes[a] = (phase_axis){first, step, (axis->output - first + step - 1) / step,
                              transposed ? 1 : axis->stride};
  job->pixels *= (size_t)job->axes[a].count;

  tap *taps = ob_alloc(job->tap_count * (size_t)axis->size, sizeof *taps);
  size_t count = 0;
  for (size_t t = 0; t < job->tap_count; t++)
    for (int64_t k = 0; k < axis->size; k++) {
      int64_t offset = k * axis->dilation - axis->pad;
      if ((first - offset) % step != 0) continue;
      taps[count] = job->taps[t];
      taps[count].index = job->taps[t].index * (size_t)axis->size + (size_t)k;
      taps[count++].offsets[a] = transposed ? (first - offset) / step : offset;
    }
  free(job->taps);
  job->taps = taps;
  job->tap_count = count;
}

static void run_phases(const ob_contraction *contraction, const ob_inner_kernels *kernels,
                       const void *input, const void *weights, void *sums) {
  const ob_window *window = &contraction->window;
  int64_t phases = phase_count(window, 0) * phase_count(window, 1) * phase_count(window, 2);
  for (int64_t index = 0; index < phases; index++) {
    phase job = {contraction, kernels, .pixels = 1, .tap_count = 1, .input = input, .sums = sums};
    job.taps = ob_alloc(1, sizeof(tap));
    int64_t rest = index;
    for (int a = 0; a < OB_WINDOW_AXES; a++) {
      add_axis(&job, a, rest % phase_count(window, a));
      rest /= phase_count(window, a);
    }
    if (job.tap_count) run_phase(&job, weights);
    free(job.taps);
  }
}

void ob_contract(const ob_contraction *contraction, const ob_inner_kernels *kernels,
                 const void *input, const void *weights, void *sums) {
  size_t pixels = ob_window_output_count(&contraction->window);
  size_t channels = ob_contraction_channels(contraction), batches = contraction->batches;
  if (!batches || !pixels || !contraction->group_inputs || !channels) return;
  if (!contraction->window.channels_first) {
    run_phases(contraction, kernels, input, weights, sums);
    return;
  }
  ob_arena scratch = {0};
  ob_contraction turned = ob_contraction_channels_last(contraction);
  void *turned_sums = ob_arena_alloc(&scratch, batches * pixels * channels, OB_SUM_SIZE);
  run_phases(&turned, kernels,
             ob_input_channels_last(&scratch, contraction, input, kernels->operand_size), weights,
             turned_sums);
  ob_sums_in_layout(contraction, turned_sums, sums);
  ob_arena_clear(&scratch);
}
