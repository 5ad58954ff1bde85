// A round of samples. The runtimes work on the next ones while the oracle deals with the last.
#pragma once

#include "analysis/comparison.h"

typedef void ob_sample_step(ob_comparison *comparison, ob_sample *sample);

typedef struct ob_round {
  const size_t *indices; // NULL means 0, 1, 2 and so on
  size_t count;
  size_t judged;        // `step` judges the first this many, if they never were
  ob_sample_step *step; // gets each sample once both sides have run it
} ob_round;

// It ends early when a side fails.
OB_MUST_USE ob_error *ob_round_run(ob_comparison *comparison, const ob_round *round);

// A step calls it before it builds or runs anything more, since some backends can only be trusted
// with one run at a time.
void ob_round_make_way(const ob_comparison *comparison);
