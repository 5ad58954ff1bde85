// Units of judgement: an op whose result is known, with the ops that lead to it from known tensors.
#pragma once

#include "graph/graph.h"

typedef struct ob_unit {
  const int32_t *nodes; // in execution order; the last is the head
  size_t node_count;
} ob_unit;

static inline int32_t ob_unit_head(const ob_unit *unit) {
  return unit->nodes[unit->node_count - 1];
}

// A unit for every node with a captured output or with effects, in execution order.
// `included` limits the nodes; NULL means all.
ob_unit *ob_units_plan(const ob_graph *graph, const bool *captured, const bool *included,
                       ob_arena *arena, size_t *out_count);

// Whether it must run exactly once and in order, because it touches variables or state.
bool ob_node_has_effects(const ob_graph *graph, const ob_node *node);

// Marks the nodes that only state or unpack constant weights. Runtimes fold these when they build,
// so their results are never exposed, and they are judged with the ops that read them.
bool *ob_weight_decoders(const ob_graph *graph, ob_arena *arena);

// Per node: its results follow from constants alone.
bool *ob_constant_nodes(const ob_graph *graph, ob_arena *arena);

// Per tensor: how many nodes read it. Being an output of the graph counts as one more.
size_t *ob_tensor_readers(const ob_graph *graph, ob_arena *arena);

// The first node from `start` on that reads a tensor, or OB_ABSENT.
int32_t ob_first_reader(const ob_graph *graph, int32_t tensor, size_t start);
