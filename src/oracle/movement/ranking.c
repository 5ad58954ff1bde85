// Ops that order values. Among equal ones the definition takes the first, and any other is right.
#include <stdlib.h>

#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

// The input as rows along the axis that is ranked.
typedef struct ranking {
  const int64_t *keys;
  size_t rows, length;
  bool is_float;
  int axis;
  ob_array values; // in rows
} ranking;

static ob_error *start_ranking(ob_call *call, int axis, ranking *out_ranking) {
  const ob_operand *input = &call->inputs[0];
  const ob_shape *shape = &input->array.shape;
  if (input->quant.count > 1 || !ob_dtype_is_numeric(input->array.dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "ordering values of this type or quantisation");
  ob_array rows = ob_move_axis(call->arena, &input->array, axis, shape->rank - 1);
  size_t length = (size_t)shape->dims[axis];
  *out_ranking = (ranking){ob_order_keys(call->arena, &rows),
                           length ? ob_array_count(&rows) / length : 0,
                           length,
                           ob_dtype_is_float(rows.dtype),
                           axis,
                           rows};
  call->memo = out_ranking;
  return NULL;
}

// Kernels treat NaN in different ways, and no specification decides.
static bool row_has_nan(const ranking *ranked, size_t row) {
  for (size_t i = 0; ranked->is_float && i < ranked->length; i++)
    if (ranked->keys[row * ranked->length + i] == INT64_MAX) return true;
  return false;
}

// Whether each row of `actual` picks distinct elements with the keys of those that `defined` picks.
static bool picks_equal_values(const ob_call *call, const ob_array *defined,
                               const ob_array *actual) {
  const ranking *ranked = call->memo;
  if (!ob_shape_equal(&defined->shape, &actual->shape) || !ranked->rows) return false;
  size_t per_row = ob_array_count(defined) / ranked->rows;
  bool *is_picked = OB_NEW(call->arena, bool, ranked->rows * ranked->length);
  for (size_t row = 0; row < ranked->rows; row++) {
    size_t first = row * ranked->length;
    bool is_unordered = row_has_nan(ranked, row);
    for (size_t i = row * per_row; i < (row + 1) * per_row; i++) {
      uint64_t pick = (uint64_t)ob_array_integer(actual, i);
      uint64_t expected = (uint64_t)ob_array_integer(defined, i);
      if (pick >= ranked->length || expected >= ranked->length || is_picked[first + pick])
        return false;
      if (!is_unordered && ranked->keys[first + pick] != ranked->keys[first + expected])
        return false;
      is_picked[first + pick] = true;
    }
  }
  return true;
}

static ob_error *arg_extreme(ob_call *call, bool is_maximum) {
  const ob_shape *from = &call->inputs[0].array.shape;
  int axis;
  ranking *ranked = OB_NEW(call->arena, ranking, 1);
  OB_TRY(ob_read_axis(call, 1, from->rank, &axis));
  OB_TRY(start_ranking(call, axis, ranked));
  ob_shape shape = ob_shape_without_axis(from, axis);
  OB_REQUIRE(ranked->rows == ob_shape_count(&shape), "there is nothing to choose from");
  if (ob_node_integer(call->node, "keep_dims", 0)) shape = ob_shape_with_axis(&shape, axis, 1);
  bool takes_last = ob_node_integer(call->node, "select_last_index", 0);
  OB_TRY(ob_result_exact(call, 0, &shape));
  for (size_t row = 0; row < ranked->rows; row++) {
    const int64_t *keys = ranked->keys + row * ranked->length;
    size_t best = 0;
    for (size_t i = 1; i < ranked->length; i++)
      if (keys[i] == keys[best] ? takes_last : is_maximum == (keys[i] > keys[best])) best = i;
    ob_array_set_integer(&call->outputs[0].array, row, (int64_t)best);
  }
  return NULL;
}

static ob_error *compute_arg_max(ob_call *call) {
  return arg_extreme(call, true);
}

static ob_error *compute_arg_min(ob_call *call) {
  return arg_extreme(call, false);
}

// A model that asks for the last of equal values has settled the tie.
static bool arg_extreme_accepts(const ob_call *call, const ob_array *actual) {
  const ob_array *defined = &call->outputs[0].array;
  if (!picks_equal_values(call, defined, actual)) return false;
  size_t settled =
      ob_node_integer(call->node, "select_last_index", 0) ? ob_array_count(defined) : 0;
  for (size_t row = 0; row < settled; row++)
    if (ob_array_integer(actual, row) != ob_array_integer(defined, row) &&
        !row_has_nan(call->memo, row))
      return false;
  return true;
}

typedef struct entry {
  int64_t key;
  size_t index;
} entry;

static int largest_first(const void *left, const void *right) {
  const entry *a = left, *b = right;
  if (a->key != b->key) return a->key > b->key ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

// The bits of a key to invert, so that what is wanted first is largest.
static int64_t order_flip(const ob_call *call) {
  return ob_node_integer(call->node, "largest", 1) ? 0 : -1;
}

static ob_error *compute_top_k(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  int axis, last = input->shape.rank - 1;
  const int64_t *wanted;
  ranking *ranked = OB_NEW(call->arena, ranking, 1);
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", -1), input->shape.rank, &axis));
  OB_TRY(ob_read_counted(call, 1, 1, &wanted));
  OB_REQUIRE(*wanted <= input->shape.dims[axis], "k is larger than the dimension");
  OB_TRY(start_ranking(call, axis, ranked));
  ob_shape shape = ranked->values.shape;
  shape.dims[last] = *wanted;
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &shape));
  OB_TRY(ob_result_exact(call, 1, &shape));
  entry *sorted = OB_NEW(call->arena, entry, ranked->rows ? ranked->length : 0);
  int64_t flip = order_flip(call);
  for (size_t row = 0, at = 0; row < ranked->rows; row++) {
    size_t first = row * ranked->length;
    for (size_t i = 0; i < ranked->length; i++)
      sorted[i] = (entry){ranked->keys[first + i] ^ flip, i};
    qsort(sorted, ranked->length, sizeof *sorted, largest_first);
    for (int64_t i = 0; i < *wanted; i++, at++) {
      ob_copy_elements(&call->outputs[0].array, at, &ranked->values, first + sorted[i].index, 1);
      ob_array_set_integer(&call->outputs[1].array, at, (int64_t)sorted[i].index);
    }
  }
  for (size_t i = 0; i < 2; i++)
    call->outputs[i].array = ob_move_axis(call->arena, &call->outputs[i].array, last, axis);
  return NULL;
}

