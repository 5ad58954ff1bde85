// Local response normalisation as a sum of shifted squares.

#include "analysis/fix/rewrites/table.h"

enum { WIDEST_WINDOW = 33 };

static bool spell_out(ob_patch *patch) {
  const ob_node *node = patch->node;
  int32_t x = node->inputs[0];
  ob_shape padded = ob_patch_shape(patch, x);
  int axis = ob_node_attribute(node, "axis") ? 1 : padded.rank - 1;
  int64_t before = ob_node_integer(node, "radius", 0),
          after = ob_node_integer(node, "radius_after", before);
  if (padded.rank < 2 || padded.dims[axis] < 1 || before < 0 || before + after >= WIDEST_WINDOW ||
      !ob_patch_is_float(patch, x))
    return false;
  int64_t channels = padded.dims[axis], pairs[OB_MAX_RANK][2] = {{0}};
  pairs[axis][0] = before;
  pairs[axis][1] = after;
  padded.dims[axis] += before + after;
  ob_patch_take(patch, patch->index);
  int32_t squares = OB_EMIT(patch, "mul", OB_FRESH, x, x),
          amounts = ob_patch_pairs(patch, (int64_t *)pairs, padded.rank);
  squares = OB_EMIT(patch, "pad", ob_patch_like(patch, x, &padded), squares, amounts);
  int32_t sum = ob_patch_part(patch, squares, axis, 0, channels);
  for (int64_t i = 1; i <= before + after; i++)
    sum = OB_EMIT(patch, "add", OB_FRESH, sum, ob_patch_part(patch, squares, axis, i, channels));
  sum = OB_EMIT(patch, "mul", OB_FRESH, sum,
                ob_patch_scalar(patch, x, ob_node_real(node, "alpha", 0)));
  sum = OB_EMIT(patch, "add", OB_FRESH, sum,
                ob_patch_scalar(patch, x, ob_node_real(node, "bias", 0)));
  sum = OB_EMIT(patch, "pow", OB_FRESH, sum,
                ob_patch_scalar(patch, x, -ob_node_real(node, "beta", 0)));
  OB_EMIT(patch, "mul", node->outputs[0], x, sum);
  return true;
}

const ob_rewrite_rule ob_rewrite_response_norm = {
    "decompose-response-norm",
    "window-geometry attribute unsupported-op",
    "local_response_normalization",
    spell_out,
    {"wrote the normalisation as a sum of shifted squares"}};
