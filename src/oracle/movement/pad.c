// Ops that surround a tensor's elements.
#include "oracle/movement/pad.h"

#include <string.h>

#include "oracle/fixed_point.h"
#include "oracle/limits.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

ob_error *ob_read_pad_pairs(const ob_call *call, int64_t *out_pairs) {
  int rank = call->inputs[0].array.shape.rank, axes[OB_MAX_RANK];
  const ob_operand *listed = ob_call_optional(call, 3);
  size_t count = listed ? ob_array_count(&listed->array) : (size_t)rank;
  const int64_t *amounts;
  OB_TRY(ob_read_axes(call, 3, count, rank, axes));
  OB_TRY(ob_read_counted(call, 1, 2 * count, &amounts));
  bool is_paired = !ob_call_says(call, "amounts", "begins_then_ends");
  memset(out_pairs, 0, 2 * (size_t)rank * sizeof *out_pairs);
  for (size_t i = 0; i < count; i++)
    for (size_t side = 0; side < 2; side++)
      out_pairs[2 * (size_t)axes[i] + side] = amounts[is_paired ? 2 * i + side : side * count + i];
  return NULL;
}

typedef enum border { REFLECT, SYMMETRIC, EDGE, WRAP, CONSTANT } border;

static int64_t fold_inside(border mode, int64_t position, int64_t size) {
  if (mode == EDGE || size == 1) return ob_clamp(position, 0, size - 1);
  int64_t period = mode == WRAP ? size : mode == REFLECT ? 2 * size - 2 : 2 * size;
  int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase - (mode == SYMMETRIC);
}

// Negative amounts are cut off first, and the border repeats what is left.
static ob_error *place_border(ob_arena *arena, border mode, ob_axis_map *axis) {
  int64_t first = axis->start > 0 ? axis->start : 0;
  int64_t kept = ob_clamp(axis->start + axis->count, 0, axis->size) - first;
  if (axis->start >= 0 && kept == axis->count) return NULL;
  OB_REQUIRE(kept > 0, "there is nothing to pad an axis with");
  int64_t *positions = OB_NEW(arena, int64_t, (size_t)axis->count);
  for (int64_t i = 0; i < axis->count; i++)
    positions[i] = first + fold_inside(mode, axis->start + i - first, kept);
  axis->positions = positions;
  return NULL;
}

// With `amount_limits` = `none`, amounts may be negative, and a mirror image may repeat.
static ob_error *read_padding(const ob_call *call, border mode, ob_remap *out_map) {
  *out_map = ob_remap_identity(&call->inputs[0].array.shape);
  int64_t pairs[2 * OB_MAX_RANK];
  OB_TRY(ob_read_pad_pairs(call, pairs));
  bool is_free = ob_call_says(call, "amount_limits", "none");
  for (int i = 0; i < out_map->rank; i++) {
    ob_axis_map *axis = &out_map->axes[i];
    int64_t before = pairs[2 * i], after = pairs[2 * i + 1],
            wider = before > after ? before : after;
    OB_REQUIRE(is_free || (before >= 0 && after >= 0), "the padding of axis %d is negative", i);
    OB_REQUIRE(is_free || mode == CONSTANT || !wider || wider <= axis->size - (mode == REFLECT),
               "axis %d is too short to mirror %" PRId64 " elements", i, wider);
    axis->start = -before;
    axis->count += before + after;
  }
  ob_shape shape = ob_remap_shape(out_map);
  OB_TRY(ob_limit_result(call, &shape));
  for (int i = 0; mode != CONSTANT && ob_shape_count(&shape) && i < shape.rank; i++)
    OB_TRY(place_border(call->arena, mode, &out_map->axes[i]));
  return NULL;
}

static ob_error *pad_with(ob_call *call, const ob_remap *map, const void *value) {
  ob_shape shape = ob_remap_shape(map);
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &shape));
  return ob_remap_padded(call, map, value, &call->outputs[0].array);
}

static ob_error *compute_pad(ob_call *call) {
  ob_remap map;
  const void *value = NULL;
  OB_TRY(read_padding(call, CONSTANT, &map));
  if (ob_call_optional(call, 2)) OB_TRY(ob_read_element(call, 2, &value));
  return pad_with(call, &map, value);
}

static ob_error *compute_mirror_pad(ob_call *call) {
  int mode;
  OB_TRY(ob_read_choice(
      call, "mode", (const char *const[]){"reflect", "symmetric", "edge", "wrap", NULL}, &mode));
  ob_remap map;
  OB_TRY(read_padding(call, mode, &map));
  return ob_result_remapped(call, 0, &map, NULL);
}

// Operands: the values, the new sizes, and their axes. An odd difference goes to the end.
static ob_error *compute_center_crop_pad(ob_call *call) {
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  ob_indices sizes;
  int axes[OB_MAX_RANK];
  OB_TRY(ob_read_indices(call, 1, &sizes));
  OB_TRY(ob_read_axes(call, 2, sizes.count, map.rank, axes));
  for (size_t i = 0; i < sizes.count; i++) {
    ob_axis_map *axis = &map.axes[axes[i]];
    axis->start = (axis->size - sizes.at[i]) / 2;
    axis->count = sizes.at[i];
  }
  return pad_with(call, &map, NULL);
}

const ob_op ob_pad_ops[] = {
    OB_MOVER("pad", compute_pad, 2, OB_OPERAND(1) | OB_OPERAND(3)),
    OB_MOVER("mirror_pad", compute_mirror_pad, 2, OB_OPERAND(1) | OB_OPERAND(3)),
    OB_MOVER("center_crop_pad", compute_center_crop_pad, 2, OB_OPERAND(1) | OB_OPERAND(2)),
    {0},
};
