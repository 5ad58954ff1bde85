#include "oracle/movement/operands.h"

#include <math.h>
#include <string.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"

int64_t *ob_widen(ob_arena *arena, const ob_array *array) {
  size_t count = ob_array_count(array);
  int64_t *values = OB_NEW(arena, int64_t, count);
  if (array->dtype == OB_INT8)
    for (size_t i = 0; i < count; i++) values[i] = ((const int8_t *)array->data)[i];
  else if (array->dtype == OB_UINT8)
    for (size_t i = 0; i < count; i++) values[i] = ((const uint8_t *)array->data)[i];
  else
    for (size_t i = 0; i < count; i++) values[i] = ob_array_integer(array, i);
  return values;
}

int64_t *ob_order_keys(ob_arena *arena, const ob_array *array) {
  size_t count = ob_array_count(array);
  if (array->dtype == OB_UINT64) {
    int64_t *keys = ob_arena_copy(arena, array->data, count * sizeof *keys);
    for (size_t i = 0; i < count; i++) keys[i] ^= INT64_MIN;
    return keys;
  }
  if (!ob_dtype_is_float(array->dtype)) return ob_widen(arena, array);
  const double *values = ob_dequantize(arena, array, &(ob_quant){0});
  int64_t *keys = OB_NEW(arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    double magnitude = fabs(values[i]);
    memcpy(&keys[i], &magnitude, sizeof magnitude);
    keys[i] = isnan(magnitude) ? INT64_MAX : values[i] < 0 ? -keys[i] : keys[i];
  }
  return keys;
}

ob_error *ob_read_indices(const ob_call *call, size_t input, ob_indices *out_indices) {
  const ob_array *array = &call->inputs[input].array;
  OB_REQUIRE(ob_dtype_is_integer(array->dtype), "operand %zu must hold integers, not %s", input,
             ob_dtypes[array->dtype].name);
  *out_indices = (ob_indices){ob_widen(call->arena, array), ob_array_count(array)};
  for (size_t i = 0; i < out_indices->count; i++)
    out_indices->at[i] = ob_clamp(out_indices->at[i], -OB_MAX_ELEMENTS - 1, OB_MAX_ELEMENTS + 1);
  return NULL;
}

ob_error *ob_read_counted(const ob_call *call, size_t input, size_t count,
                          const int64_t **out_values) {
  ob_indices list = {0};
  OB_TRY(ob_read_indices(call, input, &list));
  OB_REQUIRE(list.count == count, "operand %zu has %zu values, not %zu", input, list.count, count);
  *out_values = list.at;
  return NULL;
}

ob_error *ob_read_dims(const ob_call *call, size_t input, ob_shape *out_dims) {
  ob_indices list = {0};
  OB_TRY(ob_read_indices(call, input, &list));
  OB_REQUIRE(list.count <= OB_MAX_RANK, "rank %zu is past the limit of %d", list.count,
             OB_MAX_RANK);
  *out_dims = (ob_shape){0};
  for (size_t i = 0; i < list.count; i++) ob_shape_append(out_dims, list.at[i]);
  return NULL;
}

ob_error *ob_read_axis(const ob_call *call, size_t input, int rank, int *out_axis) {
  ob_indices list = {0};
  OB_TRY(ob_read_indices(call, input, &list));
  OB_REQUIRE(list.count == 1, "operand %zu must name one axis", input);
  return ob_resolve_axis(list.at[0], rank, out_axis);
}

ob_error *ob_read_axis_or_flatten(const ob_call *call, ob_shape *out_shape, int *out_axis) {
  const ob_array *input = &call->inputs[0].array;
  *out_shape = ob_node_attribute(call->node, "axis")
                   ? input->shape
                   : (ob_shape){1, {(int64_t)ob_array_count(input)}};
  return ob_resolve_axis(ob_node_integer(call->node, "axis", 0), out_shape->rank, out_axis);
}

ob_error *ob_read_element(const ob_call *call, size_t input, const void **out_value) {
  const ob_operand *operand = &call->inputs[input];
  OB_TRY(ob_check_same_type(call, 0, operand));
  OB_REQUIRE(ob_array_count(&operand->array) == 1, "operand %zu must be a single value", input);
  *out_value = operand->array.data;
  return NULL;
}

ob_error *ob_resolve_axis(int64_t axis, int rank, int *out_axis) {
  OB_REQUIRE(axis >= -rank && axis < rank, "there is no axis %" PRId64 " at rank %d", axis, rank);
  *out_axis = (int)(axis < 0 ? axis + rank : axis);
  return NULL;
}

ob_error *ob_read_choice(const ob_call *call, const char *attribute, const char *const *names,
                         int *out_choice) {
  const char *text = ob_node_text(call->node, attribute, names[0]);
  for (*out_choice = 0; names[*out_choice]; ++*out_choice)
    if (strcmp(text, names[*out_choice]) == 0) return NULL;
  return ob_fail(OB_ERROR_UNSUPPORTED, "the %s %s", attribute, text);
}

ob_error *ob_read_axes(const ob_call *call, size_t input, size_t count, int rank, int *out_axes) {
  const int64_t *listed = NULL;
  if (ob_call_optional(call, input)) OB_TRY(ob_read_counted(call, input, count, &listed));
  OB_REQUIRE(count <= (size_t)rank && rank <= OB_MAX_RANK, "%zu axes are named at rank %d", count,
             rank);
  unsigned seen = 0;
  for (size_t i = 0; i < count; i++) {
    OB_TRY(ob_resolve_axis(listed ? listed[i] : (int64_t)i, rank, &out_axes[i]));
    OB_REQUIRE(!(seen >> out_axes[i] & 1), "axis %d is named twice", out_axes[i]);
    seen |= 1U << out_axes[i];
  }
  return NULL;
}

