// Accelerators hold tensors as batch, height, width and channels, and map other ranks onto those.

#include "analysis/fix/rewrites/table.h"
#include "analysis/place/rules/demand.h"

enum { NATIVE_RANK = 4 };

#define UNARY_KINDS                                                                                \
  "softmax log_softmax l2_normalization logistic tanh relu relu6 leaky_relu hard_swish abs neg "   \
  "exp log sqrt rsqrt square"
#define PAD_KINDS "pad mirror_pad"
#define AXIS_KINDS "cumsum sum mean reduce_max reduce_min reduce_prod"

// Operand 1 holds pairs of amounts, a permutation, or axes.
static int32_t shift_axes(ob_patch *patch, int added) {
  ob_array old = ob_patch_values(patch, 1);
  bool is_pad = ob_names_include(PAD_KINDS, patch->node->kind);
  size_t count = ob_array_count(&old), skipped = is_pad ? 2 * (size_t)added
                                                 : ob_patch_is(patch, "transpose") ? (size_t)added
                                                                                   : 0;
  int64_t values[2 * NATIVE_RANK] = {0};
  patch->has_failed |= !old.data || skipped + count > OB_COUNT(values) || patch->node->operands;
  if (patch->has_failed) return 0;
  for (size_t i = 0; !is_pad && i < skipped; i++) values[i] = (int64_t)i;
  for (size_t i = 0; i < count; i++) {
    int64_t value = ob_array_integer(&old, i);
    values[skipped + i] = is_pad ? value : value < 0 ? value + NATIVE_RANK : value + added;
  }
  if (is_pad) return ob_patch_pairs(patch, values, NATIVE_RANK);
  if (!old.shape.rank) return ob_patch_scalar(patch, ob_patch_operand(patch, 1), (double)values[0]);
  return ob_patch_indices(patch, values, skipped + count);
}

static bool raise_rank(ob_patch *patch) {
  const ob_node *node = patch->node;
  int32_t *inputs = ob_patch_inputs(patch), result = node->outputs[0];
  ob_shape shape = ob_patch_shape(patch, result);
  bool has_axes = ob_names_include(PAD_KINDS " transpose " AXIS_KINDS, node->kind);
  int rank = has_axes ? ob_patch_shape(patch, inputs[0]).rank : shape.rank;
  if (rank < 0 || rank >= NATIVE_RANK || shape.rank < 0 || node->output_count != 1) return false;
  int added = NATIVE_RANK - rank;
  for (size_t i = 0; i < (has_axes ? 1 : ob_operand_count(node)); i++) {
    int32_t operand = ob_patch_operand(patch, i);
    ob_shape own = ob_patch_shape(patch, operand), raised = ob_shape_raised(&own, NATIVE_RANK);
    if (operand == OB_ABSENT) return false;
    inputs[ob_patch_position(patch, i)] = ob_patch_reshape(patch, operand, &raised, OB_FRESH);
  }
  if (has_axes && node->input_count < 2) return false;
  if (has_axes) inputs[1] = shift_axes(patch, added);
  int64_t axis = ob_node_integer(node, "axis", -1);
  ob_attribute along = ob_patch_integers(patch, "axis", OB_LIST(int64_t, axis + added));
  ob_shape raised = ob_shape_raised(&shape, shape.rank + added);
  int32_t high =
      ob_patch_again(patch, inputs, ob_patch_like(patch, result, &raised), &along, axis >= 0);
  ob_patch_reshape(patch, high, &shape, result);
  return true;
}

const ob_rewrite_rule ob_rewrite_rank = {
    "raise-rank",
    "layout window-geometry broadcast op-skipped partial-write unsupported-op " OB_FAILURES,
    OB_BINARY_KINDS " " UNARY_KINDS " " PAD_KINDS " " AXIS_KINDS
                    " transpose concatenation batch_matmul",
    raise_rank,
    {"ran the op on four axes, between reshapes"}};
