// What aligning needs to know about a graph.
#pragma once

#include "oracle/machine.h"

// What a tensor's values depend on, from least to most.
typedef enum ob_origin { OB_FROM_CONSTANTS, OB_FROM_SHAPES, OB_FROM_INPUTS } ob_origin;

ob_origin *ob_tensor_origins(const ob_graph *graph, ob_arena *arena);
bool ob_node_varies(const ob_node *node, const ob_origin *origins);

// Whether it sums many products, as a convolution does. Such ops cost most, and nothing but their
// true input gives their result.
bool ob_node_is_heavy(const ob_node *node);

bool ob_graph_is_quantised(const ob_graph *graph);
const ob_float_format *ob_graph_short_format(const ob_graph *graph); // fp16, bf16 or NULL

// "Conv(strides=2x2, group=1)"
const char *ob_node_describe(const ob_node *node, ob_arena *arena);

// Runs one node from the state that the model starts in. If the oracle can't, its outputs get NULL
// data.
OB_MUST_USE ob_error *ob_step_from_start(ob_machine *machine, size_t graph, size_t node,
                                         ob_array *values, ob_arena *arena);
