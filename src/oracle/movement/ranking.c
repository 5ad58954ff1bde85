// Ops that order values. Among equal ones the definition takes the first, and any other is right.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "oracle/movement/ops.h"
#include "oracle/movement/remap.h"

// Integers that order as the elements do, with -0 equal to 0 and NaN above everything.
static int64_t *order_keys(ob_arena *arena, const ob_array *array) {
  if (!ob_dtype_is_float(array->dtype)) return ob_widen(arena, array);
  size_t count = ob_array_count(array);
  const double *values = ob_dequantize(arena, array, &(ob_quant){0});
  int64_t *keys = OB_NEW(arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    double magnitude = fabs(values[i]);
    memcpy(&keys[i], &magnitude, sizeof magnitude);
    keys[i] = isnan(magnitude) ? INT64_MAX : values[i] < 0 ? -keys[i] : keys[i];
  }
  return keys;
}

// The input as rows along the axis that is ranked.
typedef struct ranking {
  const int64_t *keys;
  size_t rows, length;
  bool is_float;
} ranking;

static ob_error *start_ranking(ob_call *call, int axis, ranking *out_ranking) {
  const ob_operand *input = &call->inputs[0];
  const ob_shape *shape = &input->array.shape;
  if (input->quant.count > 1 || !ob_dtype_is_numeric(input->array.dtype) ||
      input->array.dtype == OB_UINT64)
    return ob_fail(OB_ERROR_UNSUPPORTED, "ordering values of this type or quantisation");
  int order[OB_MAX_RANK];
  for (int i = 0; i < shape->rank; i++) order[i] = i == shape->rank - 1 ? axis : i + (i >= axis);
  ob_remap map = ob_remap_transpose(shape, order);
  ob_array rows = ob_array_create(call->arena, input->array.dtype, shape);
  ob_remap_apply(&map, &input->array, &rows);
  size_t length = (size_t)shape->dims[axis];
  *out_ranking =
      (ranking){order_keys(call->arena, &rows), length ? ob_array_count(&rows) / length : 0, length,
                ob_dtype_is_float(rows.dtype)};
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
  OB_TRY(ob_result_exact(call, 0, &shape));
  for (size_t row = 0; row < ranked->rows; row++) {
    const int64_t *keys = ranked->keys + row * ranked->length;
    size_t best = 0;
    for (size_t i = 1; i < ranked->length; i++)
      if (is_maximum ? keys[i] > keys[best] : keys[i] < keys[best]) best = i;
    ob_array_set_integer(&call->outputs[0].array, row, (int64_t)best);
  }
  return NULL;
}

ob_error *ob_arg_max(ob_call *call) {
  return arg_extreme(call, true);
}

ob_error *ob_arg_min(ob_call *call) {
  return arg_extreme(call, false);
}

bool ob_arg_extreme_accepts(const ob_call *call, const ob_array *actual) {
  return picks_equal_values(call, &call->outputs[0].array, actual);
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

static void sort_keys(const int64_t *keys, size_t count, entry *out_entries) {
  for (size_t i = 0; i < count; i++) out_entries[i] = (entry){keys[i], i};
  qsort(out_entries, count, sizeof *out_entries, largest_first);
}

ob_error *ob_top_k(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  int axis;
  const int64_t *wanted;
  ranking *ranked = OB_NEW(call->arena, ranking, 1);
  OB_TRY(ob_resolve_axis(-1, input->shape.rank, &axis));
  OB_TRY(ob_read_counted(call, 1, 1, &wanted));
  OB_REQUIRE(*wanted <= input->shape.dims[axis], "k is larger than the last dimension");
  OB_TRY(start_ranking(call, axis, ranked));
  ob_shape shape = input->shape;
  shape.dims[axis] = *wanted;
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &shape));
  OB_TRY(ob_result_exact(call, 1, &shape));
  entry *sorted = OB_NEW(call->arena, entry, ranked->rows ? ranked->length : 0);
  for (size_t row = 0, at = 0; row < ranked->rows; row++) {
    sort_keys(ranked->keys + row * ranked->length, ranked->length, sorted);
    for (int64_t i = 0; i < *wanted; i++, at++) {
      ob_copy_elements(&call->outputs[0].array, at, input, row * ranked->length + sorted[i].index,
                       1);
      ob_array_set_integer(&call->outputs[1].array, at, (int64_t)sorted[i].index);
    }
  }
  return NULL;
}

bool ob_top_k_accepts(const ob_call *call, const ob_array *actual) {
  const ranking *ranked = call->memo;
  const ob_array *values = &actual[0], *indices = &actual[1];
  if (!ob_shape_equal(&values->shape, &indices->shape) ||
      !picks_equal_values(call, &call->outputs[1].array, indices))
    return false;
  const int64_t *keys = order_keys(call->arena, values);
  size_t count = ob_array_count(values), per_row = count / ranked->rows;
  for (size_t i = 0; i < count; i++)
    if (keys[i] !=
        ranked->keys[i / per_row * ranked->length + (size_t)ob_array_integer(indices, i)])
      return false;
  return true;
}

// The distinct values in order of appearance, and where each element is among them.
ob_error *ob_unique(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  OB_REQUIRE(input->shape.rank == 1, "the input must have rank 1");
  size_t count = ob_array_count(input), distinct = 0;
  entry *sorted = OB_NEW(call->arena, entry, count);
  size_t *first_equal = OB_NEW(call->arena, size_t, count);
  sort_keys(order_keys(call->arena, input), count, sorted);
  for (size_t i = 0; i < count; i++) {
    bool is_new = i == 0 || sorted[i].key != sorted[i - 1].key;
    first_equal[sorted[i].index] = is_new ? sorted[i].index : first_equal[sorted[i - 1].index];
    distinct += is_new;
  }
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &(ob_shape){1, {(int64_t)distinct}}));
  OB_TRY(ob_result_exact(call, 1, &input->shape));
  ob_array *places = &call->outputs[1].array;
  for (size_t i = 0, next = 0; i < count; i++) {
    bool is_new = first_equal[i] == i;
    ob_array_set_integer(places, i,
                         is_new ? (int64_t)next : ob_array_integer(places, first_equal[i]));
    if (is_new) ob_copy_elements(&call->outputs[0].array, next++, input, i, 1);
  }
  return NULL;
}
