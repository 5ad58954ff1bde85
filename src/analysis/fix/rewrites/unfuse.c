// A fused activation as an op of its own. A clamp commutes with rounding, so bytes stay the same.
#include <string.h>

#include "analysis/fix/rewrites/table.h"

enum { AS_ITSELF, AS_LIMITS };

static const struct clamp {
  const char *kind;
  double low, high; // 0 for no upper limit
} clamps[] = {{"relu", 0, 0}, {"relu6", 0, 6}, {"relu_n1_to_1", -1, 1}};

static int32_t limit(ob_patch *patch, int32_t like, double real) {
  ob_quant quant = ob_patch_tensor(patch, like).quant;
  return ob_patch_scalar(
      patch, like, quant.count ? real / quant.scales[0] + (double)quant.zero_points[0] : real);
}

static bool unfuse(ob_patch *patch) {
  const char *name = ob_node_text(patch->node, "activation", "none");
  const struct clamp *clamp = clamps;
  while (clamp < clamps + OB_COUNT(clamps) && strcmp(clamp->kind, name) != 0) clamp++;
  // With links, the op is one that can't be without its activation.
  if (clamp == clamps + OB_COUNT(clamps) || patch->node->operands) return false;
  int32_t result = patch->node->outputs[0];
  int32_t raw = ob_patch_again(patch, ob_patch_inputs(patch), OB_FRESH,
                               OB_LIST(ob_attribute, ob_patch_text("activation", "none")));
  if (patch->variant == AS_ITSELF) {
    OB_EMIT(patch, clamp->kind, result, raw);
    return true;
  }
  if (clamp->high > 0)
    raw = OB_EMIT(patch, "minimum", OB_FRESH, raw, limit(patch, raw, clamp->high));
  OB_EMIT(patch, "maximum", result, raw, limit(patch, raw, clamp->low));
  return true;
}

const ob_rewrite_rule ob_rewrite_unfuse = {
    "unfuse-activation",
    "activation unsupported-op",
    OB_WINDOW_KINDS
    " transpose_conv conv_3d fully_connected add sub mul div concatenation l2_pool_2d",
    unfuse,
    {"made the fused activation an op of its own",
     "made the fused activation a minimum and a maximum"}};
