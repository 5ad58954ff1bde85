#include "analysis/quant/trials.h"

#include <math.h>

#include "analysis/quant/roles.h"

enum { FEWEST_SAMPLES = 2, MOST_SAMPLES = 64 };

static const double BUDGET = 4e10;

// One plan on one sample. Only nodes after a change are run again.
typedef struct ob_attempt {
  const ob_study *study;
  const ob_runs *runs;
  ob_array *values;
  bool *is_changed;
  const ob_treatment **treatments; // per layer
  ob_machine *machine;
  ob_arena arena;
} ob_attempt;

static bool only_moves(const ob_study *study, const ob_layer *layer) {
  const ob_node *node = &study->quantised.graph->nodes[layer->main_node];
  return ob_kind_moves(node) || ob_kind_converts(node) || ob_kind_clamps(node);
}

// A layer that shares its input's parameters shares that input's new grid too.
static const ob_treatment *inherited(ob_attempt *attempt, const ob_layer *layer) {
  const ob_study *study = attempt->study;
  const ob_quant *quants = study->quantised.quants;
  for (size_t i = 0; quants[layer->tensor].count && i < layer->region.input_count; i++) {
    int32_t input = layer->region.inputs[i];
    const ob_treatment *source = attempt->treatments[study->layer_of[input]];
    if (!source || !source->has_grid || !ob_quant_equal(&quants[input], &quants[layer->tensor]))
      continue;
    ob_treatment heir = {.has_grid = true, .grid = {-INFINITY, INFINITY}};
    if (!only_moves(study, layer)) {
      if (ob_kind_is_weighted(&study->quantised.graph->nodes[layer->main_node]) ||
          !(source->grid.step > 0))
        continue;
      heir.grid = source->grid;
    }
    return ob_arena_copy(&attempt->arena, &heir, sizeof heir);
  }
  return NULL;
}

static ob_error *treat(ob_attempt *attempt, const ob_layer *layer, const ob_treatment *treatment) {
  const ob_study *study = attempt->study;
  ob_array *value = &attempt->values[layer->tensor];
  if (treatment->is_in_float || !layer->region.node_count) {
    ob_stash real = {attempt->runs->real};
    if (treatment->weights) {
      ob_stash_keep(&real, treatment->replaced);
      real.values[treatment->replaced] = *treatment->weights;
    }
    ob_error *error =
        ob_layer_in_float(study, layer, attempt->values, real.values, &attempt->arena, value);
    ob_stash_restore(&real);
    OB_TRY(error);
  }
  if (treatment->has_grid) {
    *value = ob_subject_reals(&study->quantised, attempt->values, layer->tensor, &attempt->arena);
    *value = ob_reals_snap(value, &treatment->grid, &attempt->arena);
  } else {
    ob_relaxed_store(&study->relaxed, attempt->values, layer->tensor, &attempt->arena);
  }
  attempt->is_changed[layer->tensor] = true;
  return NULL;
}

static ob_error *compute(ob_attempt *attempt, int32_t index, bool wants_reals) {
  const ob_study *study = attempt->study;
  const ob_node *node = &study->quantised.graph->nodes[index];
  for (size_t i = 0; i < node->input_count; i++)
    wants_reals |= ob_relaxed_is_loose(&study->relaxed, attempt->values, node->inputs[i]);
  if (wants_reals && ob_relaxed_step(&study->relaxed, index, attempt->values, &attempt->arena))
    return NULL;
  for (size_t i = 0; i < node->input_count; i++)
    ob_relaxed_store(&study->relaxed, attempt->values, node->inputs[i], &attempt->arena);
  return ob_subject_step(&study->quantised, attempt->machine, index, false, attempt->values,
                         &attempt->arena);
}

