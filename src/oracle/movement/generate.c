// Ops that build a tensor from a few values.
#include <string.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/operands.h"

// The output's tensor holds the values.
static ob_error *compute_constant(ob_call *call) {
  ob_array value = ob_tensor_array(call->outputs[0].tensor);
  OB_TRY(ob_result_exact(call, 0, &value.shape));
  if (ob_array_count(&value) == 0) return NULL;
  if (!value.data) return ob_fail(OB_ERROR_UNSUPPORTED, "a constant of this form");
  ob_copy_elements(&call->outputs[0].array, 0, &value, 0, ob_array_count(&value));
  return NULL;
}

static ob_error *compute_fill(ob_call *call) {
  ob_shape shape;
  const void *value;
  OB_TRY(ob_read_dims(call, 0, &shape));
  OB_TRY(ob_read_element(call, 1, &value));
  OB_TRY(ob_result_moved(call, 0, &call->inputs[1], &shape));
  ob_fill_elements(&call->outputs[0].array, value);
  return NULL;
}

static ob_error *compute_zeros_like(ob_call *call) {
  ob_offer_real_zero(call);
  return ob_result_exact(call, 0, &call->inputs[0].array.shape);
}

// Operands: indices, the depth, then `on` and `off`, or one that holds `off` and `on`. Floats are
// truncated. An index outside the depth gives a row without the `on` value.
static ob_error *compute_one_hot(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  const ob_array *picks = &call->inputs[0].array;
  int axis;
  OB_REQUIRE(ob_dtype_is_numeric(picks->dtype) &&
                 ob_dtype_is_numeric(call->inputs[1].array.dtype) &&
                 ob_array_count(&call->inputs[1].array) == 1,
             "it needs indices and one depth");
  ob_indices indices = {ob_widen(call->arena, picks), ob_array_count(picks)};
  int64_t depth = ob_array_integer(&call->inputs[1].array, 0);
  const ob_array *values = &call->inputs[2].array;
  const void *off = values->data, *on = off;
  if (ob_call_optional(call, 3)) {
    OB_TRY(ob_read_element(call, 2, &on));
    OB_TRY(ob_read_element(call, 3, &off));
  } else {
    OB_REQUIRE(ob_array_count(values) == 2, "operand 2 must have two values");
    on = (const char *)off + ob_dtypes[values->dtype].size;
  }
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", -1), from->rank + 1, &axis));
  ob_shape shape = ob_shape_with_axis(from, axis, depth);
  OB_TRY(ob_result_moved(call, 0, &call->inputs[2], &shape));
  ob_array *output = &call->outputs[0].array;
  ob_fill_elements(output, off);
  size_t inner = ob_shape_span(from, axis, from->rank), size = ob_dtypes[output->dtype].size;
  bool wraps = ob_call_says(call, "negative_indices", "from_end");
  for (size_t i = 0; i < indices.count; i++) {
    if (wraps && indices.at[i] < 0) indices.at[i] += depth;
    if (indices.at[i] < 0 || indices.at[i] >= depth) continue;
    size_t at = (i / inner * (size_t)depth + (size_t)indices.at[i]) * inner + i % inner;
    memcpy((char *)output->data + at * size, on, size);
  }
  return NULL;
}

// The coordinates of the elements that are not 0: a row for each, or with `coordinates` =
// `in_columns` a column.
static ob_error *compute_where(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  size_t count = ob_array_count(input), rank = (size_t)input->shape.rank;
  int64_t found = 0;
  for (size_t i = 0; i < count; i++) found += ob_array_real(input, i) != 0;
  bool in_columns = ob_call_says(call, "coordinates", "in_columns");
  ob_shape shape = ob_shape_with_axis(&(ob_shape){1, {(int64_t)rank}}, in_columns, found);
  OB_TRY(ob_result_exact(call, 0, &shape));
  for (size_t i = 0, row = 0; i < count; i++) {
    if (ob_array_real(input, i) == 0) continue;
    int64_t rest = (int64_t)i;
    for (size_t axis = rank; axis-- > 0; rest /= input->shape.dims[axis])
      ob_array_set_integer(&call->outputs[0].array,
                           in_columns ? axis * (size_t)found + row : row * rank + axis,
                           rest % input->shape.dims[axis]);
    row++;
  }
  return NULL;
}

