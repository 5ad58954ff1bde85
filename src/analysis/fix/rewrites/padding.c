// Padding that an op works out for itself.
#include <math.h>
#include <string.h>

#include "analysis/fix/rewrites/geometry.h"
#include "analysis/fix/rewrites/table.h"

enum { AS_AMOUNTS, AS_OP };

// For formats whose ops can list their amounts; those say where the channels are, too.
static bool state_amounts(ob_patch *patch, const ob_footprint *geometry) {
  if (!ob_node_attribute(patch->node, "channels_first") ||
      strcmp(ob_node_text(patch->node, "padding", ""), "explicit") == 0)
    return false;
  int64_t pads[2 * OB_WINDOW_AXES];
  for (int i = 0; i < geometry->count; i++) {
    pads[i] = geometry->axes[i].pad;
    pads[geometry->count + i] = geometry->axes[i].pad_after;
  }
  ob_patch_again(patch, ob_patch_inputs(patch), patch->node->outputs[0],
                 OB_LIST(ob_attribute, ob_patch_text("padding", "explicit"),
                         ob_patch_integers(patch, "pads", pads, 2 * (size_t)geometry->count)));
  return true;
}

// OB_ABSENT for real zero, which a pad has by default.
static int32_t border_value(ob_patch *patch, int32_t input) {
  const ob_node *node = patch->node;
  if (ob_patch_is(patch, "max_pool_2d")) return ob_patch_scalar(patch, input, -INFINITY);
  return node->operands ? ob_node_input(node, node->operands[0].zero_point) : OB_ABSENT;
}

static bool pad_first(ob_patch *patch, const ob_footprint *geometry) {
  if (ob_patch_is(patch, "average_pool_2d") &&
      !ob_node_integer(patch->node, "count_include_pad", 0))
    return false;
  int64_t pairs[OB_MAX_RANK][2] = {{0}};
  ob_shape padded = geometry->input;
  for (int i = 0; i < geometry->count; i++) {
    int axis = geometry->first + i;
    pairs[axis][0] = geometry->axes[i].pad;
    pairs[axis][1] = geometry->axes[i].pad_after;
    padded.dims[axis] += pairs[axis][0] + pairs[axis][1];
  }
  int32_t *inputs = ob_patch_inputs(patch),
          amounts = ob_patch_pairs(patch, (int64_t *)pairs, padded.rank);
  int32_t operands[] = {inputs[0], amounts, border_value(patch, inputs[0])};
  inputs[0] = ob_patch_op_with(patch, "pad", ob_patch_like(patch, inputs[0], &padded), operands,
                               operands[2] == OB_ABSENT ? 2 : 3, NULL);
  ob_attribute changes[] = {ob_patch_text("padding", "valid"), {"pads", OB_ATTRIBUTE_INTEGERS}};
  ob_patch_again(patch, inputs, patch->node->outputs[0], changes,
                 ob_node_attribute(patch->node, "pads") ? 2 : 1);
  return true;
}

static bool pad_explicitly(ob_patch *patch) {
  ob_footprint geometry;
  return ob_find_footprint(patch, &geometry) && geometry.is_padded &&
         (patch->variant == AS_AMOUNTS ? state_amounts : pad_first)(patch, &geometry);
}

const ob_rewrite_rule ob_rewrite_padding = {
    "explicit-pad",
    "window-geometry padding-value shape",
    OB_WINDOW_KINDS,
    pad_explicitly,
    {"stated the amounts of padding", "moved the padding into an op of its own"}};
