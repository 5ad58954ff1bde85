// The LSTM's definition, for every type:
//   gate = squash(norm(weights * input + recurrent * output + peephole * cell) + bias)
//   cell = clip(forget gate * cell + input gate * cell gate)
//   output = clip(projection * (output gate * activation(cell)) + projection bias)
// An integer LSTM differs only in what each stage may round or saturate.
#include <math.h>

#include "oracle/sequence/lstm.h"

#define NORM_EPSILON 1e-8
#define NORMALISED_STEP 0x1p-10 // of a normalised value in an integer LSTM

enum { FROM_INPUT, FROM_OUTPUT, FROM_CELL, PARTS };

typedef struct gate {
  ob_matrix weights, aux_weights, recurrent, peephole, norm, bias;
  ob_estimate *values;
} gate;

typedef struct pass {
  const ob_lstm *lstm;
  ob_estimator estimator;
  ob_feed feed;
  gate gates[OB_GATES];
  ob_matrix projection, projection_bias;
  ob_estimate *parts[PARTS], *cell, *hidden, *output;
  double squash_error, cell_step; // 0 in float
} pass;

static double within(double value, double limit) {
  return fmax(-limit, fmin(value, limit));
}

// Integer kernels round each part, and saturate the running sum to 16 bits, or each part too.
static double fixed_sum_error(const pass *run, size_t cell, double step) {
  double limit = INT16_MAX * step, exact = 0, running = 0, each = 0;
  for (size_t part = 0; part < PARTS; part++) {
    double value = run->parts[part][cell].value;
    exact += value;
    running = within(running + value, limit);
    each = within(each + within(value, limit), limit);
  }
  return PARTS * OB_REQUANT_STEPS * step + fmax(fabs(running - exact), fabs(each - exact));
}

// y = (x - mean) / deviation. Errors e move y[i] by (e[i] + mean e + |y[i]| rms e) / deviation.
static void normalise(const pass *run, size_t g) {
  const gate *real = &run->gates[g];
  ob_estimate *x = real->values;
  double count = (double)run->lstm->cells, mean = 0, variance = 0, scales = 0, slacks = 0;
  for (size_t i = 0; i < run->lstm->cells; i++) mean += x[i].value / count;
  for (size_t i = 0; i < run->lstm->cells; i++) {
    variance += (x[i].value - mean) * (x[i].value - mean) / count;
    scales += x[i].scale * x[i].scale / count;
    slacks += x[i].slack * x[i].slack / count;
  }
  double deviation = sqrt(variance + NORM_EPSILON), fixed_relative = 0, fixed_absolute = 0;
  if (run->lstm->is_integer) {
    // The variance is a whole number of squared steps, with 1 / count cut to 20 bits.
    const ob_lstm_gate *spec = &run->lstm->gates[g];
    double variance_error =
        (double)spec->step * spec->step + count * 0x1p-20 * (variance + mean * mean);
    fixed_relative = variance_error / (variance + NORM_EPSILON);
    fixed_absolute = ob_scale(&spec->norm->quant) / 2 + OB_REQUANT_STEPS * OB_GATE_STEP;
  }
  for (size_t i = 0; i < run->lstm->cells; i++) {
    double y = (x[i].value - mean) / deviation, weight = real->norm.values[i];
    double bias = real->bias.values ? real->bias.values[i] : 0;
    ob_estimate normal = {y, (x[i].scale + (1 + fabs(y)) * sqrt(scales)) / deviation,
                          (x[i].slack + (1 + fabs(y)) * sqrt(slacks)) / deviation};
    normal =
        ob_estimate_blur(&run->estimator, normal, fabs(y) + fabs(mean) / deviation,
                         run->lstm->is_integer ? NORMALISED_STEP + fabs(y) * fixed_relative : 0);
    x[i] = ob_estimate_multiply(&run->estimator, (ob_estimate){weight}, normal);
    x[i].value += bias;
    double saturation =
        run->lstm->is_integer ? fmax(fabs(x[i].value) - INT16_MAX * OB_GATE_STEP, 0) : 0;
    x[i] = ob_estimate_blur(&run->estimator, x[i], fabs(bias), fixed_absolute + saturation);
  }
}

