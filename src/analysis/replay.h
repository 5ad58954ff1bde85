// Step 5, attribution: the whole model in the oracle, rounding each op as one side was found to.
#pragma once

#include "analysis/comparison.h"
#include "base/parallel.h"

typedef struct ob_replay {
  ob_choice *choices; // per node
  bool is_complete;   // every op has a rule that gave its bytes
} ob_replay;

// From what the side's judge has found so far.
ob_replay ob_replay_plan(const ob_comparison *comparison, const ob_side *side);

// The outputs, in the sample's arena; NULL if the oracle can't run the sample.
const ob_array *ob_replay_run(const ob_comparison *comparison, ob_machine *machine,
                              ob_sample *sample);

// Has `task` do `count` runs of the model: a run for each thread, where state and size allow it.
void ob_replay_each(const ob_comparison *comparison, size_t count, ob_range_task *task,
                    void *context);

// Replays one side's samples. With state, they must come in order.
typedef struct ob_replayer {
  const ob_choice *choices; // borrowed
  ob_machine *machine;      // NULL if it is closed
} ob_replayer;

ob_replayer ob_replayer_open(const ob_comparison *comparison, const ob_choice *choices);
void ob_replayer_close(ob_replayer *replayer);

typedef struct ob_replayed {
  size_t index;              // of a screened sample
  bool reproduces[OB_ROLES]; // that side's replayer gives the outputs that the side gave
} ob_replayed;

// Fills `reproduces` for each side whose replayer is open.
OB_MUST_USE ob_error *ob_replay_samples(ob_comparison *comparison,
                                        const ob_replayer replayers[OB_ROLES], ob_replayed *samples,
                                        size_t count);

// How many runs of the oracle an optional experiment may take. It depends on the model alone.
size_t ob_replay_budget(const ob_comparison *comparison);
