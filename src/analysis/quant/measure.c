// The pass over all samples: each layer's noise, and where it comes from.
#include <math.h>

#include "analysis/quant/study.h"

enum { MOST_SLICES = 1 << 14 };

// Channels come second or last.
static void start_slices(ob_layer_sums *sums, const ob_shape *shape, ob_arena *arena) {
  int axes[OB_SLICED_AXES] = {shape->rank - 1, shape->rank > 2 ? 1 : -1};
  for (size_t a = 0; a < OB_SLICED_AXES; a++) {
    if (axes[a] < 0 || shape->dims[axes[a]] > MOST_SLICES) continue;
    size_t count = (size_t)shape->dims[axes[a]];
    ob_slices *slices = &sums->slices[a];
    *slices = (ob_slices){axes[a], count, OB_NEW(arena, float, count), OB_NEW(arena, float, count)};
    for (size_t i = 0; i < count; i++) slices->low[i] = INFINITY, slices->high[i] = -INFINITY;
  }
}

static void add_slices(ob_slices *slices, const ob_array *reals) {
  const ob_shape *shape = &reals->shape;
  if (!slices->count || slices->axis >= shape->rank ||
      (size_t)shape->dims[slices->axis] != slices->count)
    return;
  size_t outer = ob_shape_span(shape, 0, slices->axis);
  size_t inner = ob_shape_span(shape, slices->axis + 1, shape->rank);
  const float *value = reals->data;
  for (size_t run = 0; run < outer; run++)
    for (size_t slice = 0; slice < slices->count; slice++)
      for (size_t i = 0; i < inner; i++, value++) {
        slices->low[slice] = *value < slices->low[slice] ? *value : slices->low[slice];
        slices->high[slice] = *value > slices->high[slice] ? *value : slices->high[slice];
      }
  slices->values += outer * inner;
}

static void add_range(ob_study *study, ob_layer *layer, const ob_array *reals) {
  ob_layer_sums *sums = &layer->sums;
  ob_grid grid = {-INFINITY, INFINITY};
  if (ob_subject_grid(&study->quantised, layer->tensor, &grid) && !sums->seen)
    start_slices(sums, &reals->shape, &study->arena);
  const float *values = reals->data;
  size_t count = ob_array_count(reals), clipped = 0;
  for (size_t i = 0; i < count; i++) {
    if (!isfinite(values[i])) continue;
    if (values[i] < sums->low) sums->low = values[i];
    if (values[i] > sums->high) sums->high = values[i];
    clipped += values[i] < grid.low - grid.step || values[i] > grid.high + grid.step;
  }
  sums->seen += (double)count;
  sums->clipped += (double)clipped;
  for (size_t a = 0; a < OB_SLICED_AXES; a++) add_slices(&sums->slices[a], reals);
}

static double squared(double gap) {
  return isnan(gap) ? 0 : gap * gap;
}

// A range often stands in for the activation, which the unrounded layer then lacks: so that is
// held to the range wherever the float layer is.
static void split_noise(ob_layer_sums *sums, const ob_grid *grid, const float *ideal,
                        const float *unrounded, const float *actual, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double low = ideal[i] < grid->low ? ideal[i] : grid->low;
    double high = ideal[i] > grid->high ? ideal[i] : grid->high;
    double value = unrounded[i] < low ? low : unrounded[i] > high ? high : unrounded[i];
    double rounding = squared(actual[i] - value);
    sums->weights += squared(value - ideal[i]);
    sums->activations += rounding;
    if (value < grid->low - grid->step || value > grid->high + grid->step)
      sums->clipping += rounding;
  }
}

// NULL data if the layer has no such form. `values` are changed meanwhile.
static ob_array run_unrounded(const ob_study *study, const ob_layer *layer, ob_array *values,
                              ob_arena *arena) {
  ob_stash stash = {values};
  bool has_run = true;
  for (size_t i = 0; has_run && i < layer->region.node_count; i++) {
    int32_t node = layer->region.nodes[i];
    ob_stash_keep_results(&stash, &study->quantised.graph->nodes[node]);
    has_run = ob_relaxed_step(&study->relaxed, node, values, arena);
  }
  ob_array reals =
      has_run ? ob_subject_reals(&study->quantised, values, layer->tensor, arena) : (ob_array){0};
  ob_stash_restore(&stash);
  return reals;
}

static void add_local(ob_study *study, ob_layer *layer, const ob_runs *runs, const ob_array *actual,
                      ob_arena *arena) {
  ob_layer_sums *sums = &layer->sums;
  ob_array ideal = {0};
  ob_error *error = ob_layer_in_float(study, layer, runs->quantised, runs->real, arena, &ideal);
  if (error || !ideal.data) {
    ob_error_destroy(error); // noise made an index or a size invalid; other samples may do
    return;
  }
  size_t count = ob_array_count(actual);
  sums->has_local = true;
  ob_power_add(&sums->local, ideal.data, actual->data, count);
  ob_array unrounded =
      layer->region.node_count ? run_unrounded(study, layer, runs->quantised, arena) : ideal;
  ob_grid grid = {-INFINITY, INFINITY};
  ob_subject_grid(&study->quantised, layer->tensor, &grid);
  sums->is_unsplit |= !unrounded.data || ob_array_count(&unrounded) != count;
  split_noise(sums, &grid, ideal.data, sums->is_unsplit ? ideal.data : unrounded.data, actual->data,
              count);
}

