// A stride as a slice of its own.
#include <string.h>

#include "analysis/fix/rewrites/geometry.h"
#include "analysis/fix/rewrites/table.h"

enum { SLICE_BEFORE, SLICE_AFTER };

static void slice_before(ob_patch *patch, const ob_footprint *geometry, const int64_t *steps,
                         const ob_attribute *strides) {
  int32_t *inputs = ob_patch_inputs(patch);
  ob_shape shape = geometry->input;
  for (int i = 0; i < geometry->count; i++)
    shape.dims[geometry->first + i] = geometry->axes[i].output;
  inputs[0] = ob_patch_slice(patch, inputs[0], (int64_t[OB_MAX_RANK]){0}, steps, &shape, OB_FRESH);
  ob_patch_again(patch, inputs, patch->node->outputs[0], strides, 1);
}

// Without a stride, `same` padding may put more before the first element.
static void slice_after(ob_patch *patch, const ob_footprint *geometry, const int64_t *steps,
                        const ob_attribute *strides) {
  const char *padding = ob_node_text(patch->node, "padding", "");
  bool is_lower = strcmp(padding, "same_lower") == 0,
       is_same = is_lower || strcmp(padding, "same") == 0;
  int64_t begins[OB_MAX_RANK] = {0};
  ob_shape dense = geometry->result;
  for (int i = 0; i < geometry->count; i++) {
    const ob_window_axis *axis = &geometry->axes[i];
    int64_t reach = (axis->size - 1) * axis->dilation;
    dense.dims[geometry->first + i] =
        axis->input + (is_same ? 0 : axis->pad + axis->pad_after - reach);
    if (is_same) begins[geometry->first + i] = (reach + is_lower) / 2 - axis->pad;
  }
  int32_t result = patch->node->outputs[0];
  int32_t all = ob_patch_again(patch, ob_patch_inputs(patch), ob_patch_like(patch, result, &dense),
                               strides, 1);
  ob_patch_slice(patch, all, begins, steps, &geometry->result, result);
}

static bool slice_stride(ob_patch *patch) {
  ob_footprint geometry;
  if (!ob_find_footprint(patch, &geometry) || !geometry.is_strided ||
      (patch->variant == SLICE_BEFORE && (!geometry.is_pointwise || geometry.is_padded)))
    return false;
  int64_t steps[OB_MAX_RANK];
  for (int axis = 0; axis < OB_MAX_RANK; axis++) steps[axis] = 1;
  ob_attribute strides = ob_patch_integers(patch, "strides", steps, (size_t)geometry.count);
  for (int i = 0; i < geometry.count; i++) steps[geometry.first + i] = geometry.axes[i].stride;
  (patch->variant == SLICE_BEFORE ? slice_before : slice_after)(patch, &geometry, steps, &strides);
  return true;
}

const ob_rewrite_rule ob_rewrite_stride = {
    "explicit-stride",
    "window-geometry unsupported-op",
    OB_WINDOW_KINDS,
    slice_stride,
    {"moved the stride into a slice before the op", "moved the stride into a slice after the op"}};
