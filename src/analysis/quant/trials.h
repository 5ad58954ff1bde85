// Runs of the quantised model with some layers changed, and what that does to its outputs.
#pragma once

#include "analysis/quant/study.h"

typedef struct ob_treatment {
  size_t layer;
  bool is_in_float;        // the float layer computes it,
  const ob_array *weights; // with these in place of its tensor `replaced`, unless NULL
  int32_t replaced;
  bool has_grid; // its result is put on `grid`, not on its own, and reaches its readers so
  ob_grid grid;
} ob_treatment;

typedef struct ob_plan {
  const ob_treatment *treatments;
  size_t count;
  ob_power *powers; // per gauge; set by ob_trials_run
} ob_plan;

// The noise of the scores, or of the outputs themselves, as a share of their signal.
double ob_plan_noise(const ob_study *study, const ob_plan *plan, bool is_final);
double ob_noise_gain(double before, double after); // in decibels

// Each plan on the same `samples`, which are spread over all.
OB_MUST_USE ob_error *ob_trials_run(ob_study *study, ob_plan *plans, size_t count, size_t samples);

// About how many operations a sample takes, with a change at this layer.
double ob_trial_cost(const ob_study *study, size_t layer);
double ob_trials_budget(const ob_study *study);
size_t ob_trials_samples(const ob_study *study, double cost, double budget);

// ranking.c, diagnose.c
OB_MUST_USE ob_error *ob_study_rank(ob_study *study);
OB_MUST_USE ob_error *ob_study_diagnose(ob_study *study);
