// The oracle as an interpreter of whole graphs, with their state.
#pragma once

#include "oracle/op.h"

typedef struct ob_machine ob_machine;

// With a NULL profile it computes each op's definition. `model` must outlive it.
ob_machine *ob_machine_create(const ob_model *model, const ob_profile *profile);
void ob_machine_destroy(ob_machine *machine); // accepts NULL

// Another machine with a copy of this one's state and variables, and nothing else of it but the
// cache of packed weights. So forks of an unused machine are quicker than new ones, on any thread.
ob_machine *ob_machine_fork(const ob_machine *machine);

// As ob_machine_create. If `unused` is a machine of the same model, it is a fork of that.
ob_machine *ob_machine_create_beside(const ob_machine *unused, const ob_model *model,
                                     const ob_profile *profile);

// Overrides the profile in one graph, with a choice per node. The array is borrowed.
void ob_machine_set_choices(ob_machine *machine, size_t graph, const ob_choice *choices);

// How runs with jitter move results: see ob_result_jitter. `precision` may be NULL.
void ob_machine_set_jitter(ob_machine *machine, const ob_float_format *precision, int lean);

// Inputs and outputs are in the graph's order; the outputs' data is put in `arena`. With `jitter`
// every op's result is moved at random within its bound. Kernels may call it for their callees.
OB_MUST_USE ob_error *ob_machine_run(ob_machine *machine, size_t graph, const ob_array *inputs,
                                     ob_random *jitter, ob_arena *arena, ob_array *out_outputs);

// For running a graph node by node: a value per tensor, with constants and state filled in.
ob_array *ob_machine_values(ob_machine *machine, size_t graph, ob_arena *arena);

// Computes one node's definition from `values`. The caller has set the call's `arena`,
// `wants_bounds`, `jitter` and perhaps `may_be_lean`; callees run under `profile`.
OB_MUST_USE ob_error *ob_machine_compute(ob_machine *machine, size_t graph, size_t node,
                                         const ob_array *values, const ob_profile *profile,
                                         ob_call *call);

// Runs one node, and puts its outputs into `values`, with their data in `arena`.
OB_MUST_USE ob_error *ob_machine_step(ob_machine *machine, size_t graph, size_t node,
                                      ob_choice choice, ob_random *jitter, ob_array *values,
                                      ob_arena *arena);

// Keeps the state tensors among `values` for the graph's next run.
void ob_machine_keep_state(ob_machine *machine, size_t graph, const ob_array *values);

const ob_graph *ob_machine_graph(const ob_machine *machine); // of the node being computed
const ob_model *ob_machine_model(const ob_machine *machine);
const ob_profile *ob_machine_profile(const ob_machine *machine);

// Variables, which outlive a run. A name gives the same handle every time.
int32_t ob_machine_variable(ob_machine *machine, const char *name);
const ob_array *ob_machine_read(const ob_machine *machine, int32_t handle); // NULL if never written
OB_MUST_USE ob_error *ob_machine_write(ob_machine *machine, int32_t handle, const ob_array *value);

// Counts one trip of a loop, and fails past the limit for one run.
OB_MUST_USE ob_error *ob_machine_count_trip(ob_machine *machine);