static ob_error *step(ob_attempt *attempt, int32_t index) {
  const ob_study *study = attempt->study;
  const ob_node *node = &study->quantised.graph->nodes[index];
  bool is_changed = study->quantised.has_variables, wants_reals = false;
  const ob_treatment *whole_node = NULL;
  for (size_t i = 0; i < node->input_count; i++)
    is_changed |= node->inputs[i] != OB_ABSENT && attempt->is_changed[node->inputs[i]];
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t layer = study->layer_of[node->outputs[i]];
    if (layer == OB_ABSENT) continue;
    const ob_treatment **treatment = &attempt->treatments[layer];
    // A node with several results is in float for all of them.
    if (!*treatment)
      *treatment = whole_node ? whole_node : inherited(attempt, &study->layers[layer]);
    if (*treatment && (*treatment)->is_in_float && (*treatment)->has_grid &&
        isinf((*treatment)->grid.high))
      whole_node = *treatment;
    wants_reals |= *treatment && !(*treatment)->is_in_float;
  }
  if (is_changed || wants_reals) OB_TRY(compute(attempt, index, wants_reals));
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t tensor = node->outputs[i], layer = study->layer_of[tensor];
    attempt->is_changed[tensor] |= is_changed || wants_reals;
    if (layer != OB_ABSENT && attempt->treatments[layer])
      OB_TRY(treat(attempt, &study->layers[layer], attempt->treatments[layer]));
    else
      ob_relaxed_store(&study->relaxed, attempt->values, tensor, &attempt->arena);
  }
  return NULL;
}

static void try_plan(const ob_study *study, const ob_runs *runs, ob_plan *plan) {
  const ob_subject *subject = &study->quantised;
  ob_attempt attempt = {study, runs, .machine = ob_machine_fork(subject->machine)};
  attempt.values = ob_subject_copy_values(subject, runs->quantised, &attempt.arena);
  attempt.is_changed = OB_NEW(&attempt.arena, bool, subject->graph->tensor_count);
  attempt.treatments = OB_NEW(&attempt.arena, const ob_treatment *, study->layer_count);
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < plan->count; i++) {
    const ob_treatment *treatment = &plan->treatments[i];
    ob_treatment *joint = ob_arena_copy(&attempt.arena, treatment, sizeof *joint);
    const ob_treatment *other = attempt.treatments[treatment->layer];
    if (other && other->has_grid) joint->has_grid = true, joint->grid = other->grid;
    if (other && other->is_in_float)
      joint->is_in_float = true, joint->weights = other->weights, joint->replaced = other->replaced;
    attempt.treatments[treatment->layer] = joint;
    if (!study->layers[treatment->layer].region.node_count)
      error = treat(&attempt, &study->layers[treatment->layer], joint);
  }
  for (size_t n = 0; !error && plan->count && n < subject->graph->node_count; n++)
    if (!subject->is_constant_node[n]) error = step(&attempt, (int32_t)n);
  if (!error) ob_study_gauge(study, runs->real, attempt.values, plan->powers);
  for (size_t g = 0; error && g < study->gauge_count; g++) plan->powers[g] = (ob_power){NAN, NAN};
  ob_error_destroy(error);
  ob_machine_destroy(attempt.machine);
  ob_arena_clear(&attempt.arena);
}

ob_error *ob_trials_run(ob_study *study, ob_plan *plans, size_t count, size_t samples) {
  for (size_t p = 0; p < count; p++)
    plans[p].powers = OB_NEW(&study->arena, ob_power, study->gauge_count);
  for (size_t i = 0; i < samples; i++) {
    ob_arena scratch = {0};
    ob_runs runs;
    ob_error *error = ob_study_run(study, i * study->record->samples / samples, &scratch, &runs);
    for (size_t p = 0; !error && p < count; p++) {
      study->options->progress("try", i * count + p, samples * count);
      try_plan(study, &runs, &plans[p]);
    }
    ob_arena_clear(&scratch);
    OB_TRY(error);
  }
  return NULL;
}

double ob_plan_noise(const ob_study *study, const ob_plan *plan, bool is_final) {
  return is_final ? ob_gauges_noise(plan->powers + study->score_count,
                                    study->gauge_count - study->score_count)
                  : ob_gauges_noise(plan->powers, study->score_count);
}

double ob_noise_gain(double before, double after) {
  return isnan(before) || isnan(after) ? NAN : ob_decibels(1, after) - ob_decibels(1, before);
}

double ob_trial_cost(const ob_study *study, size_t layer) {
  const ob_region *region = &study->layers[layer].region;
  size_t first =
      region->node_count && !study->quantised.has_variables ? (size_t)region->nodes[0] : 0;
  double cost = 0;
  for (size_t n = first; n < study->quantised.graph->node_count; n++)
    cost += study->quantised.costs[n];
  return cost;
}

double ob_trials_budget(const ob_study *study) {
  return BUDGET * (double)study->options->effort;
}

size_t ob_trials_samples(const ob_study *study, double cost, double budget) {
  double most = fmin((double)study->record->samples, MOST_SAMPLES * (double)study->options->effort);
  return (size_t)fmin(most, fmax(FEWEST_SAMPLES, budget / fmax(cost, 1)));
}
