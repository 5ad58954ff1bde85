// Ops that cut or stack tensors, as slices, reshapes and a concatenation.

#include "analysis/fix/rewrites/table.h"

static int read_axis(const ob_patch *patch, int rank) {
  int64_t axis = ob_node_integer(patch->node, "axis", 0);
  if (ob_patch_is(patch, "split") || ob_patch_is(patch, "split_v")) {
    ob_array stated = ob_patch_values(patch, ob_patch_is(patch, "split") ? 1 : 2);
    axis = stated.data && ob_array_count(&stated) == 1 ? ob_array_integer(&stated, 0) : rank;
  }
  if (axis < 0) axis += rank;
  return axis >= 0 && axis < rank ? (int)axis : -1;
}

static bool stack(ob_patch *patch) {
  const ob_node *node = patch->node;
  ob_shape shape = ob_patch_shape(patch, node->outputs[0]);
  int axis = read_axis(patch, shape.rank);
  if (axis < 0) return false;
  shape.dims[axis] = 1;
  int32_t *parts = ob_patch_inputs(patch);
  for (size_t i = 0; i < node->input_count; i++)
    parts[i] = ob_patch_reshape(patch, parts[i], &shape, OB_FRESH);
  ob_patch_join(patch, parts, node->input_count, axis, node->outputs[0]);
  return true;
}

static bool cut(ob_patch *patch) {
  const ob_node *node = patch->node;
  int32_t input = ob_patch_operand(patch, 0);
  int axis = read_axis(patch, ob_patch_shape(patch, input).rank);
  if (axis < 0) return false;
  int64_t begins[OB_MAX_RANK] = {0};
  for (size_t i = 0; i < node->output_count; i++) {
    ob_shape shape = ob_patch_shape(patch, node->outputs[i]);
    if (ob_patch_is(patch, "unpack")) {
      ob_patch_reshape(patch, ob_patch_part(patch, input, axis, (int64_t)i, 1), &shape,
                       node->outputs[i]);
      continue;
    }
    if (shape.rank <= axis || shape.dims[axis] < 1) return false;
    ob_patch_slice(patch, input, begins, NULL, &shape, node->outputs[i]);
    begins[axis] += shape.dims[axis];
  }
  return true;
}

static bool spell_out(ob_patch *patch) {
  ob_patch_take(patch, patch->index);
  return ob_patch_is(patch, "pack") ? stack(patch) : cut(patch);
}

const ob_rewrite_rule ob_rewrite_pieces = {"decompose-pieces",
                                           "unsupported-op layout",
                                           "pack unpack split split_v",
                                           spell_out,
                                           {"wrote it with slices, reshapes or a concatenation"}};
