// Evenly spaced values. Operands: the start, the limit and the step.
#include <math.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/operands.h"

static ob_error *integer_range(ob_call *call) {
  int64_t start = ob_array_integer(&call->inputs[0].array, 0);
  int64_t limit = ob_array_integer(&call->inputs[1].array, 0);
  int64_t delta = ob_array_integer(&call->inputs[2].array, 0);
  if (ob_call_says(call, "wrong_way", "empty") && (delta > 0 ? start > limit : start < limit))
    limit = start;
  OB_REQUIRE(delta > 0 ? start <= limit : delta < 0 && start >= limit,
             "the step does not lead from the start to the limit");
  uint64_t distance =
      delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
  uint64_t stride = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
  uint64_t count = distance / stride + (distance % stride != 0);
  OB_TRY(
      ob_result_exact(call, 0, &(ob_shape){1, {count > INT64_MAX ? INT64_MAX : (int64_t)count}}));
  for (uint64_t i = 0; i < count; i++)
    ob_array_set_integer(&call->outputs[0].array, i,
                         (int64_t)((uint64_t)start + i * (uint64_t)delta));
  return NULL;
}

typedef struct steps {
  double start, limit, delta;
} steps;

static steps steps_of(const ob_call *call) {
  return (steps){ob_array_real(&call->inputs[0].array, 0), ob_array_real(&call->inputs[1].array, 0),
                 ob_array_real(&call->inputs[2].array, 0)};
}

// The number of values before its ceiling is taken, by arithmetic in `format`, or with NULL
// exactly.
static double length_in(const ob_float_format *format, steps range) {
  double distance = range.limit - range.start;
  if (!format) return distance / range.delta;
  return ob_float_round(format, ob_float_round(format, distance) / range.delta);
}

static ob_error *real_range(ob_call *call, double length) {
  double start = steps_of(call).start, delta = steps_of(call).delta;
  if (ob_call_says(call, "wrong_way", "empty") && length < 0) length = 0;
  OB_REQUIRE(delta != 0 && length >= 0, "the step does not lead from the start to the limit");
  int64_t count = ob_whole(ceil(length));
  OB_TRY(ob_result_real(call, 0, &(ob_shape){1, {count}}));
  ob_result *result = &call->outputs[0];
  result->terms = (double)count + 1; // kernels add the step over and over
  for (int64_t i = 0; i < count; i++) {
    result->reals[i] = start + (double)i * delta;
    result->error_scale[i] = (fabs(start) + fabs((double)i * delta)) * (double)i / (double)count;
  }
  return NULL;
}

static ob_error *compute_range(ob_call *call) {
  const void *value;
  for (size_t i = 0; i < 3; i++) OB_TRY(ob_read_element(call, i, &value));
  ob_dtype dtype = call->inputs[0].array.dtype;
  if (!ob_dtype_is_float(dtype)) return integer_range(call);
  return real_range(call, length_in(ob_dtypes[dtype].format, steps_of(call)));
}

static ob_error *compute_float_range(ob_call *call) {
  const void *value;
  for (size_t i = 0; i < 3; i++) OB_TRY(ob_read_element(call, i, &value));
  OB_REQUIRE(ob_dtype_is_float(call->inputs[0].array.dtype), "its operands are not floats");
  return real_range(call, length_in(NULL, steps_of(call)));
}

// Where the limit is within rounding of a step, kernels that round find another number of values:
// from 0 to 1 by 0.01 in float32, 100 in place of 101.
static bool float_range_accepts(const ob_call *call, const ob_array *actual) {
  const ob_array *defined = &call->outputs[0].array;
  if (actual->dtype != defined->dtype || actual->shape.rank != 1 ||
      ob_shape_equal(&actual->shape, &defined->shape))
    return false;
  const ob_float_format *format = ob_dtypes[defined->dtype].format;
  if (ob_call_says(call, "short_floats", "widened") && format->digits < ob_fp32.digits)
    format = &ob_fp32;
  steps range = steps_of(call);
  double count = (double)actual->shape.dims[0];
  if (count != ceil(length_in(format, range)) &&
      count != ceil(ob_float_round(format, range.limit - range.start) / range.delta))
    return false;
  for (size_t i = 0; i < ob_array_count(actual); i++) {
    double moved = (double)i * range.delta;
    double roundoff = (double)i * ob_float_roundoff(format) +
                      2 * ob_float_roundoff(ob_dtypes[defined->dtype].format);
    if (!(fabs(ob_array_real(actual, i) - (range.start + moved)) <=
          roundoff * (fabs(range.start) + fabs(moved))))
      return false;
  }
  return true;
}

const ob_op ob_range_ops[] = {
    {"range", compute_range, 3, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = OB_OPERAND(0) | OB_OPERAND(1) | OB_OPERAND(2)},
    {"float_range", compute_float_range, 3, 1, OB_ACCUMULATION_ORDER, OB_OP_DATA_SHAPED,
     OB_OPERAND(0) | OB_OPERAND(1) | OB_OPERAND(2), float_range_accepts},
    {0},
};
