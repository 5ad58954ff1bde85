// Operands of unequal shapes.
#include <string.h>

#include "analysis/fix/rewrites/table.h"

enum { EQUAL_RANKS, EQUAL_SHAPES, MOST_EXPANDED = 1 << 22 };

// `tensor` has the rank of `shape` already.
static int32_t expand_constant(ob_patch *patch, int32_t tensor, const ob_shape *shape) {
  ob_tensor old = ob_patch_tensor(patch, tensor);
  ob_array values = ob_array_create(patch->arena, old.dtype, shape);
  size_t size = ob_dtypes[old.dtype].size;
  for (size_t i = 0, count = ob_array_count(&values); i < count; i++) {
    size_t from = 0, rest = i, stride = 1;
    for (int axis = shape->rank; axis--;) {
      if (old.shape.dims[axis] > 1) from += rest % (size_t)shape->dims[axis] * stride;
      rest /= (size_t)shape->dims[axis];
      stride *= (size_t)old.shape.dims[axis];
    }
    memcpy((char *)values.data + i * size, (const char *)old.data + from * size, size);
  }
  return ob_patch_constant(patch, tensor, &values);
}

static int32_t expand(ob_patch *patch, int32_t tensor, const ob_shape *shape) {
  ob_shape own = ob_patch_shape(patch, tensor);
  if (patch->has_failed || ob_shape_equal(&own, shape)) return tensor;
  if (ob_patch_tensor(patch, tensor).data) return expand_constant(patch, tensor, shape);
  int64_t repeats[OB_MAX_RANK] = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    repeats[axis] = own.dims[axis] == 1 ? shape->dims[axis] : 1;
  int32_t counts = ob_patch_indices(patch, repeats, (size_t)shape->rank);
  return OB_EMIT(patch, "tile", ob_patch_like(patch, tensor, shape), tensor, counts);
}

static bool broadcast_first(ob_patch *patch) {
  int32_t *inputs = ob_patch_inputs(patch), result = patch->node->outputs[0];
  ob_shape shape = ob_patch_shape(patch, result);
  bool expands = patch->variant == EQUAL_SHAPES, is_changed = false;
  if (shape.rank < 1 ||
      (expands && (!ob_shape_is_fixed(&shape) || ob_shape_count(&shape) > MOST_EXPANDED)))
    return false;
  for (size_t i = 0; i < ob_operand_count(patch->node); i++) {
    int32_t old = ob_patch_operand(patch, i);
    ob_shape own = ob_patch_shape(patch, old), raised = ob_shape_raised(&own, shape.rank);
    if (own.rank < 0) return false;
    int32_t new = own.rank == shape.rank ? old : ob_patch_reshape(patch, old, &raised, OB_FRESH);
    if (expands) new = expand(patch, new, &shape);
    inputs[ob_patch_position(patch, i)] = new;
    is_changed |= new != old;
  }
  ob_patch_again(patch, inputs, result, NULL, 0);
  return is_changed;
}

const ob_rewrite_rule ob_rewrite_broadcast = {
    "explicit-broadcast",
    "broadcast op-skipped stale-output unsupported-op " OB_FAILURES,
    OB_BINARY_KINDS " select_v2",
    broadcast_first,
    {"gave the operands the same rank", "expanded the operands to the result's shape"}};
