#include "oracle/pointwise/elements.h"

#include <inttypes.h>
#include <string.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/limits.h"

static ob_grid grid_of(ob_dtype dtype, const ob_quant *quant) {
  return (ob_grid){ob_scale(quant), ob_zero_point(quant), ob_dtypes[dtype].min,
                   ob_dtypes[dtype].max};
}

ob_grid ob_input_grid(const ob_call *call, size_t input) {
  return grid_of(call->inputs[input].array.dtype, &call->inputs[input].quant);
}

ob_grid ob_output_grid(const ob_call *call) {
  const ob_tensor *output = call->outputs[0].tensor;
  ob_grid grid = grid_of(output->dtype, &output->quant);
  grid.low = ob_dtype_min(output->dtype, output->bits);
  grid.high = ob_dtype_max(output->dtype, output->bits);
  return grid;
}

bool ob_grid_is(ob_grid grid, double scale, int64_t zero) {
  return fabs(grid.scale / scale - 1) < 1e-3 && grid.zero == zero;
}

bool ob_has_scale(const ob_quant *quant) {
  return quant->count > 1 || (quant->count == 1 && quant->scales[0] > 0);
}

bool ob_is_quantised(ob_dtype dtype, const ob_quant *quant) {
  return ob_has_scale(quant) && ob_dtypes[dtype].size <= 2;
}

bool ob_holds_reals(const ob_operand *operand) {
  return ob_dtype_is_float(operand->array.dtype) ||
         ob_is_quantised(operand->array.dtype, &operand->quant);
}

static bool is_per_tensor(const ob_quant *quant) {
  return quant->count == 1 && ob_has_scale(quant);
}

bool ob_all_per_tensor(const ob_call *call, size_t input_count) {
  for (size_t i = 0; i < input_count; i++)
    if (!is_per_tensor(&call->inputs[i].quant)) return false;
  return is_per_tensor(&call->outputs[0].tensor->quant);
}

