// Products of two unsigned bytes take a kernel that has no 16-bit sums.

#include "analysis/fix/rewrites/table.h"
#include "analysis/fix/rewrites/weights.h"

static int32_t add_unsigned(ob_patch *patch, const ob_tensor *old) {
  ob_array from = ob_tensor_array(old), to = ob_array_create(patch->arena, OB_UINT8, &old->shape);
  for (size_t i = 0, count = ob_array_count(&to); i < count; i++)
    ob_array_set_integer(&to, i, (from.data ? ob_array_integer(&from, i) : 0) - INT8_MIN);
  return ob_patch_constant(patch, OB_ABSENT, &to);
}

static bool make_unsigned(ob_patch *patch) {
  ob_weights weights;
  if (!ob_find_signed_weights(patch, &weights) || !weights.link || weights.link->zero_point < 0)
    return false;
  ob_patch_visit(patch, weights.holder);
  const ob_node *node = patch->node;
  int at = weights.link->zero_point;
  ob_tensor values = ob_patch_tensor(patch, weights.tensor),
            zero_point = ob_patch_tensor(patch, ob_node_input(node, at));
  if (ob_node_input(node, at) == OB_ABSENT)
    zero_point.shape = ob_patch_tensor(patch, ob_node_input(node, weights.link->scale)).shape;
  else if (!zero_point.data)
    return false;
  size_t count = node->input_count > (size_t)at ? node->input_count : (size_t)at + 1;
  int32_t *inputs = OB_NEW(patch->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) inputs[i] = ob_node_input(node, (int)i);
  inputs[weights.position] = add_unsigned(patch, &values);
  inputs[at] = add_unsigned(patch, &zero_point);
  ob_patch_copy_node(patch, inputs, count, node->outputs, NULL, 0);
  return true;
}

const ob_rewrite_rule ob_rewrite_unsigned_weights = {
    "unsigned-weights",
    "saturation signedness",
    "conv_2d batch_matmul transpose_conv",
    make_unsigned,
    {"stored the same weights as uint8, in every op that could saturate",
     "stored the same weights as uint8, only where the fault showed"},
    .is_at_risk = ob_may_saturate};
