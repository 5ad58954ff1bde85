// Roundings are taken as independent, each uniform within u times the value rounded, so of variance
// (u * value)^2 / 3. Variances here are in units of u^2.
#include "oracle/linear/noise.h"

#include <math.h>
#include <string.h>

#include "oracle/bounds.h"
#include "oracle/linear/bias.h"
#include "oracle/linear/curves.h"
#include "oracle/linear/layout.h"
#include "oracle/linear/winograd.h"

// With fewer channels the transforms cost more than they save, so no backend pays their error.
enum { FEWEST_WINOGRAD_CHANNELS = 16 };

typedef struct weighted_noise {
  ob_noise noise;
  ob_geometry op;
  const double *input, *weights;
  const double *magnitudes; // the sums of |products|
} weighted_noise;

// Operands and per-element sums while the noise is measured, with their channels last.
typedef struct survey {
  const ob_geometry *op;
  ob_arena arena;
  const double *input, *weights;
  ob_bias bias;
  size_t count;
  double *sums; // without the bias
} survey;

// A value has its own rounding and a share of its product's. A subnormal one may be flushed. One
// stored as a byte is rebuilt as byte * scale + lowest, so it errs by its range and not its size.
static double *operand_squares(ob_arena *arena, const ob_operand *operand, const double *values,
                               const ob_float_format *format) {
  size_t count = ob_array_count(&operand->array);
  double *squares = OB_NEW(arena, double, count);
  double smallest = ldexp(1, format->min_exponent), per_roundoff = 1 / ob_float_roundoff(format);
  const ob_quant *quant = &operand->quant;
  double lowest_stored = (double)ob_dtypes[operand->array.dtype].min;
  for (size_t i = 0; i < count; i++) {
    double size = fabs(values[i]) < smallest ? values[i] * per_roundoff / 4 : values[i];
    squares[i] = size * size;
    if (!quant->count) continue;
    size_t channel = quant->count > 1 ? ob_quant_channel(quant, &operand->array.shape, i) : 0;
    double lowest = (lowest_stored - (double)quant->zero_points[channel]) * quant->scales[channel];
    squares[i] += (lowest * lowest + 2 * (values[i] - lowest) * (values[i] - lowest)) / 3;
  }
  return squares;
}

// A sum is cut into blocks: one tap, and a run of input channels.
typedef struct blocks {
  size_t taps, runs;
} blocks;

// Runs are short enough that what a block hides is no more than a random walk over the whole sum.
static blocks cut_into_blocks(const ob_contraction *whole) {
  blocks cut = {1, 1};
  for (int a = 0; a < OB_WINDOW_AXES; a++) cut.taps *= (size_t)whole->window.axes[a].size;
  double longest = 3 * sqrt((double)ob_contraction_depth(whole));
  if (whole->groups == 1) cut.runs = (size_t)ceil((double)whole->group_inputs / longest);
  return cut;
}

static void sum_block(const survey *work, const ob_contraction *whole, blocks cut, size_t tap,
                      size_t run, double *out_sums) {
  ob_contraction part = *whole;
  size_t first = whole->group_inputs * run / cut.runs;
  part.group_inputs = whole->group_inputs * (run + 1) / cut.runs - first;
  const double *weights =
      work->weights + tap * whole->weight_strides.tap + first * whole->weight_strides.input;
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    ob_window_axis *axis = &part.window.axes[a];
    axis->pad -= (int64_t)(tap % (size_t)axis->size) * axis->dilation;
    tap /= (size_t)axis->size;
    axis->size = 1;
  }
  memset(out_sums, 0, work->count * sizeof *out_sums);
  ob_contract(&part, &ob_real_kernels, work->input + first * whole->input_strides.channel, weights,
              out_sums);
}

// Blocks have fewer channels than the input, so they must be told where each batch starts.
static ob_contraction with_sources(ob_arena *arena, const ob_contraction *contraction) {
  ob_contraction made = *contraction;
  if (made.sources) return made;
  ob_batch_source *sources = OB_NEW(arena, ob_batch_source, made.batches);
  for (size_t batch = 0; batch < made.batches; batch++)
    sources[batch].input =
        batch * ob_window_input_count(&made.window) * made.groups * made.group_inputs;
  made.sources = sources;
  return made;
}

// The mean square of a running total that starts from the bias. Kernels go through the taps row by
// row with the channels innermost, or the other way round. Leaves the totals in work->sums.
static double *running_squares(survey *work, blocks cut, bool by_tap) {
  ob_contraction whole = with_sources(&work->arena, &work->op->contraction);
  double *squares = OB_NEW(&work->arena, double, work->count);
  double *block = OB_NEW(&work->arena, double, work->count);
  double *sums = work->sums = OB_NEW(&work->arena, double, work->count);
  size_t count = cut.taps * cut.runs;
  size_t width = (size_t)whole.window.axes[OB_WINDOW_AXES - 1].size, rows = cut.taps / width;
  double share = 1 / (double)count;
  for (size_t b = 0; b < count; b++) {
    size_t down_columns = b % rows * width + b % cut.taps / rows;
    sum_block(work, &whole, cut, by_tap ? b / cut.runs : down_columns,
              by_tap ? b % cut.runs : b / cut.taps, block);
    for (size_t first = 0; first < work->count; first += work->bias.period)
      for (size_t c = 0, i = first; c < work->bias.period; c++, i++) {
        sums[i] += block[i];
        double total = fabs(sums[i]) + fabs(work->bias.reals[c]);
        squares[i] += total * total * share;
      }
  }
  return squares;
}

