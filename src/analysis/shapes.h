// The shapes that a graph's tensors will have, which a file need not state truly.
#pragma once

#include "oracle/machine.h"

// A shape per tensor for inputs shaped like these, from one run of the oracle. Rank -1 marks a
// shape that can change from sample to sample, or that the oracle could not work out.
// `out_foldable` marks the tensors whose values are the same for all such inputs.
ob_shape *ob_shapes_infer(const ob_model *model, size_t graph, const ob_array *inputs,
                          ob_arena *arena, bool **out_foldable);

// Runs one node. Where the oracle can't, its outputs are zeros of the stored shapes, and it is
// false.
bool ob_step_or_zeros(ob_machine *machine, size_t graph, size_t node, ob_array *values,
                      ob_arena *arena);

// Runs every node so, and gives a value per tensor.
ob_array *ob_run_or_zeros(ob_machine *machine, size_t graph, const ob_array *inputs,
                          ob_arena *arena);

// A measure of one run's work that is the same on every machine.
size_t ob_shapes_cost(const ob_graph *graph, const ob_shape *shapes);
