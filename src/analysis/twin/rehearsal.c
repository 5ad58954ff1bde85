#include "analysis/twin/rehearsal.h"

// Moving values about changes their statistics by less than this.
static const double only_moved = 1e-9;

typedef struct ob_trail {
  bool is_new;  // it follows from the layer
  bool is_firm; // and from weights, or from another branch
  int depth;    // in heavy ops
} ob_trail;

static ob_trail trail_after(const ob_walk *walk, const ob_node *node, const ob_trail *trails) {
  ob_trail trail = {.is_firm = ob_node_is_heavy(node)};
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t input = node->inputs[i];
    if (input == OB_ABSENT) continue;
    const ob_array *value = &walk->values[input];
    trail.is_new |= trails[input].is_new;
    trail.is_firm |= trails[input].is_new ? trails[input].is_firm
                                          : value->data && ob_dtype_is_float(value->dtype) &&
                                                ob_array_count(value) > OB_MAX_RANK;
    if (trails[input].depth > trail.depth) trail.depth = trails[input].depth;
  }
  trail.depth += ob_node_is_heavy(node);
  return trail;
}

// An activation leaves its own result as it is, so that result would pass for its input as well.
static bool comes_later(const ob_walk *walk, int32_t tensor, int32_t later) {
  const ob_digest *a = &walk->digests[tensor], *b = &walk->digests[later];
  return a->values && b->values && !ob_digests_agree(a, b, only_moved);
}

ob_support ob_rehearse(const ob_walk *walk, int32_t tensor, const ob_view *view, int reach,
                       size_t *work) {
  const ob_graph *graph = walk->graph;
  ob_arena arena = {0};
  ob_machine *machine = ob_machine_fork(walk->machine);
  ob_array *values = ob_arena_copy(&arena, walk->values, graph->tensor_count * sizeof *values);
  ob_trail *trails = OB_NEW(&arena, ob_trail, graph->tensor_count);
  values[tensor] = ob_walk_view(walk, tensor, view, &arena);
  trails[tensor].is_new = true;
  *work += graph->tensor_count;

  ob_support support = OB_SUPPORT_NONE;
  bool is_decided = false;
  for (size_t n = 0; n < graph->node_count && !is_decided; n++) {
    const ob_node *node = &graph->nodes[n];
    ob_trail trail = trail_after(walk, node, trails);
    if (!trail.is_new) continue;
    if (trail.depth <= reach)
      ob_error_destroy(
          ob_step_from_start(machine, walk->comparison->graph_index, n, values, &arena));
    for (size_t i = 0; i < node->output_count && !is_decided; i++) {
      int32_t output = node->outputs[i];
      if (output == OB_ABSENT) continue;
      trails[output] = trail;
      if (trail.depth > reach || walk->origins[output] != OB_FROM_INPUTS) continue;
      ob_digest digest = ob_walk_digest(walk, output, &values[output], &arena);
      *work += digest.count;
      int32_t layer = ob_walk_find(walk, output, &digest).view.layer;
      if (layer == OB_ABSENT) continue;
      if (walk->originals[layer] == walk->originals[view->layer]) {
        is_decided = comes_later(walk, tensor, output);
        if (is_decided) support = OB_SUPPORT_NONE;
      } else if (!ob_walk_is_claimed(walk, layer)) {
        is_decided = trail.is_firm ||
                     (walk->comparison->ends[output] && ob_walk_result_of(walk, layer) != SIZE_MAX);
        support = is_decided ? OB_SUPPORT_FIRM : OB_SUPPORT_WEAK;
      }
    }
  }
  ob_machine_destroy(machine);
  ob_arena_clear(&arena);
  return support;
}
