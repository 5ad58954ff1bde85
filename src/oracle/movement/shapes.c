// Ops that report a shape, or give the same elements another one.
#include <math.h>
#include <string.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/operands.h"

static ob_error *copy_with_shape(ob_call *call, const ob_shape *shape) {
  const ob_array *input = &call->inputs[0].array;
  OB_TRY(ob_shape_check(shape));
  OB_REQUIRE(ob_shape_count(shape) == ob_array_count(input), "can't reshape %s to %s",
             ob_shape_text(call->arena, &input->shape), ob_shape_text(call->arena, shape));
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], shape));
  ob_copy_elements(&call->outputs[0].array, 0, input, 0, ob_array_count(input));
  return NULL;
}

// Converters have put the new shape in an operand, in an attribute, or only on the output.
static ob_error *requested_shape(const ob_call *call, ob_shape *out_shape) {
  const ob_operand *operand = ob_call_optional(call, 1);
  if (operand && operand->array.shape.rank == 1 &&
      (operand->array.dtype == OB_INT32 || operand->array.dtype == OB_INT64))
    return ob_read_dims(call, 1, out_shape);
  const ob_attribute *attribute = ob_node_attribute(call->node, "new_shape");
  *out_shape = (ob_shape){0};
  if (!attribute || attribute->count == 0) {
    *out_shape = call->outputs[0].tensor->shape;
  } else if (attribute->count > 1 || attribute->integers[0] != 0) { // [0] once meant a scalar
    for (size_t i = 0; i < attribute->count && i <= OB_MAX_RANK; i++)
      ob_shape_append(out_shape, attribute->integers[i]);
  }
  return NULL;
}

// The product of the dimensions that are not 0.
static int64_t occupied_count(const ob_shape *shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++) count *= shape->dims[axis] ? shape->dims[axis] : 1;
  return count;
}

static ob_error *compute_reshape(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  ob_shape shape;
  OB_TRY(requested_shape(call, &shape));
  for (int axis = 0;
       ob_call_says(call, "zero_dims", "copied") && axis < shape.rank && axis < OB_MAX_RANK;
       axis++) {
    OB_REQUIRE(shape.dims[axis] || axis < from->rank, "there is no dimension %d to copy", axis);
    if (!shape.dims[axis]) shape.dims[axis] = from->dims[axis];
  }
  for (int axis = 0; axis < shape.rank && axis < OB_MAX_RANK; axis++) {
    if (shape.dims[axis] != -1) continue;
    shape.dims[axis] = 1;
    OB_TRY(ob_shape_check(&shape));
    bool must_be_empty = ob_shape_count(from) == 0 && ob_shape_count(&shape) != 0;
    shape.dims[axis] = must_be_empty ? 0 : occupied_count(from) / occupied_count(&shape);
  }
  return copy_with_shape(call, &shape);
}

static ob_error *compute_squeeze(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  const ob_attribute *attribute = ob_node_attribute(call->node, "squeeze_dims");
  ob_indices operand = {0};
  if (ob_call_optional(call, 1)) OB_TRY(ob_read_indices(call, 1, &operand));
  bool is_stated = attribute && attribute->type == OB_ATTRIBUTE_INTEGERS;
  const int64_t *listed = is_stated ? attribute->integers : operand.at;
  size_t listed_count = is_stated ? attribute->count : operand.count;
  bool is_listed[OB_MAX_RANK] = {0};
  for (size_t i = 0; i < listed_count; i++) {
    int axis;
    OB_TRY(ob_resolve_axis(listed[i], from->rank, &axis));
    OB_REQUIRE(from->dims[axis] == 1, "axis %d can't be squeezed: its size is not 1", axis);
    is_listed[axis] = true;
  }
  ob_shape shape = {0};
  for (int axis = 0; axis < from->rank; axis++)
    if (listed_count ? !is_listed[axis] : from->dims[axis] != 1)
      ob_shape_append(&shape, from->dims[axis]);
  return copy_with_shape(call, &shape);
}

static ob_error *compute_expand_dims(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  size_t count = ob_array_count(&call->inputs[1].array);
  OB_REQUIRE(count <= (size_t)(OB_MAX_RANK - from->rank), "the rank is past the limit of %d",
             OB_MAX_RANK);
  ob_shape shape = {from->rank + (int)count};
  int added[OB_MAX_RANK];
  OB_TRY(ob_read_axes(call, 1, count, shape.rank, added));
  for (size_t i = 0; i < count; i++) shape.dims[added[i]] = 1;
  for (int axis = 0, next = 0; axis < shape.rank; axis++)
    if (!shape.dims[axis]) shape.dims[axis] = from->dims[next++];
  return copy_with_shape(call, &shape);
}

// A matrix, whose rows are the axes before `axis`.
static ob_error *compute_flatten(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  int64_t stated = ob_node_integer(call->node, "axis", 1);
  int axis = from->rank;
  if (stated != axis) OB_TRY(ob_resolve_axis(stated, from->rank, &axis));
  return copy_with_shape(call, &(ob_shape){2,
                                           {(int64_t)ob_shape_span(from, 0, axis),
                                            (int64_t)ob_shape_span(from, axis, from->rank)}});
}