static void measure_layer(ob_study *study, ob_layer *layer, const ob_runs *runs) {
  ob_arena scratch = {0};
  ob_array actual = ob_subject_reals(&study->quantised, runs->quantised, layer->tensor, &scratch);
  ob_array expected = ob_subject_reals(&study->real, runs->real, layer->partner, &scratch);
  if (ob_array_count(&actual) == ob_array_count(&expected)) {
    expected = ob_reals_turn(&expected, layer->turn, &actual.shape, &scratch);
    ob_power_add(&layer->sums.whole, expected.data, actual.data, ob_array_count(&actual));
    add_range(study, layer, &expected);
    add_local(study, layer, runs, &actual, &scratch);
  }
  ob_arena_clear(&scratch);
}

// False if the output has another size in each model.
static bool measure_output(ob_study *study, size_t index, const ob_runs *runs, ob_power *power,
                           ob_arena *arena) {
  const ob_pairing *pair = &study->outputs[index];
  ob_array actual = ob_subject_reals(&study->quantised, runs->quantised, pair->tensor, arena);
  ob_array expected = ob_subject_reals(&study->real, runs->real, pair->partner, arena);
  size_t count = ob_array_count(&actual);
  if (count != ob_array_count(&expected)) return false;
  expected = ob_reals_turn(&expected, pair->turn, &actual.shape, arena);
  ob_power_add(power, expected.data, actual.data, count);
  ob_port_record *output = &study->record->outputs[index];
  bool has_numbers = !isnan(output->sqnr);
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(&actual, i), right = ob_array_real(&expected, i);
    output->max_abs_diff = fmax(output->max_abs_diff, fabs(value - right));
    has_numbers |= isfinite(value) || isfinite(right);
  }
  if (has_numbers) output->sqnr = ob_decibels(power->signal, power->noise);
  return true;
}

// Outputs that could not be held against each other have no noise, which is no sign of health.
static void note_gaps(ob_study *study, const ob_port_record *output, size_t resized) {
  size_t samples = study->record->samples;
  if (resized)
    ob_study_note(study,
                  "output %s has another size than the float model's on %zu of %zu samples, "
                  "and was not compared on those",
                  output->name, resized, samples);
  if (isnan(output->sqnr))
    ob_study_note(study, "output %s has no finite value to compare; try other inputs, with -i",
                  output->name);
  study->has_resized_outputs |= resized > 0;
  study->has_uncompared_outputs |= isnan(output->sqnr) || 2 * resized > samples;
}

static void start_outputs(ob_study *study) {
  ob_quant_record *record = study->record;
  record->output_count = study->output_count;
  record->outputs = OB_NEW(study->report, ob_port_record, study->output_count);
  for (size_t i = 0; i < study->output_count; i++)
    record->outputs[i] = (ob_port_record){
        ob_subject_name(&study->quantised, study->outputs[i].tensor, study->report),
        ob_subject_name(&study->real, study->outputs[i].partner, study->report), .sqnr = NAN};
}

static void record_inputs(ob_study *study) {
  ob_quant_record *record = study->record;
  record->input_count = study->quantised.graph->input_count;
  record->inputs = OB_NEW(study->report, ob_port_record, record->input_count);
  for (size_t i = 0; i < record->input_count; i++) {
    int32_t tensor = study->quantised.graph->inputs[i], layer = study->layer_of[tensor];
    size_t partner = (size_t)study->inputs[i].partner;
    const ob_power *power = layer == OB_ABSENT ? &(ob_power){0} : &study->layers[layer].sums.whole;
    record->inputs[i] = (ob_port_record){
        ob_subject_name(&study->quantised, tensor, study->report),
        ob_subject_name(&study->real, study->real.graph->inputs[partner], study->report),
        ob_samples_describe(ob_study_samples(study), study->samples[OB_ROLE_TARGET] ? i : partner,
                            study->report),
        ob_decibels(power->signal, power->noise)};
  }
}

ob_error *ob_study_measure(ob_study *study) {
  ob_quant_record *record = study->record;
  ob_power *outputs = OB_NEW(&study->arena, ob_power, study->output_count);
  ob_power *gauges = OB_NEW(&study->arena, ob_power, study->gauge_count);
  size_t *resized = OB_NEW(&study->arena, size_t, study->output_count);
  start_outputs(study);
  for (size_t sample = 0; sample < record->samples; sample++) {
    study->options->progress("measure", sample, record->samples);
    ob_arena scratch = {0};
    ob_runs runs;
    ob_error *error = ob_study_run(study, sample, &scratch, &runs);
    if (!error) {
      for (size_t l = 0; l < study->layer_count; l++)
        measure_layer(study, &study->layers[l], &runs);
      for (size_t i = 0; i < study->output_count; i++)
        resized[i] += !measure_output(study, i, &runs, &outputs[i], &scratch);
      ob_study_gauge(study, runs.real, runs.quantised, gauges);
      ob_study_predict(study, sample, &runs);
    }
    ob_arena_clear(&scratch);
    OB_TRY(error);
  }
  bool is_measured = false;
  for (size_t i = 0; i < study->output_count; i++) {
    note_gaps(study, &record->outputs[i], resized[i]);
    is_measured |= !isnan(record->outputs[i].sqnr);
  }
  record->sqnr = is_measured ? ob_decibels(1, ob_gauges_noise(outputs, study->output_count)) : NAN;
  record->scores_sqnr = ob_decibels(1, ob_gauges_noise(gauges, study->score_count));
  record_inputs(study);
  ob_study_record_layers(study);
  return NULL;
}