// Each addition rounds a running total. One term after another is the worst that a kernel can do.
static void add_accumulation(survey *work, const double *magnitudes, double roundoff,
                             double *variances) {
  blocks cut = cut_into_blocks(&work->op->contraction);
  const double *by_tap = running_squares(work, cut, true);
  const double *by_run = cut.taps > 1 ? running_squares(work, cut, false) : by_tap;
  double terms = (double)ob_contraction_depth(&work->op->contraction);
  double block_count = fmin(terms, (double)(cut.taps * cut.runs));
  // Within a block the total can rise by half the block's magnitude and fall back. In any other
  // order it walks at random, and ends at the same sum.
  double unseen = terms / (12 * block_count * block_count) + 0.5;
  // Terms below half a unit of the total are lost, which leans one way where they share a sign.
  // A kernel that loses more than an eighth like this has failed.
  double lost = fmin(terms * roundoff * terms * roundoff / 2, 0.125) / (OB_DEVIATIONS * roundoff);
  for (size_t i = 0; i < work->count; i++) {
    double seen = fmax(fmax(by_tap[i], by_run[i]), work->sums[i] * work->sums[i] / 2);
    variances[i] += ((terms + 1) * seen + unseen * magnitudes[i] * magnitudes[i]) / 3;
    double lean = magnitudes[i] > 0 ? lost * 2 * seen / magnitudes[i] : 0;
    variances[i] += lean * lean;
  }
}

static void measure(const ob_noise *noise, const ob_float_format *format, double *out_radii) {
  const weighted_noise *self = (const weighted_noise *)noise;
  const ob_contraction *layout = &self->op.contraction;
  ob_geometry turned = self->op;
  turned.contraction = ob_contraction_channels_last(layout);
  const ob_geometry *op = &turned;
  const ob_contraction *shape = &op->contraction;
  survey work = {op, .input = self->input, .weights = self->weights,
                 .count = ob_shape_count(&op->output_shape)};
  if (!work.input) {
    work.input = ob_dequantize(&work.arena, &op->input->array, &op->input->quant);
    work.weights = ob_weighted_weights(&work.arena, op);
  }
  work.input = ob_input_channels_last(&work.arena, layout, work.input, sizeof(double));
  work.bias = ob_bias_of(&work.arena, op);
  const double *magnitudes = ob_sums_channels_last(&work.arena, layout, self->magnitudes);
  double *variances = OB_NEW(&work.arena, double, work.count);
  ob_contract(shape, &ob_real_kernels, operand_squares(&work.arena, op->input, work.input, format),
              operand_squares(&work.arena, op->weights, work.weights, format), variances);
  double roundoff = ob_float_roundoff(format);
  add_accumulation(&work, magnitudes, roundoff, variances);
  if (ob_winograd_suits(op) && shape->group_inputs >= FEWEST_WINOGRAD_CHANNELS &&
      shape->group_outputs >= FEWEST_WINOGRAD_CHANNELS)
    ob_winograd_add_variances(op, work.input, work.weights, variances);

  // Products and totals below the smallest normal value may be flushed.
  double flushed = ldexp(sqrt((double)ob_contraction_depth(shape)), format->min_exponent);
  double *radii = OB_NEW(&work.arena, double, work.count);
  for (size_t i = 0; i < work.count; i++) {
    double radius = OB_DEVIATIONS * roundoff * sqrt(variances[i]) + fmin(flushed, magnitudes[i]);
    // A sum far past the activation's clamp gives the clamp, however it is rounded.
    double sum = work.sums[i] + work.bias.reals[i % work.bias.period];
    double past = fmax(op->activation.low - sum, sum - op->activation.high);
    radii[i] = past > radius ? 0 : radius;
  }
  ob_sums_in_layout(layout, radii, out_radii);
  ob_arena_clear(&work.arena);
}

void ob_weighted_set_noise(ob_call *call, const ob_geometry *op, const double *input,
                           const double *weights) {
  if (!call->wants_bounds || op->activation.is_tanh || op->residual || ob_has_curve(call->node) ||
      !ob_shape_count(&op->output_shape) || !ob_contraction_depth(&op->contraction))
    return;
  weighted_noise *made = OB_NEW(call->arena, weighted_noise, 1);
  *made =
      (weighted_noise){{measure, call->arena}, *op, input, weights, call->outputs[0].error_scale};
  call->outputs[0].noise = &made->noise;
}
