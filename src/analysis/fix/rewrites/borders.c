// A pad as a concatenation, axis by axis.
#include <string.h>

#include "analysis/fix/rewrites/table.h"

enum { WIDEST_COPIED_BORDER = 32 };

// The element that a mirrored, repeated or wrapped border takes for a place outside the axis.
static int64_t source_of(const char *mode, int64_t place, int64_t length) {
  if (strcmp(mode, "edge") == 0) return place < 0 ? 0 : length - 1;
  if (strcmp(mode, "wrap") == 0) return place < 0 ? place + length : place - length;
  int64_t repeats_edge = strcmp(mode, "symmetric") == 0;
  return place < 0 ? -place - repeats_edge : 2 * length - 2 + repeats_edge - place;
}

static double border_value(ob_patch *patch, int32_t input) {
  ob_quant quant = ob_patch_tensor(patch, input).quant;
  ob_array value = ob_patch_values(patch, 2);
  if (value.data && ob_array_count(&value)) return ob_array_real(&value, 0);
  patch->has_failed |= ob_patch_operand(patch, 2) != OB_ABSENT;
  return quant.count ? (double)quant.zero_points[0] : 0;
}

// Appends the parts for places first..end.
static size_t add_border(ob_patch *patch, int32_t input, int axis, int64_t first, int64_t end,
                         int32_t *parts) {
  ob_shape shape = ob_patch_shape(patch, input);
  int64_t length = shape.dims[axis];
  if (first == end) return 0;
  if (ob_patch_is(patch, "pad")) {
    shape.dims[axis] = end - first;
    parts[0] = ob_patch_filled(patch, input, &shape, border_value(patch, input));
    return 1;
  }
  patch->has_failed |= end - first > WIDEST_COPIED_BORDER;
  size_t count = 0;
  for (int64_t place = first; place < end && !patch->has_failed; place++) {
    int64_t source = source_of(ob_node_text(patch->node, "mode", ""), place, length);
    patch->has_failed |= source < 0 || source >= length;
    parts[count++] = ob_patch_part(patch, input, axis, source, 1);
  }
  return count;
}

static bool concatenate_borders(ob_patch *patch) {
  int32_t value = patch->node->inputs[0];
  ob_shape shape = ob_patch_shape(patch, value);
  ob_array pairs = ob_patch_values(patch, 1);
  if (!pairs.data || shape.rank < 1 || ob_array_count(&pairs) != 2 * (size_t)shape.rank ||
      ob_node_attribute(patch->node, "amounts"))
    return false;
  int last = -1;
  for (size_t i = 0; i < ob_array_count(&pairs); i++) {
    int64_t amount = ob_array_integer(&pairs, i);
    if (amount < 0 || (amount && shape.dims[i / 2] < 1)) return false;
    if (amount) last = (int)(i / 2);
  }
  ob_patch_take(patch, patch->index);
  for (int axis = 0; axis <= last; axis++) {
    int64_t before = ob_array_integer(&pairs, 2 * (size_t)axis),
            after = ob_array_integer(&pairs, 2 * (size_t)axis + 1);
    if (!before && !after) continue;
    int32_t parts[2 * WIDEST_COPIED_BORDER + 1];
    size_t count = add_border(patch, value, axis, -before, 0, parts);
    parts[count++] = value;
    count +=
        add_border(patch, value, axis, shape.dims[axis], shape.dims[axis] + after, parts + count);
    value =
        ob_patch_join(patch, parts, count, axis, axis == last ? patch->node->outputs[0] : OB_FRESH);
  }
  return last >= 0;
}

const ob_rewrite_rule ob_rewrite_borders = {
    "pad-as-concatenation",
    "attribute layout window-geometry padding-value unsupported-op",
    "pad mirror_pad",
    concatenate_borders,
    {"built the border with a concatenation"}};
