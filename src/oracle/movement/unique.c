// The distinct values of a tensor, or with `axis` its distinct slices.
#include <stdlib.h>

#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

typedef struct slice {
  const int64_t *keys;
  size_t length;
  size_t index;
} slice;

static int compare_keys(const slice *a, const slice *b) {
  for (size_t i = 0; i < a->length; i++)
    if (a->keys[i] != b->keys[i]) return a->keys[i] < b->keys[i] ? -1 : 1;
  return 0;
}

static int ascending(const void *left, const void *right) {
  const slice *a = left, *b = right;
  int order = compare_keys(a, b);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

typedef struct groups {
  size_t count, distinct;
  int64_t *firsts, *sizes; // per group
  int64_t *members;        // per slice, its group
} groups;

static groups group_slices(ob_arena *arena, const ob_array *rows, bool is_sorted) {
  size_t count = (size_t)rows->shape.dims[0],
         length = ob_shape_span(&rows->shape, 1, rows->shape.rank);
  const int64_t *keys = ob_order_keys(arena, rows);
  slice *sorted = OB_NEW(arena, slice, count);
  for (size_t i = 0; i < count; i++) sorted[i] = (slice){keys + i * length, length, i};
  qsort(sorted, count, sizeof *sorted, ascending);
  size_t *first_equal = OB_NEW(arena, size_t, count);
  for (size_t i = 0; i < count; i++)
    first_equal[sorted[i].index] = i && !compare_keys(&sorted[i], &sorted[i - 1])
                                       ? first_equal[sorted[i - 1].index]
                                       : sorted[i].index;
  groups all = {count, 0, OB_NEW(arena, int64_t, count), OB_NEW(arena, int64_t, count),
                OB_NEW(arena, int64_t, count)};
  for (size_t i = 0; i < count; i++) {
    size_t at = is_sorted ? sorted[i].index : i;
    if (first_equal[at] == at) {
      all.members[at] = (int64_t)all.distinct;
      all.firsts[all.distinct++] = (int64_t)at;
    }
    all.members[at] = all.members[first_equal[at]];
    all.sizes[all.members[at]]++;
  }
  return all;
}

static ob_error *report_list(ob_call *call, size_t output, const int64_t *list, size_t count) {
  if (output >= call->output_count) return NULL;
  OB_TRY(ob_result_exact(call, output, &(ob_shape){1, {(int64_t)count}}));
  for (size_t i = 0; i < count; i++) ob_array_set_integer(&call->outputs[output].array, i, list[i]);
  return NULL;
}

// They come in order of appearance, unless `sorted`. The second result says which of them each
// slice is. With `results` = `all` that is the third, between their first places and their counts.
static ob_error *compute_unique(ob_call *call) {
  ob_array input = call->inputs[0].array;
  int axis;
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  OB_TRY(ob_read_axis_or_flatten(call, &input.shape, &axis));
  ob_array rows = ob_move_axis(call->arena, &input, axis, 0);
  groups all = group_slices(call->arena, &rows, ob_node_integer(call->node, "sorted", 0));
  ob_remap map = ob_remap_identity(&input.shape);
  map.axes[axis].count = (int64_t)all.distinct;
  map.axes[axis].positions = all.firsts;
  OB_TRY(ob_result_remapped(call, 0, &map, NULL));
  if (!ob_call_says(call, "results", "all")) return report_list(call, 1, all.members, all.count);
  OB_TRY(report_list(call, 1, all.firsts, all.distinct));
  OB_TRY(report_list(call, 2, all.members, all.count));
  return report_list(call, 3, all.sizes, all.distinct);
}

const ob_op ob_unique_ops[] = {
    {"unique", ob_move, 1, 1, .flags = OB_OP_DATA_SHAPED, .shape_inputs = OB_OPERAND(0),
     .data = &(const ob_mover){compute_unique}},
    {0},
};
