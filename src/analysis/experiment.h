// Experiments on a faulty unit: run it alone on its backend, and judge what comes out.
#pragma once

#include "analysis/cut.h"

typedef struct ob_experiment {
  const ob_comparison *comparison;
  ob_side *side;
  const ob_unit *unit;
  ob_cut cut; // built on the first run
  bool has_failed;
  const ob_exhibit *exhibits; // its ledger's, spread out, while the fault is being named
} ob_experiment;

ob_experiment ob_experiment_begin(const ob_comparison *comparison, ob_side *side,
                                  const ob_unit *unit);
void ob_experiment_end(ob_experiment *experiment);

// The unit's part of a run that has a value per tensor.
ob_exhibit ob_experiment_exhibit(const ob_experiment *experiment, const ob_array *values,
                                 ob_arena *arena);

// Runs the unit on `exhibit->values` and sets `exhibit->actual`. False if it can't be run.
bool ob_experiment_run(void *experiment, ob_arena *arena, ob_exhibit *exhibit);

// The unit's status on this one exhibit.
ob_status ob_experiment_judge(const ob_experiment *experiment, const ob_exhibit *exhibit);

// Runs the unit, and judges what it gives. Unchecked if it can't be run.
ob_status ob_experiment_try(ob_experiment *experiment, ob_arena *arena, ob_exhibit exhibit);
