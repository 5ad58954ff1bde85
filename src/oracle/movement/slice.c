// Ops that cut pieces out of a tensor, or put one back.
#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

static ob_error *compute_slice(ob_call *call) {
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  const int64_t *begins, *sizes;
  OB_TRY(ob_read_counted(call, 1, (size_t)map.rank, &begins));
  OB_TRY(ob_read_counted(call, 2, (size_t)map.rank, &sizes));
  for (int i = 0; i < map.rank; i++) {
    ob_axis_map *axis = &map.axes[i];
    axis->start = begins[i];
    axis->count = sizes[i] == -1 ? axis->size - begins[i] : sizes[i];
    OB_REQUIRE(axis->start >= 0 && axis->count >= 0 && axis->start + axis->count <= axis->size,
               "the slice leaves axis %d", i);
  }
  return ob_result_remapped(call, 0, &map, NULL);
}

// One entry of a NumPy subscript.
typedef struct subscript {
  int64_t begin, end, step;
  enum { RANGE, INDEX, NEW_AXIS, ELLIPSIS } kind;
  bool has_begin, has_end;
  bool end_is_length; // the end counts from the start
  bool starts_inside; // going backward, a start before the first element is that element
} subscript;

enum { MAX_SUBSCRIPTS = 31 }; // the masks' bits

static bool mask_has(const ob_call *call, const char *mask, size_t bit) {
  return (uint64_t)ob_node_integer(call->node, mask, 0) >> bit & 1;
}

static ob_error *read_subscripts(const ob_call *call, subscript *out_entries, size_t *out_count) {
  size_t count = *out_count = ob_array_count(&call->inputs[1].array);
  OB_REQUIRE(count <= MAX_SUBSCRIPTS, "there are more than %d subscripts", MAX_SUBSCRIPTS);
  const int64_t *begins, *ends, *steps;
  OB_TRY(ob_read_counted(call, 1, count, &begins));
  OB_TRY(ob_read_counted(call, 2, count, &ends));
  bool has_one_step = call->inputs[3].array.shape.rank == 0;
  OB_TRY(ob_read_counted(call, 3, has_one_step ? 1 : count, &steps));
  for (size_t i = 0; i < count; i++)
    out_entries[i] = (subscript){.kind = mask_has(call, "ellipsis_mask", i)      ? ELLIPSIS
                                         : mask_has(call, "new_axis_mask", i)    ? NEW_AXIS
                                         : mask_has(call, "shrink_axis_mask", i) ? INDEX
                                                                                 : RANGE,
                                 .begin = begins[i],
                                 .end = ends[i],
                                 .step = steps[has_one_step ? 0 : i],
                                 .has_begin = !mask_has(call, "begin_mask", i),
                                 .has_end = !mask_has(call, "end_mask", i),
                                 .end_is_length = ob_node_integer(call->node, "offset", 0),
                                 .starts_inside = ob_call_says(call, "backward_start", "inside")};
  return NULL;
}

// Operand 4 names the axis of each subscript. The others are taken whole.
static ob_error *spread_over_axes(const ob_call *call, subscript *entries, size_t *count) {
  int rank = call->inputs[0].array.shape.rank, axes[OB_MAX_RANK];
  OB_TRY(ob_read_axes(call, 4, *count, rank, axes));
  subscript spread[OB_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) spread[axis] = (subscript){.step = 1};
  for (size_t i = 0; i < *count; i++) spread[axes[i]] = entries[i];
  for (int axis = 0; axis < rank; axis++) entries[axis] = spread[axis];
  *count = (size_t)rank;
  return NULL;
}

static ob_error *apply_subscript(const subscript *entry, ob_axis_map *axis) {
  OB_REQUIRE(entry->step != 0, "a stride is 0");
  bool is_forward = entry->step > 0;
  int64_t low = is_forward ? 0 : -1, high = axis->size + low;
  int64_t begin = entry->begin < 0 ? entry->begin + axis->size : entry->begin;
  if (entry->starts_inside && begin < 0) begin = 0;
  axis->start = entry->has_begin ? ob_clamp(begin, low, high) : is_forward ? low : high;
  if (entry->kind == INDEX) {
    axis->count = 1;
    return ob_check_index(axis->start, axis->size);
  }
  int64_t end = entry->end_is_length ? axis->start + entry->end
                : entry->end < 0     ? entry->end + axis->size
                                     : entry->end;
  end = entry->has_end ? ob_clamp(end, low, high) : is_forward ? high : low;
  int64_t distance = is_forward ? end - axis->start : axis->start - end;
  axis->step = entry->step;
  axis->count = distance > 0 ? (distance - 1) / imaxabs(entry->step) + 1 : 0;
  return NULL;
}

