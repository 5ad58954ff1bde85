// The oracle as an interpreter of whole graphs, with their state.
#pragma once

#include "oracle/kernel.h"

typedef struct ob_machine ob_machine;

// With a NULL profile it computes each op's definition. `model` must outlive it.
ob_machine *ob_machine_create(const ob_model *model, const ob_profile *profile);
void ob_machine_destroy(ob_machine *machine); // accepts NULL

// Overrides the profile in one graph: a rule per node, or NULL. The array is borrowed.
void ob_machine_set_rules(ob_machine *machine, size_t graph, const ob_rule *const *rules);

// Inputs and outputs are in the graph's order; the outputs' data is put in `arena`. With `jitter`
// every op's result is moved at random within its bound. Kernels may call it for their callees.
OB_MUST_USE ob_error *ob_machine_run(ob_machine *machine, size_t graph, const ob_array *inputs,
                                     ob_random *jitter, ob_arena *arena, ob_array *out_outputs);

const ob_model *ob_machine_model(const ob_machine *machine);
const ob_profile *ob_machine_profile(const ob_machine *machine);
// Returns the previous one, for a rule that runs callees as some profile does.
const ob_profile *ob_machine_set_profile(ob_machine *machine, const ob_profile *profile);

// Variables, which outlive a run. A name gives the same handle every time.
int32_t ob_machine_variable(ob_machine *machine, const char *name);
const ob_array *ob_machine_read(const ob_machine *machine, int32_t handle); // NULL if never written
OB_MUST_USE ob_error *ob_machine_write(ob_machine *machine, int32_t handle, const ob_array *value);

// Counts one trip of a loop, and fails past the limit for one run.
OB_MUST_USE ob_error *ob_machine_count_trip(ob_machine *machine);
