// Matrix products of 32- and 64-bit integers, which wrap.
#include <math.h>

#include "oracle/linear/weighted.h"

static uint64_t *widen(ob_arena *arena, const ob_array *array) {
  size_t count = ob_array_count(array);
  if (ob_dtypes[array->dtype].size == sizeof(uint64_t)) return array->data;
  uint64_t *values = OB_NEW(arena, uint64_t, count);
  for (size_t i = 0; i < count; i++) values[i] = (uint64_t)ob_array_integer(array, i);
  return values;
}

static bool is_whole(double factor) {
  return factor == trunc(factor) && fabs(factor) < 0x1p62;
}

ob_error *ob_weighted_plain_integers(ob_call *call, const ob_geometry *op) {
  if (op->form != OB_FORM_MATMUL || !is_whole(op->alpha) || !is_whole(op->beta) ||
      (op->bias && !ob_dtype_is_integer(op->bias->array.dtype)) || isfinite(op->activation.low) ||
      isfinite(op->activation.high))
    return ob_fail(OB_ERROR_UNSUPPORTED, "this op on %s values",
                   ob_dtypes[op->input->array.dtype].name);
  OB_TRY(ob_result_exact(call, 0, &op->output_shape));
  const ob_contraction *shape = &op->contraction;
  const uint64_t *input = widen(call->arena, &op->input->array);
  const uint64_t *weights = widen(call->arena, &op->weights->array);
  const uint64_t *bias = op->bias ? widen(call->arena, &op->bias->array) : NULL;
  for (size_t i = 0, count = ob_shape_count(&op->output_shape); i < count; i++) {
    ob_place place = ob_geometry_locate(op, i);
    size_t row = ob_geometry_input_index(op, (ob_place){place.batch, place.pixel});
    size_t column = ob_geometry_weight_index(op, place, 0, 0);
    uint64_t sum = 0;
    for (size_t k = 0; k < shape->group_inputs; k++)
      sum += input[row + k * shape->input_strides.channel] *
             weights[column + k * shape->weight_strides.input];
    sum *= (uint64_t)(int64_t)op->alpha;
    if (bias) sum += (uint64_t)(int64_t)op->beta * bias[ob_geometry_bias_index(op, place)];
    ob_array_set_integer(&call->outputs[0].array, i, (int64_t)sum);
  }
  return NULL;
}
