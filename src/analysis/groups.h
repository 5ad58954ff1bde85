// A runtime folds a quantised group into an integer kernel only while nobody looks inside it, or
// even at its result. So one more build holds every group of the model, side by side, and each is
// fed with the exposed run's tensors and judged as the kernel that it has become.
#pragma once

#include "analysis/cut.h"

typedef struct ob_groups {
  ob_cut *lanes; // planned, and built together
  size_t count;
  ob_model *model;
  ob_session *session;
  ob_judge *judge; // NULL if the model has no groups, or they have never run
  ob_error *error; // why they don't run
} ob_groups;

// `captured` is the exposed run. The first call builds the side's groups.
void ob_groups_judge(const ob_comparison *comparison, ob_side *side, size_t sample,
                     const ob_array *captured);
void ob_groups_close(ob_groups *groups);

// Per tensor: what the groups give on the exposed run's values. NULL if they don't run.
const ob_array *ob_groups_run(const ob_comparison *comparison, ob_groups *groups,
                              const ob_array *captured, ob_arena *arena);

static inline ob_judge *ob_groups_judge_of(const ob_side *side) {
  return side->groups ? side->groups->judge : NULL;
}
