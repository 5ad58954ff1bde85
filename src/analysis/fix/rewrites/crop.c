// A transposed convolution that crops its own result.

#include "analysis/fix/rewrites/geometry.h"
#include "analysis/fix/rewrites/table.h"

enum { OUTPUT_SHAPE = 3 };

static bool crop_after(ob_patch *patch) {
  ob_footprint geometry;
  if (!ob_find_footprint(patch, &geometry)) return false;
  int64_t begins[OB_MAX_RANK] = {0};
  ob_shape whole = geometry.result;
  for (int i = 0; i < geometry.count; i++) {
    const ob_window_axis *axis = &geometry.axes[i];
    int at = geometry.first + i;
    begins[at] = axis->pad;
    whole.dims[at] = (axis->input - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
    if (axis->pad < 0 || axis->pad + axis->output > whole.dims[at]) return false;
  }
  if (ob_shape_equal(&whole, &geometry.result)) return false;
  int32_t *inputs = ob_patch_inputs(patch), result = patch->node->outputs[0];
  if (ob_patch_operand(patch, OUTPUT_SHAPE) != OB_ABSENT) {
    if (!ob_shape_is_fixed(&whole)) return false;
    inputs[ob_patch_position(patch, OUTPUT_SHAPE)] =
        ob_patch_indices(patch, whole.dims, (size_t)whole.rank);
  }
  static const char *const dropped[] = {"pads", "output_shape", "output_padding"};
  ob_attribute changes[1 + OB_COUNT(dropped)] = {ob_patch_text("padding", "valid")};
  size_t count = 1;
  for (size_t i = 0; i < OB_COUNT(dropped); i++)
    if (ob_node_attribute(patch->node, dropped[i]))
      changes[count++] = (ob_attribute){dropped[i], OB_ATTRIBUTE_INTEGERS};
  int32_t all = ob_patch_again(patch, inputs, ob_patch_like(patch, result, &whole), changes, count);
  ob_patch_slice(patch, all, begins, NULL, &geometry.result, result);
  return true;
}

const ob_rewrite_rule ob_rewrite_crop = {
    "explicit-crop",
    "window-geometry shape",
    "transpose_conv",
    crop_after,
    {"computed the whole result, and cropped it with a slice"}};