static ob_error *check_type(ob_dtype dtype, const ob_quant *quant) {
  const ob_dtype_info *type = &ob_dtypes[dtype];
  if (!ob_dtype_is_numeric(dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "values of type %s", type->name);
  if (ob_has_scale(quant) && type->size > 4)
    return ob_fail(OB_ERROR_UNSUPPORTED, "quantised values of type %s", type->name);
  // One past the range is what converters give a tensor whose values are all on one side of 0.
  for (size_t i = 0; i < quant->count; i++)
    OB_REQUIRE(quant->zero_points[i] >= ob_saturate32(type->min) - 1 &&
                   quant->zero_points[i] <= ob_saturate32(type->max) + 1,
               "the zero point %" PRId64 " is outside the range of %s", quant->zero_points[i],
               type->name);
  return NULL;
}

static ob_error *check_types(const ob_call *call, size_t input_count) {
  for (size_t i = 0; i < input_count; i++) {
    OB_REQUIRE(ob_call_optional(call, i), "input %zu is absent", i);
    OB_TRY(check_type(call->inputs[i].array.dtype, &call->inputs[i].quant));
  }
  const ob_tensor *output = call->outputs[0].tensor;
  return check_type(output->dtype, &output->quant);
}

ob_error *ob_check_conversion(const ob_call *call) {
  return check_types(call, 1);
}

ob_error *ob_check_elements(const ob_call *call, size_t input_count) {
  const ob_tensor *output = call->outputs[0].tensor;
  OB_TRY(check_types(call, input_count));
  if (output->bits) return ob_fail(OB_ERROR_UNSUPPORTED, "an output of %d bits", output->bits);
  for (size_t i = 0; output->quant.count > 1 && i < output->quant.count; i++)
    OB_REQUIRE(output->quant.scales[i] > 0, "the output's scale %zu is zero", i);
  for (size_t i = 0; i <= input_count; i++)
    if (ob_scale(i < input_count ? &call->inputs[i].quant : &output->quant) < 0)
      return ob_fail(OB_ERROR_UNSUPPORTED, "a negative scale");
  return NULL;
}

ob_error *ob_axis_of(const ob_node *node, const ob_shape *shape, int64_t fallback, int *out_axis) {
  int64_t axis = ob_node_integer(node, "axis", fallback);
  OB_REQUIRE(axis >= -shape->rank && axis < shape->rank,
             "the axis is %" PRId64 ", for a rank of %d", axis, shape->rank);
  *out_axis = (int)(axis < 0 ? axis + shape->rank : axis);
  return NULL;
}

ob_error *ob_broadcast_inputs(const ob_call *call, size_t input_count, ob_shape *out_shape) {
  ob_shape shape = call->inputs[0].array.shape;
  for (size_t i = 1; i < input_count; i++) {
    const ob_shape *next = &call->inputs[i].array.shape;
    ob_shape longer = next->rank > shape.rank ? *next : shape;
    const ob_shape *shorter = next->rank > shape.rank ? &shape : next;
    for (int axis = 0; axis < shorter->rank; axis++) {
      int64_t dim = shorter->dims[axis];
      int64_t *other = &longer.dims[longer.rank - shorter->rank + axis];
      OB_REQUIRE(dim == *other || dim == 1 || *other == 1, "the shapes %s and %s do not broadcast",
                 ob_shape_text(call->arena, &shape), ob_shape_text(call->arena, next));
      if (dim != 1) *other = dim;
    }
    shape = longer;
  }
  *out_shape = shape;
  return ob_limit_result(call, out_shape);
}

// Both shapes have the same rank and are not empty; `size` is an element's.
static void spread_from(int axis, const ob_shape *from, const uint8_t *source, const ob_shape *to,
                        uint8_t *target, size_t size) {
  size_t source_bytes = ob_shape_span(from, axis, from->rank) * size;
  size_t target_bytes = ob_shape_span(to, axis, to->rank) * size;
  if (source_bytes == target_bytes) {
    memcpy(target, source, target_bytes);
    return;
  }
  size_t source_step = ob_shape_span(from, axis + 1, from->rank) * size;
  size_t target_step = ob_shape_span(to, axis + 1, to->rank) * size;
  for (size_t i = 0; i < (size_t)from->dims[axis]; i++)
    spread_from(axis + 1, from, source + i * source_step, to, target + i * target_step, size);
  for (size_t done = (size_t)from->dims[axis] * target_step; done < target_bytes; done *= 2)
    memcpy(target + done, target, done < target_bytes - done ? done : target_bytes - done);
}

ob_array ob_spread(ob_arena *arena, const ob_array *array, const ob_shape *shape) {
  size_t count = ob_shape_count(shape);
  if (count == ob_array_count(array) || count == 0)
    return (ob_array){array->dtype, *shape, array->data};
  ob_shape padded = {shape->rank};
  int added = shape->rank - array->shape.rank;
  for (int axis = 0; axis < shape->rank; axis++)
    padded.dims[axis] = axis < added ? 1 : array->shape.dims[axis - added];
  ob_array spread = ob_array_create(arena, array->dtype, shape);
  spread_from(0, &padded, array->data, shape, spread.data, ob_dtypes[array->dtype].size);
  return spread;
}

#define READ_AS(type)                                                                              \
  for (size_t i = 0; i < count; i++) values[i] = ((const type *)array.data)[i] - zero

OB_VECTORISED int64_t *ob_read_integers(const ob_call *call, size_t input, const ob_shape *shape,
                                        int64_t zero) {
  ob_array array = ob_spread(call->arena, &call->inputs[input].array, shape);
  size_t count = ob_shape_count(shape);
  int64_t *values = OB_NEW_RAW(call->arena, int64_t, count);
  switch (array.dtype) {
    case OB_INT8: READ_AS(int8_t); break;
    case OB_UINT8: READ_AS(uint8_t); break;
    case OB_INT16: READ_AS(int16_t); break;
    case OB_INT32: READ_AS(int32_t); break;
    case OB_INT64: READ_AS(int64_t); break;
    default:
      for (size_t i = 0; i < count; i++) values[i] = ob_array_integer(&array, i) - zero;
  }
  return values;
}

double *ob_read_reals(const ob_call *call, size_t input, const ob_shape *shape) {
  const ob_operand *operand = &call->inputs[input];
  ob_quant quant = ob_has_scale(&operand->quant) ? operand->quant : (ob_quant){0};
  ob_array reals = {OB_FLOAT64, operand->array.shape,
                    ob_real_values(call->arena, &operand->array, &quant)};
  return ob_spread(call->arena, &reals, shape).data;
}

ob_error *ob_write_integers(ob_call *call, const ob_shape *shape, const int64_t *values) {
  OB_TRY(ob_result_exact(call, 0, shape));
  size_t count = ob_shape_count(shape);
  for (size_t i = 0; i < count; i++) ob_array_set_integer(&call->outputs[0].array, i, values[i]);
  return NULL;
}

static int64_t stored_on(ob_grid grid, int64_t steps) {
  return ob_clamp(steps + grid.zero, grid.low, grid.high);
}

OB_VECTORISED ob_error *ob_write_steps(ob_call *call, const ob_shape *shape, const int64_t *steps,
                                       ob_grid grid) {
  OB_TRY(ob_result_exact_raw(call, 0, shape));
  ob_array *array = &call->outputs[0].array;
  size_t count = ob_shape_count(shape);
  if (ob_dtypes[array->dtype].size == 1) {
    uint8_t *bytes = array->data;
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)stored_on(grid, steps[i]);
  } else {
    for (size_t i = 0; i < count; i++) ob_array_set_integer(array, i, stored_on(grid, steps[i]));
  }
  return NULL;
}