static void open_gate(const pass *run, size_t g) {
  const ob_estimator *estimator = &run->estimator;
  const gate *real = &run->gates[g];
  size_t cells = run->lstm->cells;
  for (size_t part = 0; part < PARTS; part++) {
    bool is_biased = part == FROM_INPUT && !real->norm.values;
    ob_matrix_seed(is_biased ? &real->bias : &(ob_matrix){0}, run->parts[part], cells);
  }
  ob_matrix_accumulate(estimator, &real->weights, run->feed.input, run->parts[FROM_INPUT]);
  ob_matrix_accumulate(estimator, &real->aux_weights, run->feed.aux, run->parts[FROM_INPUT]);
  ob_matrix_accumulate(estimator, &real->recurrent, run->output, run->parts[FROM_OUTPUT]);
  for (size_t i = 0; i < cells; i++) {
    // A peephole closes a loop too, so the cell's bound stays out of it.
    ob_estimate seen = g == OB_OUTPUT_GATE ? run->cell[i] : (ob_estimate){run->cell[i].value};
    if (real->peephole.values)
      run->parts[FROM_CELL][i] =
          ob_estimate_multiply(estimator, (ob_estimate){real->peephole.values[i]}, seen);
    ob_estimate sum = {0};
    for (size_t part = 0; part < PARTS; part++) sum = ob_estimate_add(sum, run->parts[part][i]);
    if (run->lstm->is_integer)
      sum = ob_estimate_blur(estimator, sum, 0, fixed_sum_error(run, i, run->lstm->gates[g].step));
    real->values[i] = sum;
  }
  if (real->norm.values) normalise(run, g);
  for (size_t i = 0; i < cells; i++)
    real->values[i] = g == OB_CELL_GATE
                          ? ob_estimate_activate(estimator, &run->lstm->activation, real->values[i],
                                                 run->squash_error)
                          : ob_estimate_logistic(estimator, real->values[i], run->squash_error);
}

// A clip in fixed point is cut to a whole number of steps.
static ob_estimate clip(ob_estimate x, double limit, double step) {
  if (!(limit > 0)) return x;
  bool may_bind = fabs(x.value) + x.slack > limit - step;
  x = ob_estimate_clamp(x, -limit, limit);
  if (may_bind) x.slack = fmax(x.slack, step);
  return x;
}

// The cell keeps its bound from step to step: a forget gate below 1 never magnifies it.
static void update_cell(const pass *run) {
  const ob_estimator *estimator = &run->estimator;
  bool is_coupled = !run->gates[OB_INPUT_GATE].weights.values;
  for (size_t g = is_coupled ? OB_FORGET_GATE : OB_INPUT_GATE; g <= OB_CELL_GATE; g++)
    open_gate(run, g);
  for (size_t i = 0; i < run->lstm->cells; i++) {
    ob_estimate forget = run->gates[OB_FORGET_GATE].values[i], old = run->cell[i];
    ob_estimate admit = is_coupled ? (ob_estimate){1 - forget.value, forget.scale, forget.slack}
                                   : run->gates[OB_INPUT_GATE].values[i];
    ob_estimate kept = ob_estimate_multiply(estimator, forget, (ob_estimate){old.value, old.scale});
    kept.slack += fmin(forget.value + forget.slack, 1) * old.slack;
    ob_estimate added = ob_estimate_multiply(estimator, admit, run->gates[OB_CELL_GATE].values[i]);
    ob_estimate cell = ob_estimate_blur(estimator, ob_estimate_add(kept, added), 0,
                                        2 * OB_REQUANT_STEPS * run->cell_step);
    run->cell[i] = ob_estimate_clamp_to(clip(cell, run->lstm->cell_clip, run->cell_step),
                                        run->lstm->cell_state->tensor);
  }
}

// LiteRT stores the hidden value with its zero point negated, which mirrors where it saturates.
static ob_estimate quantise_hidden(const pass *run, ob_estimate hidden) {
  const ob_tensor *tensor = run->lstm->hidden;
  double step = ob_scale(&tensor->quant);
  double mirrored = -ob_estimate_clamp_to((ob_estimate){-hidden.value}, tensor).value;
  hidden = ob_estimate_clamp_to(hidden, tensor);
  double gap = fabs(mirrored - hidden.value);
  return ob_estimate_blur(&run->estimator, hidden, 0,
                          OB_REQUANT_STEPS * step + (gap > 0 ? gap + step : 0));
}

