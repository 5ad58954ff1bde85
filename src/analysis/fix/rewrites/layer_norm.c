// Layer normalisation in two passes, so that the variance is taken of centred values.

#include "analysis/fix/rewrites/table.h"

enum { GAIN = 1, SHIFT };

static bool centre_first(ob_patch *patch) {
  const ob_node *node = patch->node;
  int32_t x = ob_patch_operand(patch, 0), result = node->outputs[0];
  int32_t gain = ob_patch_operand(patch, GAIN), shift = ob_patch_operand(patch, SHIFT);
  int rank = ob_patch_shape(patch, x).rank;
  int64_t axis = ob_node_integer(node, "axis", -1);
  if (axis < 0) axis += rank;
  if (node->output_count != 1 || node->operands || axis < 0 || axis >= rank) return false;
  int32_t centred =
      OB_EMIT(patch, "sub", OB_FRESH, x, ob_patch_reduce(patch, "mean", x, (int)axis, rank));
  if (!patch->variant) {
    int32_t *inputs = ob_patch_inputs(patch);
    inputs[0] = centred;
    ob_patch_again(patch, inputs, result, NULL, 0);
    return true;
  }
  ob_patch_take(patch, patch->index);
  int32_t variance = ob_patch_reduce(
      patch, "mean", OB_EMIT(patch, "mul", OB_FRESH, centred, centred), (int)axis, rank);
  variance = OB_EMIT(patch, "add", OB_FRESH, variance,
                     ob_patch_scalar(patch, x, ob_node_real(node, "epsilon", 0)));
  int32_t normal =
      OB_EMIT(patch, "div", OB_FRESH, centred, OB_EMIT(patch, "sqrt", OB_FRESH, variance));
  normal = OB_EMIT(patch, "mul", shift == OB_ABSENT ? result : OB_FRESH, normal, gain);
  if (shift != OB_ABSENT) OB_EMIT(patch, "add", result, normal, shift);
  return true;
}

const ob_rewrite_rule ob_rewrite_layer_norm = {
    "two-pass-norm",
    "cancellation non-finite attribute unsupported-op",
    "layer_norm",
    centre_first,
    {"subtracted the mean first", "wrote the normalisation with means and element-wise ops"}};