// Operands: the values, the share to drop, and whether it is training. The mask keeps everything.
static ob_error *compute_dropout(ob_call *call) {
  const ob_operand *ratio = ob_call_optional(call, 1), *training = ob_call_optional(call, 2);
  OB_REQUIRE((!ratio || ob_array_count(&ratio->array) == 1) &&
                 (!training || ob_array_count(&training->array) == 1),
             "the ratio and the mode must be single values");
  if (training && ob_array_real(&training->array, 0) != 0 &&
      (!ratio || ob_array_real(&ratio->array, 0) != 0))
    return ob_fail(OB_ERROR_UNSUPPORTED, "dropping values at random");
  OB_TRY(ob_result_copied(call));
  if (call->output_count < 2) return NULL;
  OB_TRY(ob_result_exact(call, 1, &call->inputs[0].array.shape));
  double *slack = ob_call_says(call, "mask", "unspecified") ? ob_result_slack(call, 1) : NULL;
  for (size_t i = 0, count = ob_array_count(&call->inputs[0].array); i < count; i++) {
    ob_array_set_integer(&call->outputs[1].array, i, 1);
    if (slack) slack[i] = INFINITY;
  }
  return NULL;
}

// A narrower type gains a last axis, and a wider one consumes it.
static ob_error *compute_bitcast(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  ob_dtype dtype = call->outputs[0].tensor->dtype;
  if (!ob_dtype_is_numeric(input->dtype) || !ob_dtype_is_numeric(dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "values that are not numbers");
  int64_t from = (int64_t)ob_dtypes[input->dtype].size, to = (int64_t)ob_dtypes[dtype].size;
  ob_shape shape = input->shape;
  if (from > to) ob_shape_append(&shape, from / to);
  if (from < to) {
    OB_REQUIRE(shape.rank > 0 && shape.dims[shape.rank - 1] == to / from,
               "the last dimension must be %" PRId64, to / from);
    shape = ob_shape_without_axis(&shape, shape.rank - 1);
  }
  OB_TRY(ob_result_exact(call, 0, &shape));
  memcpy(call->outputs[0].array.data, input->data, ob_array_size(input));
  return NULL;
}

static ob_error *report_dims(ob_call *call, const ob_shape *dims) {
  OB_TRY(ob_result_exact(call, 0, &(ob_shape){1, {dims->rank}}));
  for (int axis = 0; axis < dims->rank; axis++)
    ob_array_set_integer(&call->outputs[0].array, (size_t)axis, dims->dims[axis]);
  return NULL;
}

static int clamped_axis(const ob_call *call, const char *name, int fallback) {
  int rank = call->inputs[0].array.shape.rank;
  int64_t axis = ob_node_integer(call->node, name, fallback);
  return (int)ob_clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static ob_error *compute_shape_of(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape;
  ob_shape dims = {0};
  ob_shape_extend(&dims, from, clamped_axis(call, "start", 0),
                  clamped_axis(call, "end", from->rank));
  return report_dims(call, &dims);
}

static ob_error *compute_size_of(ob_call *call) {
  OB_TRY(ob_result_exact(call, 0, &(ob_shape){0}));
  ob_array_set_integer(&call->outputs[0].array, 0, (int64_t)ob_array_count(&call->inputs[0].array));
  return NULL;
}

static ob_error *compute_rank_of(ob_call *call) {
  OB_TRY(ob_result_exact(call, 0, &(ob_shape){0}));
  ob_array_set_integer(&call->outputs[0].array, 0, call->inputs[0].array.shape.rank);
  return NULL;
}

static ob_error *compute_broadcast_args(ob_call *call) {
  ob_shape first, second;
  OB_TRY(ob_read_dims(call, 0, &first));
  OB_TRY(ob_read_dims(call, 1, &second));
  ob_shape *longer = first.rank >= second.rank ? &first : &second;
  const ob_shape *shorter = longer == &first ? &second : &first;
  for (int axis = 0; axis < shorter->rank; axis++) {
    int64_t *dim = &longer->dims[longer->rank - shorter->rank + axis], other = shorter->dims[axis];
    OB_REQUIRE(*dim == other || *dim == 1 || other == 1, "the shapes do not broadcast");
    if (*dim == 1) *dim = other;
  }
  return report_dims(call, longer);
}

const ob_op ob_shapes_ops[] = {
    OB_MOVER("reshape", compute_reshape, 1, OB_OPERAND(1)),
    OB_MOVER("squeeze", compute_squeeze, 1, OB_OPERAND(1)),
    OB_MOVER("flatten", compute_flatten, 1, 0),
    OB_MOVER("identity", ob_result_copied, 1, 0),
    {"dropout", compute_dropout, 1, 1, OB_REDUCED_PRECISION},
    OB_MOVER("expand_dims", compute_expand_dims, 2, OB_OPERAND(1)),
    OB_MOVER("densify", ob_result_copied, 1, 0),
    OB_MOVER("bitcast", compute_bitcast, 1, 0),
    OB_MOVER("broadcast_args", compute_broadcast_args, 2, 0),
    {"shape", compute_shape_of, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    {"size", compute_size_of, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    {"rank", compute_rank_of, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    {0},
};
