// Step 5, attribution: the whole model in the oracle, rounding each op as one side was found to.
#pragma once

#include "analysis/comparison.h"

typedef struct ob_replay {
  ob_choice *choices; // per node
  bool is_complete;   // every op has a rule that gave its bytes
} ob_replay;

// From what the side's judge has found so far.
ob_replay ob_replay_plan(const ob_comparison *comparison, const ob_side *side);

// A machine that follows `choices`, which must outlive it. The caller destroys it.
ob_machine *ob_replay_machine(const ob_comparison *comparison, const ob_choice *choices);

// The outputs, in the sample's arena; NULL if the oracle can't run the sample.
const ob_array *ob_replay_run(const ob_comparison *comparison, ob_machine *machine,
                              ob_sample *sample);

// Whether the machine gives the outputs that a side gave on this screened sample.
bool ob_replay_reproduces(const ob_comparison *comparison, ob_machine *machine, ob_sample *sample,
                          ob_role role);

// How many runs of the oracle an optional experiment may take. It depends on the model alone.
size_t ob_replay_budget(const ob_comparison *comparison);
