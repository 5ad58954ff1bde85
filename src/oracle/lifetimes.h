// For a run of a graph's nodes in order: frees each result once no later node reads it.
#pragma once

#include "graph/graph.h"

typedef struct ob_lifetimes {
  const ob_graph *graph;
  ob_arena *arenas;     // per node: for its results
  int32_t *first_dying; // per node: a list of those that it is the last to read,
  int32_t *next_dying;  // linked through this
} ob_lifetimes;

// The graph's outputs and its state live until the end.
ob_lifetimes ob_lifetimes_begin(const ob_graph *graph, ob_arena *arena);

// Call it after each node, whether or not it ran.
void ob_lifetimes_pass(ob_lifetimes *lifetimes, size_t node);

void ob_lifetimes_end(ob_lifetimes *lifetimes);
