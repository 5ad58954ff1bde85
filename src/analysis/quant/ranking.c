// Which layers to keep in float or in 16 bits: each is tried, and the outputs' gain is measured.
#include <math.h>
#include <stdlib.h>

#include "analysis/quant/trials.h"

enum { FEWEST_LAYERS = 4, WANTED_SAMPLES = 4, FOLLOWED_UP = 5 };

// Past this a layer only has float32's own rounding.
static const double LOSSLESS_DB = 110;

static int by_gain(const void *a, const void *b) {
  const ob_rank_record *left = a, *right = b;
  if (left->float_gain != right->float_gain) return left->float_gain < right->float_gain ? 1 : -1;
  return left->layer < right->layer ? -1 : 1;
}

static ob_treatment in_float(size_t layer) {
  return (ob_treatment){layer, true, .has_grid = true, .grid = {-INFINITY, INFINITY}};
}

// The layers that lose anything, the worst first.
static size_t list_candidates(const ob_study *study, ob_rank_record *ranks) {
  size_t count = 0;
  for (size_t l = 0; l < study->layer_count; l++) {
    const ob_layer *layer = &study->layers[l];
    double local = ob_decibels(layer->sums.local.signal, layer->sums.local.noise);
    bool is_listed = count && study->layers[ranks[count - 1].layer].main_node == layer->main_node;
    if (layer->main_node != OB_ABSENT && local < LOSSLESS_DB && !is_listed)
      ranks[count++] = (ob_rank_record){l, -local, NAN, NAN};
  }
  qsort(ranks, count, sizeof *ranks, by_gain);
  return count;
}

// Plan 0 changes nothing.
static double gain_of(const ob_study *study, const ob_plan *plans, size_t index) {
  return ob_noise_gain(ob_plan_noise(study, &plans[0], false),
                       ob_plan_noise(study, &plans[index], false));
}

static ob_error *follow_up(ob_study *study) {
  ob_quant_record *record = study->record;
  size_t count = record->rank_count < FOLLOWED_UP ? record->rank_count : FOLLOWED_UP;
  ob_treatment floats[FOLLOWED_UP], wides[FOLLOWED_UP];
  ob_plan plans[1 + 2 * FOLLOWED_UP] = {{0}};
  for (size_t i = 0; i < count; i++) {
    size_t layer = record->ranking[i].layer;
    floats[i] = in_float(layer);
    plans[1 + 2 * i] = (ob_plan){floats, i ? i + 1 : 0};
    int32_t tensor = study->layers[layer].tensor;
    ob_grid grid;
    if (!ob_subject_grid(&study->quantised, tensor, &grid) ||
        ob_dtypes[study->quantised.graph->tensors[tensor].dtype].size > 1)
      continue;
    wides[i] = (ob_treatment){layer, .has_grid = true,
                              .grid = ob_grid_spanning(grid.low, grid.high, UINT16_MAX)};
    plans[2 + 2 * i] = (ob_plan){&wides[i], 1};
  }
  OB_TRY(ob_trials_run(study, plans, 1 + 2 * count, record->samples_tried));
  for (size_t i = 0; i < count; i++) {
    ob_rank_record *rank = &record->ranking[i];
    rank->joint_gain = i ? gain_of(study, plans, 1 + 2 * i) : rank->float_gain;
    if (plans[2 + 2 * i].count) rank->wide_gain = gain_of(study, plans, 2 + 2 * i);
  }
  return NULL;
}

// As many layers as fit the budget on a few samples; then as many samples as fit.
static size_t fit_budget(ob_study *study, const ob_rank_record *ranks) {
  ob_quant_record *record = study->record;
  double budget = ob_trials_budget(study), cost = (FOLLOWED_UP + 4) * ob_trial_cost(study, 0);
  double samples = fmin(WANTED_SAMPLES, (double)record->samples);
  size_t count = 0;
  for (; count < record->rankable; count++) {
    double more = ob_trial_cost(study, ranks[count].layer);
    if (count >= FEWEST_LAYERS && (cost + more) * samples > budget) break;
    cost += more;
  }
  record->samples_tried = ob_trials_samples(study, cost, budget);
  return count;
}

ob_error *ob_study_rank(ob_study *study) {
  ob_quant_record *record = study->record;
  ob_rank_record *ranks = record->ranking =
      OB_NEW(study->report, ob_rank_record, study->layer_count);
  record->rankable = list_candidates(study, ranks);
  size_t count = fit_budget(study, ranks);
  if (!count) return NULL;
  ob_treatment *treatments = OB_NEW(&study->arena, ob_treatment, count);
  ob_plan *plans = OB_NEW(&study->arena, ob_plan, count + 1);
  for (size_t i = 0; i < count; i++) {
    treatments[i] = in_float(ranks[i].layer);
    plans[i + 1] = (ob_plan){&treatments[i], 1};
  }
  OB_TRY(ob_trials_run(study, plans, count + 1, record->samples_tried));
  for (size_t i = 0; i < count; i++) {
    ranks[i].float_gain = gain_of(study, plans, i + 1);
    if (!isnan(ranks[i].float_gain)) ranks[record->rank_count++] = ranks[i];
  }
  qsort(ranks, record->rank_count, sizeof *ranks, by_gain);
  OB_TRY(follow_up(study));
  size_t inputs = study->layer_count - record->layer_count; // which the record lists apart
  for (size_t i = 0; i < record->rank_count; i++) ranks[i].layer -= inputs;
  return NULL;
}
