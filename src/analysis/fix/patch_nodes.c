// Rewrites' new nodes.
#include "analysis/fix/patch.h"

void ob_patch_insert(ob_patch *patch, const ob_draft *draft) {
  if (patch->has_failed) return;
  ob_error *error = ob_edit_insert(patch->edit, patch->index, draft);
  patch->has_failed = error != NULL;
  ob_error_destroy(error);
}

int32_t ob_patch_op_with(ob_patch *patch, const char *kind, int32_t result, const int32_t *inputs,
                         size_t count, const ob_attribute *attribute) {
  for (size_t i = 0; i < count; i++) patch->has_failed |= inputs[i] < 0;
  if (result == OB_FRESH) result = ob_patch_like(patch, inputs[0], NULL);
  ob_patch_insert(patch,
                  &(ob_draft){kind, 0, inputs, count, &result, 1, attribute, attribute != NULL});
  return result;
}

int32_t ob_patch_reshape(ob_patch *patch, int32_t tensor, const ob_shape *shape, int32_t result) {
  int open = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    open += shape->dims[axis] ? shape->dims[axis] < 0 : 2;
  patch->has_failed |= shape->rank < 0 || open > 1;
  if (patch->has_failed) return 0;
  ob_shape old = ob_patch_shape(patch, tensor);
  ob_tensor own = ob_patch_tensor(patch, tensor);
  if (result == OB_FRESH && ob_shape_equal(&old, shape)) return tensor;
  if (result == OB_FRESH && own.data && !open && !own.bits && own.quant.count <= 1)
    return ob_patch_constant(patch, tensor, &(ob_array){own.dtype, *shape, (void *)own.data});
  if (result == OB_FRESH) result = ob_patch_like(patch, tensor, shape);
  return OB_EMIT(patch, "reshape", result, tensor,
                 ob_patch_indices(patch, shape->dims, (size_t)shape->rank));
}

int32_t ob_patch_slice(ob_patch *patch, int32_t tensor, const int64_t *begins, const int64_t *steps,
                       const ob_shape *shape, int32_t result) {
  patch->has_failed |= shape->rank < 1;
  if (patch->has_failed) return 0;
  int64_t ends[OB_MAX_RANK] = {0}, strides[OB_MAX_RANK] = {0}, open_ends = 0;
  ob_shape whole = ob_patch_shape(patch, tensor);
  for (int axis = 0; axis < shape->rank; axis++) {
    bool is_open = shape->dims[axis] < 0;
    open_ends |= (int64_t)is_open << axis;
    strides[axis] = steps ? steps[axis] : 1;
    // A whole last stride, since some delegates round the length down. They clamp no end.
    ends[axis] = is_open ? 1 : begins[axis] + shape->dims[axis] * strides[axis];
    if (whole.dims[axis] > 0 && ends[axis] > whole.dims[axis]) ends[axis] = whole.dims[axis];
  }
  if (result == OB_FRESH) result = ob_patch_like(patch, tensor, shape);
  size_t rank = (size_t)shape->rank;
  int32_t first = ob_patch_indices(patch, begins, rank), end = ob_patch_indices(patch, ends, rank);
  ob_attribute mask = ob_patch_integers(patch, "end_mask", &open_ends, 1);
  return ob_patch_op_with(patch, "strided_slice", result,
                          OB_TENSORS(tensor, first, end, ob_patch_indices(patch, strides, rank)),
                          &mask);
}

int32_t ob_patch_part(ob_patch *patch, int32_t tensor, int axis, int64_t begin, int64_t length) {
  ob_shape shape = ob_patch_shape(patch, tensor);
  int64_t begins[OB_MAX_RANK] = {0};
  begins[axis] = begin;
  shape.dims[axis] = length;
  return ob_patch_slice(patch, tensor, begins, NULL, &shape, OB_FRESH);
}

int32_t ob_patch_join(ob_patch *patch, const int32_t *parts, size_t count, int axis,
                      int32_t result) {
  ob_shape shape = ob_patch_shape(patch, parts[0]);
  for (size_t i = 1; i < count && shape.dims[axis] >= 0; i++) {
    ob_shape part = ob_patch_shape(patch, parts[i]);
    for (int other = 0; other < shape.rank; other++)
      if (part.dims[other] < 0) shape.dims[other] = -1;
    if (shape.dims[axis] >= 0) shape.dims[axis] += part.dims[axis];
  }
  if (result == OB_FRESH) result = ob_patch_like(patch, parts[0], &shape);
  ob_attribute along = ob_patch_integers(patch, "axis", OB_LIST(int64_t, axis));
  return ob_patch_op_with(patch, "concatenation", result, parts, count, &along);
}

int32_t ob_patch_reduce(ob_patch *patch, const char *kind, int32_t tensor, int first, int end) {
  ob_shape shape = ob_patch_shape(patch, tensor);
  patch->has_failed |= first < 0 || first >= end || end > shape.rank;
  if (patch->has_failed) return 0;
  int64_t axes[OB_MAX_RANK];
  for (int axis = first; axis < end; axis++) {
    axes[axis - first] = axis;
    shape.dims[axis] = 1;
  }
  ob_attribute keep = ob_patch_integers(patch, "keep_dims", OB_LIST(int64_t, 1));
  int32_t listed = ob_patch_indices(patch, axes, (size_t)(end - first));
  return ob_patch_op_with(patch, kind, ob_patch_like(patch, tensor, &shape),
                          OB_TENSORS(tensor, listed), &keep);
}

void ob_patch_visit(ob_patch *patch, int32_t node) {
  patch->index = node;
  patch->node = &patch->graph->nodes[node];
}

void ob_patch_take(ob_patch *patch, int32_t node) {
  patch->has_failed |= patch->is_touched[node];
  patch->is_touched[node] = true;
  ob_patch_visit(patch, node);
  ob_edit_drop(patch->edit, node);
}

int32_t *ob_patch_inputs(ob_patch *patch) {
  return ob_arena_copy(patch->arena, patch->node->inputs,
                       patch->node->input_count * sizeof(int32_t));
}

int32_t ob_patch_again(ob_patch *patch, const int32_t *inputs, int32_t result,
                       const ob_attribute *changes, size_t change_count) {
  const ob_node *node = patch->node;
  int32_t *outputs = ob_arena_copy(patch->arena, node->outputs, node->output_count * sizeof result);
  outputs[0] = result == OB_FRESH ? ob_patch_like(patch, outputs[0], NULL) : result;
  ob_patch_copy_node(patch, inputs, node->input_count, outputs, changes, change_count);
  return outputs[0];
}

void ob_patch_copy_node(ob_patch *patch, const int32_t *inputs, size_t input_count,
                        const int32_t *outputs, const ob_attribute *changes, size_t change_count) {
  ob_patch_take(patch, patch->index);
  ob_patch_insert(patch, &(ob_draft){NULL, patch->index, inputs, input_count, outputs,
                                     patch->node->output_count, changes, change_count});
}