ob_error *ob_check_index(int64_t index, int64_t size) {
  OB_REQUIRE(index >= 0 && index < size, "index %" PRId64 " is outside a dimension of %" PRId64,
             index, size);
  return NULL;
}

ob_error *ob_resolve_index(bool wraps, int64_t size, int64_t *index) {
  if (wraps && *index < 0 && *index >= -size) *index += size;
  return ob_check_index(*index, size);
}

ob_error *ob_read_positions(const ob_call *call, size_t input, int64_t size,
                            ob_indices *out_positions) {
  OB_TRY(ob_read_indices(call, input, out_positions));
  bool wraps = ob_call_says(call, "negative_indices", "from_end");
  for (size_t i = 0; i < out_positions->count; i++)
    OB_TRY(ob_resolve_index(wraps, size, &out_positions->at[i]));
  return NULL;
}

void ob_shape_append(ob_shape *shape, int64_t dim) {
  if (shape->rank < OB_MAX_RANK) shape->dims[shape->rank] = dim;
  shape->rank++;
}

void ob_shape_extend(ob_shape *shape, const ob_shape *from, int first, int end) {
  for (int axis = first; axis < end; axis++) ob_shape_append(shape, from->dims[axis]);
}

ob_shape ob_shape_with_axis(const ob_shape *shape, int axis, int64_t dim) {
  ob_shape result = {0};
  ob_shape_extend(&result, shape, 0, axis);
  ob_shape_append(&result, dim);
  ob_shape_extend(&result, shape, axis, shape->rank);
  return result;
}

ob_shape ob_shape_without_axis(const ob_shape *shape, int axis) {
  ob_shape result = {0};
  ob_shape_extend(&result, shape, 0, axis);
  ob_shape_extend(&result, shape, axis + 1, shape->rank);
  return result;
}

void ob_copy_elements(ob_array *to, size_t to_index, const ob_array *from, size_t from_index,
                      size_t count) {
  size_t size = ob_dtypes[to->dtype].size;
  memcpy((char *)to->data + to_index * size, (const char *)from->data + from_index * size,
         count * size);
}

void ob_fill_elements(ob_array *array, const void *value) {
  size_t total = ob_array_size(array), done = ob_dtypes[array->dtype].size;
  if (total) memcpy(array->data, value, done);
  for (; done < total; done *= 2)
    memcpy((char *)array->data + done, array->data, done < total - done ? done : total - done);
}

ob_error *ob_check_same_type(const ob_call *call, size_t output, const ob_operand *source) {
  ob_dtype from = source->array.dtype, to = call->outputs[output].tensor->dtype;
  if (!ob_dtype_is_numeric(from))
    return ob_fail(OB_ERROR_UNSUPPORTED, "values that are not numbers");
  OB_REQUIRE(from == to, "an operand is %s but the output is %s", ob_dtypes[from].name,
             ob_dtypes[to].name);
  return NULL;
}

bool ob_has_one_scale(ob_dtype dtype, const ob_quant *quant) {
  const ob_dtype_info *type = &ob_dtypes[dtype];
  return type->size <= 2 && quant->count == 1 && quant->scales[0] > 0 &&
         quant->zero_points[0] >= type->min && quant->zero_points[0] <= type->max;
}

void ob_offer_rescale(ob_call *call, size_t output, const ob_operand *source) {
  const ob_tensor *tensor = call->outputs[output].tensor;
  if (ob_has_one_scale(tensor->dtype, &source->quant) &&
      ob_has_one_scale(tensor->dtype, &tensor->quant) &&
      !ob_quant_equal(&source->quant, &tensor->quant))
    ob_call_offer(call, &ob_rule_on_reals, 0);
}

ob_error *ob_result_moved(ob_call *call, size_t output, const ob_operand *source,
                          const ob_shape *shape) {
  // Complex numbers can be copied, though no other op of this family can read them.
  if (source->array.dtype != OB_COMPLEX64 || call->outputs[output].tensor->dtype != OB_COMPLEX64)
    OB_TRY(ob_check_same_type(call, output, source));
  ob_offer_rescale(call, output, source);
  return ob_result_exact(call, output, shape);
}

ob_error *ob_result_copied(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &input->shape));
  ob_copy_elements(&call->outputs[0].array, 0, input, 0, ob_array_count(input));
  return NULL;
}

void ob_offer_real_zero(ob_call *call) {
  const ob_tensor *tensor = call->outputs[0].tensor;
  if (ob_has_one_scale(tensor->dtype, &tensor->quant) && ob_zero_point(&tensor->quant) != 0)
    ob_call_offer(call, &ob_rule_on_reals, 0);
}

bool ob_xnnpack_takes_geometry(const ob_call *call) {
  const ob_operand *input = &call->inputs[0], *geometry = &call->inputs[1];
  return ob_dtypes[input->array.dtype].size == 1 && input->quant.count == 1 &&
         input->array.shape.rank <= 6 && geometry->tensor->data &&
         ob_array_count(&geometry->array) > 0;
}

void ob_store_steps(ob_result *result, size_t index, int64_t steps) {
  const ob_dtype_info *type = &ob_dtypes[result->array.dtype];
  int64_t stored = ob_saturate32(steps) + ob_saturate32(ob_zero_point(&result->tensor->quant));
  ob_array_set_integer(&result->array, index, ob_clamp(stored, type->min, type->max));
}
