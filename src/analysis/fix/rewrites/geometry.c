#include "analysis/fix/rewrites/geometry.h"

static ob_error *decode(const ob_patch *patch, const ob_shape *input, const int64_t *sizes,
                        const ob_footprint *geometry, ob_window *out_window) {
  if (!ob_patch_is(patch, "transpose_conv"))
    return ob_window_decode(patch->node, input, sizes, out_window);
  return ob_window_decode_spread(patch->node, input, sizes, geometry->result.dims + geometry->first,
                                 &geometry->result, out_window);
}

bool ob_find_footprint(const ob_patch *patch, ob_footprint *out_geometry) {
  const ob_node *node = patch->node;
  ob_shape input = ob_patch_shape(patch, ob_patch_operand(patch, 0)),
           weights = ob_patch_shape(patch, ob_patch_operand(patch, 1));
  ob_footprint found = {input, ob_patch_shape(patch, node->outputs[0]),
                        ob_node_integer(node, "channels_first", 0) ? 2 : 1, input.rank - 2,
                        .is_pointwise = true};
  if (found.count < 1 || found.count > OB_WINDOW_AXES || found.result.rank != input.rank ||
      node->output_count != 1)
    return false;
  int64_t sizes[OB_WINDOW_AXES];
  int first_tap = ob_node_integer(node, "taps_last", 0) ? 2 : 1;
  for (int i = 0; i < found.count; i++) {
    sizes[i] = weights.rank == input.rank ? weights.dims[first_tap + i]
                                          : ob_node_integer_at(node, "window", (size_t)i, 0);
    if (sizes[i] < 1 || input.dims[found.first + i] < 1) return false;
  }
  for (int axis = 0; axis < input.rank; axis++)
    if (input.dims[axis] < 0) input.dims[axis] = 1;
  ob_window window;
  ob_error *error = decode(patch, &input, sizes, &found, &window);
  bool is_known = !error;
  ob_error_destroy(error);
  for (int i = 0; is_known && i < found.count; i++) {
    const ob_window_axis *axis = &window.axes[OB_WINDOW_AXES - found.count + i];
    found.axes[i] = *axis;
    found.is_padded |= axis->pad || axis->pad_after;
    found.is_strided |= axis->stride > 1;
    found.is_pointwise &= axis->size == 1;
  }
  *out_geometry = found;
  return is_known;
}