static void update_output(const pass *run) {
  const ob_lstm *lstm = run->lstm;
  open_gate(run, OB_OUTPUT_GATE);
  ob_estimate *hidden = lstm->projection ? run->hidden : run->output;
  for (size_t i = 0; i < lstm->cells; i++) {
    hidden[i] = ob_estimate_multiply(
        &run->estimator, run->gates[OB_OUTPUT_GATE].values[i],
        ob_estimate_activate(&run->estimator, &lstm->activation, run->cell[i], run->squash_error));
    if (lstm->is_integer && lstm->projection) hidden[i] = quantise_hidden(run, hidden[i]);
  }
  if (lstm->projection) {
    double step = lstm->is_integer ? ob_scale(&lstm->output_state->quant) : 0;
    ob_matrix_seed(&run->projection_bias, run->output, lstm->outputs);
    ob_matrix_accumulate(&run->estimator, &run->projection, hidden, run->output);
    for (size_t i = 0; i < lstm->outputs; i++)
      run->output[i] = clip(run->output[i], lstm->projection_clip, step);
  }
  for (size_t i = 0; i < lstm->outputs; i++)
    run->output[i] = ob_estimate_clamp_to(run->output[i], lstm->output_state->tensor);
}

static pass prepare(ob_call *call, const ob_lstm *lstm, ob_hybrid hybrid) {
  const ob_walk *walk = &lstm->walk;
  size_t longest = walk->input_width + walk->aux_width + lstm->outputs;
  pass run = {
      .lstm = lstm,
      .estimator = ob_estimator_for(call, longest > lstm->cells ? longest : lstm->cells, hybrid),
      .feed = ob_feed_for(call, walk),
      .projection = ob_matrix_from(call, lstm->projection),
      .projection_bias = ob_matrix_from(call, lstm->projection_bias),
      .cell = OB_NEW(call->arena, ob_estimate, lstm->cells),
      .hidden = OB_NEW(call->arena, ob_estimate, lstm->cells),
      .output = OB_NEW(call->arena, ob_estimate, lstm->outputs),
      .squash_error = lstm->is_integer ? OB_SQUASH_ERROR : 0,
      .cell_step = lstm->is_integer ? ob_scale(&lstm->cell_state->quant) : 0,
  };
  for (size_t part = 0; part < PARTS; part++)
    run.parts[part] = OB_NEW(call->arena, ob_estimate, lstm->cells);
  for (size_t g = 0; g < OB_GATES; g++) {
    const ob_lstm_gate *spec = &lstm->gates[g];
    if (!spec->weights) continue;
    run.gates[g] = (gate){ob_matrix_from(call, spec->weights),
                          ob_matrix_from(call, spec->aux_weights),
                          ob_matrix_from(call, spec->recurrent),
                          ob_matrix_from(call, spec->peephole),
                          ob_matrix_from(call, spec->norm),
                          ob_matrix_from(call, spec->bias),
                          OB_NEW(call->arena, ob_estimate, lstm->cells)};
  }
  return run;
}

static void store_row(ob_result *result, size_t first, const ob_estimate *values, size_t count) {
  for (size_t i = 0; i < count; i++) ob_estimate_store(result, first + i, values[i]);
}

ob_error *ob_lstm_run_real(ob_call *call, const ob_lstm *lstm, ob_hybrid hybrid) {
  const ob_walk *walk = &lstm->walk;
  pass run = prepare(call, lstm, hybrid);
  OB_TRY(ob_walk_start(walk, &run.estimator));
  OB_TRY(ob_estimator_start(&run.estimator, walk->first_state, &lstm->output_state->array.shape));
  OB_TRY(ob_estimator_start(&run.estimator, walk->first_state + 1, &lstm->cell_state->array.shape));
  const double *first_outputs = ob_call_reals(call, lstm->output_state);
  const double *first_cells = ob_call_reals(call, lstm->cell_state);
  double output_rounding =
      lstm->is_integer ? OB_REQUANT_STEPS * ob_scale(&lstm->output_state->quant) : 0;

  for (size_t batch = 0; batch < walk->batches; batch++) {
    ob_estimates_set(run.output, &first_outputs[batch * lstm->outputs], lstm->outputs);
    ob_estimates_set(run.cell, &first_cells[batch * lstm->cells], lstm->cells);
    for (size_t step = 0; step < walk->steps; step++) {
      size_t row = ob_walk_row(walk, batch, step);
      ob_feed_load(&run.feed, row);
      for (size_t i = 0; step > 0 && i < lstm->outputs; i++)
        run.output[i] = (ob_estimate){ob_jitter(call, run.output[i].value, output_rounding)};
      update_cell(&run);
      update_output(&run);
      store_row(&call->outputs[walk->output], ob_walk_output_index(walk, row), run.output,
                lstm->outputs);
    }
    store_row(&call->outputs[walk->first_state], batch * lstm->outputs, run.output, lstm->outputs);
    store_row(&call->outputs[walk->first_state + 1], batch * lstm->cells, run.cell, lstm->cells);
  }
  return NULL;
}
