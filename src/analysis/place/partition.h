// How a runtime cuts a graph into runs of nodes that are all delegated, or all not.
#pragma once

#include "graph/graph.h"

// Gives each taken node its partition, counted from 0, and the others OB_ABSENT. Returns how many
// there are. Nodes are reordered as far as their data and their side effects allow.
size_t ob_partition(const ob_graph *graph, const bool *taken, int32_t *out_partitions);

// Unmarks the nodes outside the `limit` partitions with most nodes; 0 is no limit.
void ob_partition_limit(const ob_graph *graph, size_t limit, bool *taken);
