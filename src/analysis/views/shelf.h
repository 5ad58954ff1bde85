// Holds the tensors that a page compares: in memory up to a budget, and past it in a file.
#pragma once

#include "graph/graph.h"

typedef struct ob_shelf {
  ob_arena *arena; // owns all that is kept
  size_t room;     // bytes that may still go to memory
  char *slab;      // the unused part of the newest file
  size_t slab_size;
} ob_shelf;

// A copy; NULL data stays NULL.
ob_array ob_shelf_keep(ob_shelf *shelf, const ob_array *array);

// Moves the results of a node that has just run out of `scratch`, which is left empty.
void ob_shelf_keep_results(ob_shelf *shelf, const ob_graph *graph, const ob_node *node,
                           ob_array *values, ob_arena *scratch);