// The values must be those at the indices. With `sorted` = 0 they may come in any order.
static bool top_k_accepts(const ob_call *call, const ob_array *actual) {
  const ranking *ranked = call->memo;
  const ob_array *defined = &call->outputs[1].array;
  if (!ob_shape_equal(&actual[0].shape, &defined->shape) ||
      !ob_shape_equal(&actual[1].shape, &defined->shape) || !ranked->rows)
    return false;
  int last = defined->shape.rank - 1;
  ob_array values = ob_move_axis(call->arena, &actual[0], ranked->axis, last);
  ob_array indices = ob_move_axis(call->arena, &actual[1], ranked->axis, last);
  ob_array expected = ob_move_axis(call->arena, defined, ranked->axis, last);
  const int64_t *keys = ob_order_keys(call->arena, &values);
  size_t count = ob_array_count(&values), per_row = count / ranked->rows;
  entry *picks = OB_NEW(call->arena, entry, count);
  int64_t flip = order_flip(call);
  for (size_t i = 0; i < count; i++) {
    picks[i] = (entry){keys[i] ^ flip, (size_t)ob_array_integer(&indices, i)};
    if (picks[i].index >= ranked->length ||
        keys[i] != ranked->keys[i / per_row * ranked->length + picks[i].index])
      return false;
  }
  if (!ob_node_integer(call->node, "sorted", 1)) {
    for (size_t i = 0; i < count; i += per_row)
      qsort(picks + i, per_row, sizeof *picks, largest_first);
    for (size_t i = 0; i < count; i++) ob_array_set_integer(&indices, i, (int64_t)picks[i].index);
  }
  return picks_equal_values(call, &expected, &indices);
}

const ob_op ob_ranking_ops[] = {
    {"arg_max", compute_arg_max, 2, 1, OB_SELECTION_TIE, 0, OB_OPERAND(1), arg_extreme_accepts},
    {"arg_min", compute_arg_min, 2, 1, OB_SELECTION_TIE, 0, OB_OPERAND(1), arg_extreme_accepts},
    {"topk_v2", ob_move, 2, 2, OB_SELECTION_TIE, 0, OB_OPERAND(1), top_k_accepts,
     &(const ob_mover){compute_top_k}},
    {0},
};
