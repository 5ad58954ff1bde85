// A running sum as shifted additions: after the one that shifts by s, each element holds 2s terms.

#include "analysis/fix/rewrites/table.h"

static int32_t shift(ob_patch *patch, int32_t tensor, int axis, int64_t by, bool is_reversed) {
  ob_shape shape = ob_patch_shape(patch, tensor);
  int64_t pairs[OB_MAX_RANK][2] = {{0}};
  pairs[axis][is_reversed] = by;
  int32_t kept = ob_patch_part(patch, tensor, axis, is_reversed ? by : 0, shape.dims[axis] - by);
  int32_t amounts = ob_patch_pairs(patch, (int64_t *)pairs, shape.rank);
  return OB_EMIT(patch, "pad", ob_patch_like(patch, tensor, NULL), kept, amounts);
}

static bool add_shifted(ob_patch *patch) {
  const ob_node *node = patch->node;
  int32_t value = node->inputs[0];
  ob_shape shape = ob_patch_shape(patch, value);
  ob_array stated = ob_patch_values(patch, 1);
  if (!stated.data || ob_array_count(&stated) != 1 || ob_patch_tensor(patch, value).quant.count)
    return false;
  int64_t axis = ob_array_integer(&stated, 0);
  if (axis < 0) axis += shape.rank;
  if (axis < 0 || axis >= shape.rank || shape.dims[axis] < 2) return false;
  ob_shape raised = ob_shape_raised(&shape, 4); // the rank that accelerators handle best
  int along = (int)axis + raised.rank - shape.rank;
  bool is_reversed = ob_node_integer(node, "reverse", 0);
  ob_patch_take(patch, patch->index);
  if (raised.rank != shape.rank) value = ob_patch_reshape(patch, value, &raised, OB_FRESH);
  if (ob_node_integer(node, "exclusive", 0)) value = shift(patch, value, along, 1, is_reversed);
  for (int64_t by = 1; by < shape.dims[axis]; by *= 2) {
    bool is_last = 2 * by >= shape.dims[axis] && raised.rank == shape.rank;
    value = OB_EMIT(patch, "add", is_last ? node->outputs[0] : OB_FRESH, value,
                    shift(patch, value, along, by, is_reversed));
  }
  if (raised.rank != shape.rank) ob_patch_reshape(patch, value, &shape, node->outputs[0]);
  return true;
}

const ob_rewrite_rule ob_rewrite_scan = {"decompose-running-sum",
                                         "attribute op-skipped unsupported-op " OB_FAILURES,
                                         "cumsum",
                                         add_shifted,
                                         {"wrote the running sum as shifted additions"}};
