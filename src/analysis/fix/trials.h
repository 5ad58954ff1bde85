// The inputs on which the oracle compares two models, and the comparisons.
#pragma once

#include "data/samples.h"
#include "formats/edit.h"
#include "report/fix.h"

// The user's first samples, and then fresh ones that the oracle can run.
typedef struct ob_trials {
  size_t graph;
  ob_array **inputs;
  size_t count, fresh;
  // The first sample, resized along each dynamic dimension; NULL if none runs. The larger one is
  // the last of `inputs`; the smaller one only tells shapes.
  ob_array *larger, *smaller;
} ob_trials;

OB_MUST_USE ob_error *ob_trials_open(const ob_model *model, size_t graph, ob_samples *samples,
                                     ob_arena *arena, ob_trials *out_trials);

// Per tensor, with -1 for each dimension that may follow a dynamic one. Rank -1 if not known.
const ob_shape *ob_trials_shapes(const ob_trials *trials, const ob_model *model, ob_arena *arena);

// Runs `new`, which `edit` made of `old`, op by op on the old one's values. Fails with the reason
// unless each tensor that both have is the same, or within the old op's bound for rounding.
OB_MUST_USE ob_error *ob_trials_prove(const ob_trials *trials, const ob_model *old,
                                      const ob_model *new, const ob_edit *edit);

// Runs both from end to end.
OB_MUST_USE ob_error *ob_trials_measure(const ob_trials *trials, const ob_model *old,
                                        const ob_model *new, ob_fix_distance *out_distance);
