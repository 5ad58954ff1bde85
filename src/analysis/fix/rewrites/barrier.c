// A copy between ops that are wrong only together. Optimisers remove identities, reshapes and
// products with 1, but not the maximum of a tensor and itself, nor a negation and its undoing.

#include "analysis/fix/rewrites/table.h"

enum { NEXT_TO_OP, EVERYWHERE, NEGATIONS, EVERY_INPUT };

static bool is_involved(const ob_finding *finding, int32_t node) {
  for (size_t i = 0; i < finding->op_count; i++)
    if (finding->ops[i] == node) return true;
  return finding->has_trigger && finding->trigger == node;
}

static int32_t copy_of(ob_patch *patch, int32_t tensor) {
  if (patch->variant != NEGATIONS) return OB_EMIT(patch, "maximum", OB_FRESH, tensor, tensor);
  return OB_EMIT(patch, "neg", OB_FRESH, OB_EMIT(patch, "neg", OB_FRESH, tensor));
}

// Guards the inputs that come from `source`, or with OB_ABSENT from any op of the finding.
static bool guard_inputs(ob_patch *patch, int32_t reader, int32_t source) {
  if (patch->is_touched[reader]) return false;
  ob_patch_visit(patch, reader);
  const ob_node *node = patch->node;
  int32_t *inputs = ob_patch_inputs(patch);
  bool is_guarded = false;
  for (size_t i = 0; i < node->input_count && !node->callee_count; i++) {
    int32_t producer = inputs[i] == OB_ABSENT ? OB_ABSENT : patch->producers[inputs[i]];
    ob_tensor own = ob_patch_tensor(patch, inputs[i]);
    bool is_wanted = source != OB_ABSENT
                         ? producer == source
                         : patch->variant == EVERY_INPUT || is_involved(patch->finding, producer);
    if (producer == OB_ABSENT || !is_wanted || own.data ||
        !(ob_patch_is_float(patch, inputs[i]) ||
          (own.quant.count == 1 && patch->variant != NEGATIONS)))
      continue;
    inputs[i] = copy_of(patch, inputs[i]);
    is_guarded = true;
  }
  if (is_guarded) ob_patch_copy_node(patch, inputs, node->input_count, node->outputs, NULL, 0);
  return is_guarded;
}

static bool add_barriers(ob_patch *patch) {
  const ob_finding *finding = patch->finding;
  int32_t main_op = patch->index;
  if (main_op != finding->main_op || (patch->variant == EVERYWHERE && finding->op_count < 3))
    return false;
  if (patch->variant == NEXT_TO_OP && guard_inputs(patch, main_op, OB_ABSENT)) return true;
  bool is_guarded = false;
  for (int32_t n = 0; (size_t)n < patch->graph->node_count; n++)
    if (is_involved(finding, n))
      is_guarded |= guard_inputs(patch, n, patch->variant == NEXT_TO_OP ? main_op : OB_ABSENT);
  return is_guarded;
}

const ob_rewrite_rule ob_rewrite_barrier = {
    "fusion-barrier",
    "fusion",
    NULL,
    add_barriers,
    {"kept the op from being fused, with max(x, x) beside it",
     "kept the ops from being fused, with max(x, x) between them all",
     "kept the ops from being fused, with two negations between them",
     "put max(x, x) before every input of the ops"}};