static ob_error *compute_strided_slice(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  subscript entries[MAX_SUBSCRIPTS] = {0};
  size_t count;
  OB_TRY(read_subscripts(call, entries, &count));
  if (ob_call_optional(call, 4)) OB_TRY(spread_over_axes(call, entries, &count));
  int unnamed = from->rank, axis = 0; // axes left to an ellipsis, written or implied at the end
  for (size_t i = 0; i < count; i++)
    unnamed -= entries[i].kind == RANGE || entries[i].kind == INDEX;
  OB_REQUIRE(unnamed >= 0, "there are more subscripts than axes");
  ob_remap map = ob_remap_identity(from);
  ob_shape shape = {0};
  for (size_t i = 0; i < count; i++) {
    if (entries[i].kind == NEW_AXIS) {
      ob_shape_append(&shape, 1);
    } else if (entries[i].kind == ELLIPSIS) {
      for (; unnamed > 0; unnamed--) ob_shape_append(&shape, from->dims[axis++]);
    } else {
      OB_TRY(apply_subscript(&entries[i], &map.axes[axis]));
      if (entries[i].kind == RANGE) ob_shape_append(&shape, map.axes[axis].count);
      axis++;
    }
  }
  ob_shape_extend(&shape, from, axis, from->rank);
  return ob_result_remapped(call, 0, &map, &shape);
}

// One piece per output: of the given sizes, or with NULL of equal ones.
static ob_error *cut(ob_call *call, int axis, const int64_t *sizes, const ob_shape *piece_shape) {
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  ob_axis_map *along = &map.axes[axis];
  for (size_t i = 0; i < call->output_count; i++, along->start += along->count) {
    along->count = sizes ? sizes[i] : along->size / (int64_t)call->output_count;
    OB_TRY(ob_result_remapped(call, i, &map, piece_shape));
  }
  OB_REQUIRE(along->start == along->size, "the pieces hold %" PRId64 " of %" PRId64 " elements",
             along->start, along->size);
  return NULL;
}

static ob_error *compute_split(ob_call *call) {
  int axis;
  OB_TRY(ob_read_axis(call, 1, call->inputs[0].array.shape.rank, &axis));
  if (!ob_call_says(call, "last_piece", "smaller")) return cut(call, axis, NULL, NULL);
  int64_t rest = call->inputs[0].array.shape.dims[axis], pieces = (int64_t)call->output_count;
  int64_t usual = (rest + pieces - 1) / pieces,
          *sizes = OB_NEW(call->arena, int64_t, call->output_count);
  for (int64_t i = 0; i < pieces; rest -= sizes[i++]) sizes[i] = rest < usual ? rest : usual;
  return cut(call, axis, sizes, NULL);
}

static ob_error *compute_split_v(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  int axis;
  ob_indices sizes;
  OB_TRY(ob_read_axis(call, 2, from->rank, &axis));
  OB_TRY(ob_read_indices(call, 1, &sizes));
  OB_REQUIRE(sizes.count == call->output_count, "there are %zu sizes for %zu outputs", sizes.count,
             call->output_count);
  int64_t rest = from->dims[axis], *inferred = NULL;
  for (size_t i = 0; i < sizes.count; i++) {
    if (sizes.at[i] == -1 && !inferred)
      inferred = &sizes.at[i];
    else
      rest -= sizes.at[i];
  }
  OB_REQUIRE(rest >= 0, "the pieces are larger than the input");
  if (inferred) *inferred = rest;
  return cut(call, axis, sizes.at, NULL);
}

static ob_error *compute_unpack(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  int axis;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", 0), from->rank, &axis));
  OB_REQUIRE((size_t)from->dims[axis] == call->output_count, "axis %d does not have %zu elements",
             axis, call->output_count);
  ob_shape piece = ob_shape_without_axis(from, axis);
  return cut(call, axis, NULL, &piece);
}

// A start is moved back until the update fits.
static ob_error *compute_dynamic_update_slice(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  const ob_array *update = &call->inputs[1].array;
  const int64_t *starts;
  OB_TRY(ob_read_counted(call, 2, (size_t)shape->rank, &starts));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[1]));
  OB_REQUIRE(update->shape.rank == shape->rank, "the update has another rank than the input");
  ob_remap map = ob_remap_identity(&update->shape);
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t room = shape->dims[axis] - update->shape.dims[axis];
    OB_REQUIRE(room >= 0, "the update is larger than the input along axis %d", axis);
    map.axes[axis].start = -ob_clamp(starts[axis], 0, room);
    map.axes[axis].count = shape->dims[axis];
  }
  OB_TRY(ob_result_copied(call));
  ob_remap_apply(&map, update, &call->outputs[0].array);
  return NULL;
}

const ob_op ob_slice_ops[] = {
    OB_MOVER("slice", compute_slice, 3, OB_OPERAND(1) | OB_OPERAND(2)),
    OB_MOVER("strided_slice", compute_strided_slice, 4,
             OB_OPERAND(1) | OB_OPERAND(2) | OB_OPERAND(3) | OB_OPERAND(4)),
    OB_MOVER("split", compute_split, 2, OB_OPERAND(1)),
    OB_MOVER("split_v", compute_split_v, 3, OB_OPERAND(1) | OB_OPERAND(2)),
    OB_MOVER("unpack", compute_unpack, 1, 0),
    OB_MOVER("dynamic_update_slice", compute_dynamic_update_slice, 3, 0),
    {0},
};
