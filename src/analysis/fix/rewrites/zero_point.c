// A zero point that the file leaves to its default, which also leaves the type unsaid.

#include "analysis/fix/rewrites/table.h"

static bool state_zero_point(ob_patch *patch) {
  const ob_node *node = patch->node;
  bool is_decoder = ob_patch_is(patch, "dequantize");
  const ob_link *link = is_decoder ? node->operands : node->results;
  if (!link || link->zero_point < 0 || ob_node_input(node, link->zero_point) != OB_ABSENT)
    return false;
  ob_shape shape = ob_patch_shape(patch, ob_node_input(node, link->scale));
  int32_t stored = is_decoder ? ob_patch_operand(patch, 0) : node->outputs[0];
  if (ob_patch_tensor(patch, stored).bits) return false;
  size_t count = (size_t)link->zero_point + 1;
  int32_t *inputs = OB_NEW(patch->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) inputs[i] = ob_node_input(node, (int)i);
  inputs[link->zero_point] = ob_patch_filled(patch, stored, &shape, 0);
  ob_patch_copy_node(patch, inputs, count, node->outputs, NULL, 0);
  return true;
}

const ob_rewrite_rule ob_rewrite_zero_point = {"explicit-zero-point",
                                               "signedness zero-point fusion",
                                               "dequantize quantize",
                                               state_zero_point,
                                               {"stated the zero point, and so its type"}};
