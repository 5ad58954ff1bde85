// Ops that reorder or repeat a tensor's elements.
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

// Without a permutation the axes are reversed.
static ob_error *compute_transpose(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  int order[OB_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) order[axis] = shape->rank - 1 - axis;
  if (ob_call_optional(call, 1))
    OB_TRY(ob_read_axes(call, 1, (size_t)shape->rank, shape->rank, order));
  ob_remap map = ob_remap_transpose(shape, order);
  return ob_result_remapped(call, 0, &map, NULL);
}

static ob_error *compute_broadcast_to(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  ob_shape to;
  OB_TRY(ob_read_dims(call, 1, &to));
  if (ob_call_says(call, "broadcast", "both_ways")) {
    while (to.rank < from->rank) to = ob_shape_with_axis(&to, 0, 1);
    int64_t *last = to.dims + to.rank - from->rank;
    for (int axis = 0; axis < from->rank; axis++)
      if (last[axis] == 1) last[axis] = from->dims[axis];
  }
  bool fits = from->rank <= to.rank;
  for (int axis = 0; fits && axis < from->rank; axis++)
    fits = from->dims[axis] == 1 || from->dims[axis] == to.dims[to.rank - from->rank + axis];
  OB_REQUIRE(fits, "%s does not broadcast to %s", ob_shape_text(call->arena, from),
             ob_shape_text(call->arena, &to));
  ob_remap map = ob_remap_broadcast(from, &to);
  return ob_result_remapped(call, 0, &map, NULL);
}

static ob_error *compute_tile(ob_call *call) {
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  const int64_t *multiples;
  OB_TRY(ob_read_counted(call, 1, (size_t)map.rank, &multiples));
  for (int axis = 0; axis < map.rank; axis++) {
    map.axes[axis].count *= multiples[axis];
    map.axes[axis].wraps = true;
  }
  return ob_result_remapped(call, 0, &map, NULL);
}

static ob_error *compute_reverse(ob_call *call) {
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  ob_indices axes;
  OB_TRY(ob_read_indices(call, 1, &axes));
  for (size_t i = 0; i < axes.count; i++) {
    int axis;
    OB_TRY(ob_resolve_axis(axes.at[i], map.rank, &axis));
    map.axes[axis].start = map.axes[axis].size - 1;
    map.axes[axis].step = -1;
  }
  return ob_result_remapped(call, 0, &map, NULL);
}

// Reverses the first lengths[b] steps of batch b.
static ob_error *compute_reverse_sequence(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  ob_remap map = ob_remap_identity(&input->shape);
  int time_axis, batch_axis;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "seq_dim", 0), map.rank, &time_axis));
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "batch_dim", 0), map.rank, &batch_axis));
  OB_REQUIRE(time_axis != batch_axis, "the sequence and the batch are the same axis");
  const ob_axis_map *time = &map.axes[time_axis], *batch = &map.axes[batch_axis];
  const int64_t *lengths;
  OB_TRY(ob_read_counted(call, 1, (size_t)batch->size, &lengths));
  for (int64_t i = 0; i < batch->size; i++) OB_TRY(ob_check_index(lengths[i], time->size + 1));
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &input->shape));
  for (int64_t i = 0, count = (int64_t)ob_array_count(input); i < count; i++) {
    int64_t step = i / time->stride % time->size, length = lengths[i / batch->stride % batch->size];
    int64_t from = step < length ? i + (length - 1 - 2 * step) * time->stride : i;
    ob_copy_elements(&call->outputs[0].array, (size_t)i, input, (size_t)from, 1);
  }
  return NULL;
}

const ob_op ob_rearrange_ops[] = {
    OB_MOVER("transpose", compute_transpose, 1, OB_OPERAND(1)),
    OB_MOVER("broadcast_to", compute_broadcast_to, 2, OB_OPERAND(1)),
    OB_MOVER("tile", compute_tile, 2, OB_OPERAND(1)),
    OB_MOVER("reverse_v2", compute_reverse, 2, 0),
    OB_MOVER("reverse_sequence", compute_reverse_sequence, 2, 0),
    {0},
};