ob_estimate ob_estimate_at(const void *estimates, size_t index) {
  return ((const ob_estimate *)estimates)[index];
}

typedef struct estimate_job {
  ob_estimator *estimate;
  const void *context;
  ob_result *result;
  double overflow; // one unit past the largest float: it rounds to infinity, and is near both
} estimate_job;

static void estimate_range(void *context, size_t first, size_t count) {
  const estimate_job *job = context;
  ob_result *result = job->result;
  for (size_t i = first; i < first + count; i++) {
    ob_estimate estimate = job->estimate(job->context, i);
    if (fabs(estimate.value) > job->overflow) {
      estimate.value = copysign(job->overflow, estimate.value);
      estimate.error_scale = fmin(estimate.error_scale, job->overflow);
    }
    result->reals[i] = estimate.value;
    if (!result->slack) continue;
    estimate = ob_estimate_settled(estimate);
    result->error_scale[i] = estimate.error_scale;
    result->slack[i] = estimate.slack;
  }
}

ob_error *ob_write_estimates(ob_call *call, const ob_shape *shape, double terms,
                             ob_estimator *estimate, const void *context) {
  const ob_tensor *output = call->outputs[0].tensor;
  const ob_float_format *format = ob_dtypes[output->dtype].format;
  OB_REQUIRE(format || ob_has_scale(&output->quant),
             "the result is real, but the output is %s without a scale",
             ob_dtypes[output->dtype].name);
  OB_TRY(ob_result_real_raw(call, 0, shape));
  call->outputs[0].terms = terms;
  if (call->wants_bounds)
    call->outputs[0].slack = OB_NEW_RAW(call->arena, double, ob_shape_count(shape));
  double overflow = format ? ldexp(2, ilogb(format->max)) : INFINITY;
  estimate_job job = {estimate, context, &call->outputs[0], overflow};
  ob_parallel_for(ob_shape_count(shape), 16, estimate_range, &job);
  return NULL;
}
