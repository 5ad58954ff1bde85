// What the tests of a trial share.
#pragma once

#include "analysis/trial.h"

// One more computation of the unit, which leaves the trial's values and machine as they were.
typedef struct ob_rerun {
  ob_trial *trial;
  ob_machine *machine;
  ob_arena arena;
  ob_buffer replaced; // ob_replaced entries
} ob_rerun;

typedef struct ob_replaced {
  int32_t tensor;
  ob_array value;
} ob_replaced;

ob_rerun ob_rerun_begin(ob_trial *trial);
void ob_rerun_end(ob_rerun *rerun);

// Runs the unit's first `count` nodes, into the trial's values.
OB_MUST_USE ob_error *ob_rerun_steps(ob_rerun *rerun, size_t count, ob_choice choice,
                                     ob_random *jitter);

// Computes one node from the trial's values. The results are in the call's arena.
OB_MUST_USE ob_error *ob_rerun_compute(ob_rerun *rerun, size_t member, ob_choice choice,
                                       ob_call *call, ob_result **out_results);

// Holds what the backend gave to `results`. `spreads` is NULL, or has an array per output.
ob_outcome ob_trial_compare(ob_trial *trial, const ob_call *call, const ob_result *results,
                            ob_tolerance tolerance, double *const *spreads);
