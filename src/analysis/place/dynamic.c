#include "analysis/place/dynamic.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/place/rules/demand.h"
#include "oracle/op.h"

// The runtime computes these while it prepares, if it knows their inputs by then.
static const char folded_kinds[] =
    "broadcast_args concatenation gather mul range reduce_prod reshape strided_slice tile";

// Its kernels for segments wait for all their inputs.
static bool decides_shape(const ob_node *node, const ob_op *op, size_t input) {
  return strstr(node->kind, "segment_") || (op->flags & OB_OP_DATA_SHAPED) ||
         (input < 32 && (op->shape_inputs >> input & 1));
}

// `dynamic_graphs` is NULL, or tells of each graph whether it has such a node.
static int32_t find_first(const ob_graph *graph, bool folds, const bool *dynamic_graphs) {
  bool *is_known = ob_alloc(graph->tensor_count, sizeof *is_known);
  for (size_t t = 0; t < graph->tensor_count; t++) is_known[t] = graph->tensors[t].data;
  int32_t first = OB_ABSENT;
  for (size_t n = 0; n < graph->node_count && first == OB_ABSENT; n++) {
    const ob_node *node = &graph->nodes[n];
    const ob_op *op = node->callee_count ? NULL : ob_op_find(node->kind);
    for (size_t c = 0; dynamic_graphs && node->output_count && c < node->callee_count; c++)
      if (dynamic_graphs[node->callees[c]]) first = (int32_t)n;
    bool knows_inputs = true;
    for (size_t i = 0; op && i < node->input_count; i++) {
      if (node->inputs[i] == OB_ABSENT || is_known[node->inputs[i]]) continue;
      knows_inputs = false;
      if (decides_shape(node, op, i)) first = (int32_t)n;
    }
    bool is_folded = folds && op &&
                     ((op->flags & OB_OP_SHAPE_ONLY) ||
                      (knows_inputs && ob_names_include(folded_kinds, node->kind)));
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) is_known[node->outputs[i]] = is_folded;
  }
  free(is_known);
  return first;
}

int32_t ob_first_dynamic_node(const ob_model *model, size_t graph, bool is_older_runtime) {
  bool *dynamic_graphs = ob_alloc(model->graph_count, sizeof *dynamic_graphs);
  for (size_t g = 0; g < model->graph_count; g++)
    dynamic_graphs[g] = find_first(&model->graphs[g], !is_older_runtime, NULL) != OB_ABSENT;
  int32_t first = find_first(&model->graphs[graph], !is_older_runtime, dynamic_graphs);
  free(dynamic_graphs);
  return first;
}
