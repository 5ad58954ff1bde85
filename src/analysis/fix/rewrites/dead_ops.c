// Ops whose results nothing reads.

#include "analysis/fix/rewrites/table.h"
#include "oracle/op.h"

static bool is_pure(const ob_patch *patch, const ob_node *node) {
  const ob_op *op = ob_op_find(node->kind);
  for (size_t i = 0; i < node->output_count; i++)
    if (ob_patch_tensor(patch, node->outputs[i]).is_state) return false;
  return op && !(op->flags & OB_OP_EFFECTS) && !node->callee_count;
}

// What only dead ops read is dead too, so all go at once.
static bool drop_dead_ops(ob_patch *patch) {
  const ob_graph *graph = patch->graph;
  bool *is_needed = OB_NEW(patch->arena, bool, graph->tensor_count), is_any_dead = false;
  for (size_t i = 0; i < graph->output_count; i++) is_needed[graph->outputs[i]] = true;
  for (size_t n = graph->node_count; n--;) {
    const ob_node *node = &graph->nodes[n];
    bool is_live = !is_pure(patch, node);
    for (size_t i = 0; i < node->output_count; i++)
      is_live |= node->outputs[i] != OB_ABSENT && is_needed[node->outputs[i]];
    for (size_t i = 0; is_live && i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT) is_needed[node->inputs[i]] = true;
    if (!is_live) ob_patch_take(patch, (int32_t)n);
    is_any_dead |= !is_live;
  }
  return is_any_dead;
}

const ob_rewrite_rule ob_rewrite_dead_ops = {"drop-dead-ops",
                                             OB_FAILURES " stale-output",
                                             NULL,
                                             drop_dead_ops,
                                             {"dropped the ops whose results nothing reads"},
                                             .is_for_whole_graph = true};
