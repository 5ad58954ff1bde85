// Leaky rectifiers as max(x, 0) + slope * min(x, 0).

#include "analysis/fix/rewrites/table.h"

static bool spell_out(ob_patch *patch) {
  int32_t input = patch->node->inputs[0], result = patch->node->outputs[0];
  if (!ob_patch_is_float(patch, input)) return false;
  int32_t slope = ob_patch_is(patch, "prelu")
                      ? ob_patch_operand(patch, 1)
                      : ob_patch_scalar(patch, input, ob_node_real(patch->node, "alpha", 0));
  ob_shape slopes = ob_patch_shape(patch, slope),
           raised = ob_shape_raised(&slopes, ob_patch_shape(patch, result).rank);
  if (slopes.rank > 1) slope = ob_patch_reshape(patch, slope, &raised, OB_FRESH);
  ob_patch_take(patch, patch->index);
  int32_t above = OB_EMIT(patch, "relu", OB_FRESH, input);
  int32_t below = OB_EMIT(patch, "minimum", OB_FRESH, input, ob_patch_scalar(patch, input, 0));
  below = OB_EMIT(patch, "mul", ob_patch_like(patch, result, NULL), below, slope);
  OB_EMIT(patch, "add", result, above, below);
  return true;
}

const ob_rewrite_rule ob_rewrite_slopes = {
    "decompose-rectifier",
    "op-skipped attribute broadcast unsupported-op " OB_FAILURES,
    "leaky_relu prelu",
    spell_out,
    {"wrote it as max(x, 0) + slope * min(x, 0)"}};
