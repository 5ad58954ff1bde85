#include "analysis/place/partition.h"

#include <stdlib.h>

static bool has_resource(const ob_graph *graph, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT && graph->tensors[tensors[i]].dtype == OB_RESOURCE) return true;
  return false;
}

// Subsets alternate between taken and not, starting as node 0 is, and each grabs every node of its
// kind that is ready. So a node joins the first one of its kind that is not before its inputs'.
size_t ob_partition(const ob_graph *graph, const bool *taken, int32_t *out_partitions) {
  int32_t *ready = ob_alloc(graph->tensor_count, sizeof *ready), last_effect = 0;
  size_t count = 0;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    bool has_effects = node->callee_count || has_resource(graph, node->inputs, node->input_count) ||
                       has_resource(graph, node->outputs, node->output_count);
    int32_t subset = has_effects ? last_effect : 0;
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT && ready[node->inputs[i]] > subset)
        subset = ready[node->inputs[i]];
    subset += subset % 2 != (taken[n] != taken[0]);
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) ready[node->outputs[i]] = subset;
    if (has_effects) last_effect = subset;
    out_partitions[n] = taken[n] ? subset / 2 : OB_ABSENT;
    if (taken[n] && (size_t)subset / 2 >= count) count = (size_t)subset / 2 + 1;
  }
  free(ready);
  return count;
}

typedef struct share {
  size_t partition, nodes;
} share;

static int larger_first(const void *left, const void *right) {
  const share *a = left, *b = right;
  if (a->nodes != b->nodes) return a->nodes > b->nodes ? -1 : 1;
  return a->partition < b->partition ? -1 : 1;
}

void ob_partition_limit(const ob_graph *graph, size_t limit, bool *taken) {
  ob_arena scratch = {0};
  int32_t *partitions = OB_NEW(&scratch, int32_t, graph->node_count);
  size_t count = ob_partition(graph, taken, partitions);
  share *shares = OB_NEW(&scratch, share, count);
  bool *is_kept = OB_NEW(&scratch, bool, count);
  for (size_t p = 0; p < count; p++) shares[p].partition = p;
  for (size_t n = 0; n < graph->node_count; n++)
    if (taken[n]) shares[partitions[n]].nodes++;
  qsort(shares, count, sizeof *shares, larger_first);
  for (size_t i = 0; i < count; i++) is_kept[shares[i].partition] = !limit || i < limit;
  for (size_t n = 0; n < graph->node_count; n++) taken[n] = taken[n] && is_kept[partitions[n]];
  ob_arena_clear(&scratch);
}