static void write_diagonals(ob_array *matrices, const ob_array *diagonals) {
  size_t rows = (size_t)matrices->shape.dims[matrices->shape.rank - 2];
  size_t columns = (size_t)matrices->shape.dims[matrices->shape.rank - 1];
  size_t length = rows < columns ? rows : columns;
  for (size_t i = 0, count = length ? ob_array_count(diagonals) : 0; i < count; i++)
    ob_copy_elements(matrices, i / length * rows * columns + i % length * (columns + 1), diagonals,
                     i, 1);
}

static ob_error *compute_matrix_diag(ob_call *call) {
  ob_shape shape = call->inputs[0].array.shape;
  OB_REQUIRE(shape.rank >= 1, "a diagonal can't be a scalar");
  ob_shape_append(&shape, shape.dims[shape.rank - 1]);
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &shape));
  ob_offer_real_zero(call);
  write_diagonals(&call->outputs[0].array, &call->inputs[0].array);
  return NULL;
}

static ob_error *compute_matrix_set_diag(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  int last = shape->rank - 1;
  OB_REQUIRE(shape->rank >= 2, "the input must hold matrices");
  ob_shape diagonals =
      ob_shape_without_axis(shape, shape->dims[last - 1] < shape->dims[last] ? last : last - 1);
  OB_REQUIRE(ob_shape_equal(&diagonals, &call->inputs[1].array.shape),
             "the diagonals must have the shape %s", ob_shape_text(call->arena, &diagonals));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[1]));
  OB_TRY(ob_result_copied(call));
  write_diagonals(&call->outputs[0].array, &call->inputs[1].array);
  return NULL;
}

// Ones on the diagonal that lies `k` columns right of the main one.
static ob_error *compute_eye_like(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  OB_REQUIRE(shape->rank == 2, "the input must have rank 2");
  OB_TRY(ob_result_exact(call, 0, shape));
  int64_t offset = ob_clamp(ob_node_integer(call->node, "k", 0), -shape->dims[0], shape->dims[1]);
  for (int64_t row = offset < 0 ? -offset : 0;
       row < shape->dims[0] && row + offset < shape->dims[1]; row++)
    ob_array_set_integer(&call->outputs[0].array, (size_t)(row * shape->dims[1] + row + offset), 1);
  return NULL;
}

// Keeps each matrix on and above, or on and below, the diagonal that operand 1 names.
static ob_error *compute_triangle(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  const int64_t main_diagonal = 0, *offset = &main_diagonal;
  OB_REQUIRE(input->shape.rank >= 2, "the input must hold matrices");
  if (ob_call_optional(call, 1)) OB_TRY(ob_read_counted(call, 1, 1, &offset));
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &input->shape));
  bool is_upper = ob_node_integer(call->node, "upper", 1);
  int64_t rows = input->shape.dims[input->shape.rank - 2],
          columns = input->shape.dims[input->shape.rank - 1];
  for (int64_t at = 0, count = (int64_t)ob_array_count(input); at < count; at += columns) {
    int64_t border = ob_clamp(at / columns % rows + *offset + !is_upper, 0, columns);
    size_t first = (size_t)(at + (is_upper ? border : 0));
    ob_copy_elements(&call->outputs[0].array, first, input, first,
                     (size_t)(is_upper ? columns - border : border));
  }
  return NULL;
}

const ob_op ob_generate_ops[] = {
    {"constant", compute_constant, 0, 1, OB_REDUCED_PRECISION},
    {"zeros_like", compute_zeros_like, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    OB_MOVER("fill", compute_fill, 2, OB_OPERAND(0)),
    OB_MOVER("one_hot", compute_one_hot, 3, OB_OPERAND(1)),
    {"where", compute_where, 1, 1, .flags = OB_OP_DATA_SHAPED, .shape_inputs = OB_OPERAND(0)},
    {"eye_like", compute_eye_like, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    OB_MOVEMENT_OP("trilu", 1, OB_REDUCED_PRECISION, 0, compute_triangle, .skill = OB_NEEDS_REALS),
    OB_MOVER("matrix_diag", compute_matrix_diag, 1, 0),
    OB_MOVER("matrix_set_diag", compute_matrix_set_diag, 2, 0),
    {0},
};
