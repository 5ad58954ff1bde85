// Quantisation to tiny floats, and back. Scales are per tensor, per "axis", or per "block_size".
// Operands: the values, the scales, perhaps the zero points.
#include "oracle/pointwise/rule_names.h"
#include "oracle/pointwise/ties_to_even.h"

// One of each per element.
typedef struct scaled_values {
  const double *values, *scales, *zero_points;
} scaled_values;

static ob_error *spread_parameter(ob_call *call, size_t input, const double **out_spread) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  size_t count = ob_shape_count(shape);
  double *spread = OB_NEW(call->arena, double, count);
  *out_spread = spread;
  const ob_operand *operand = ob_call_optional(call, input);
  if (!operand || !count) return NULL;
  OB_REQUIRE(ob_dtype_is_numeric(operand->array.dtype), "input %zu holds no numbers", input);
  const double *given = ob_call_reals(call, operand);
  size_t given_count = ob_array_count(&operand->array);
  if (given_count == 1) {
    for (size_t i = 0; i < count; i++) spread[i] = given[0];
    return NULL;
  }
  int axis = 0;
  OB_TRY(ob_axis_of(call->node, shape, 1, &axis));
  int64_t block_size = ob_node_integer(call->node, "block_size", 0);
  size_t length = (size_t)shape->dims[axis], inner = ob_shape_span(shape, axis + 1, shape->rank);
  size_t size = block_size > 0 ? (size_t)block_size : 1, blocks = (length - 1) / size + 1;
  OB_REQUIRE(given_count == (block_size > 0 ? count / length * blocks : length),
             "the %zu values of input %zu don't fit the axis", given_count, input);
  for (size_t i = 0; i < count; i++) {
    size_t block = i / inner % length / size;
    spread[i] =
        given[block_size > 0 ? (i / inner / length * blocks + block) * inner + i % inner : block];
  }
  return NULL;
}

static ob_error *read_operands(ob_call *call, scaled_values *out) {
  OB_TRY(ob_check_conversion(call));
  out->values = ob_read_reals(call, 0, &call->inputs[0].array.shape);
  OB_TRY(spread_parameter(call, 1, &out->scales));
  return spread_parameter(call, 2, &out->zero_points);
}

static uint8_t code_of(const ob_call *call, double quotient, double zero_point) {
  return ob_tiny_encode(ob_dtypes[call->outputs[0].tensor->dtype].tiny, quotient + zero_point,
                        ob_node_integer(call->node, "saturate", 1));
}

static ob_error *write_codes(ob_call *call, const ob_float_format *format, bool by_reciprocal) {
  const scaled_values *from = call->memo;
  const ob_shape *shape = &call->inputs[0].array.shape;
  OB_TRY(ob_result_exact(call, 0, shape));
  uint8_t *codes = call->outputs[0].array.data;
  for (size_t i = 0, count = ob_shape_count(shape); i < count; i++) {
    double x = from->values[i], scale = from->scales[i];
    double quotient =
        by_reciprocal ? (float)x * (1 / (float)scale) : ob_divide_in(format, x, scale);
    codes[i] = code_of(call, quotient, from->zero_points[i]);
    if (!isfinite(quotient)) ob_result_slack(call, 0)[i] = INFINITY;
  }
  return NULL;
}

static ob_error *apply_in_float32(ob_call *call, const ob_rule *rule) {
  return write_codes(call, &ob_fp32, rule->variant);
}

static const ob_rule dividing = {OB_NAME_DIVIDE_EVEN, OB_QUANTIZE_ROUNDING, apply_in_float32,
                                 false};
static const ob_rule multiplying = {OB_NAME_RECIPROCAL_EVEN, OB_QUANTIZE_ROUNDING, apply_in_float32,
                                    true};

static ob_error *compute_quantize_float(ob_call *call) {
  OB_REQUIRE(ob_dtype_is_tiny_float(call->outputs[0].tensor->dtype),
             "the output is not a float of 8 bits or fewer");
  scaled_values *from = call->memo = OB_NEW(call->arena, scaled_values, 1);
  OB_TRY(read_operands(call, from));
  ob_call_offer(call, &dividing, OB_ORT);
  ob_call_offer(call, &multiplying, 0);
  return write_codes(call, ob_division_format(call->node), false);
}

// A quotient by a reciprocal, or in more precision, can fall on the other side of a tie.
static bool quantize_float_accepts(const ob_call *call, const ob_array *actual) {
  const scaled_values *from = call->memo;
  const ob_array *expected = &call->outputs[0].array;
  if (actual->dtype != expected->dtype || !ob_shape_equal(&actual->shape, &expected->shape))
    return false;
  const ob_tiny_float *tiny = ob_dtypes[actual->dtype].tiny;
  double error = 4 * ob_float_roundoff(ob_division_format(call->node));
  for (size_t i = 0, count = ob_array_count(actual); i < count; i++) {
    double quotient = from->values[i] / from->scales[i], value = ob_array_real(actual, i);
    bool fits = !isfinite(quotient);
    for (int side = -1; side <= 1; side += 2) {
      double end =
          ob_tiny_decode(tiny, code_of(call, quotient * (1 + side * error), from->zero_points[i]));
      fits |= end == value || (isnan(end) && isnan(value));
    }
    if (!fits) return false;
  }
  return true;
}

static ob_estimate estimate_product(const void *context, size_t index) {
  const scaled_values *from = context;
  double value = (from->values[index] - from->zero_points[index]) * from->scales[index];
  return (ob_estimate){value, fabs(value)};
}

static ob_error *compute_dequantize_float(ob_call *call) {
  scaled_values from;
  OB_TRY(read_operands(call, &from));
  return ob_write_estimates(call, &call->inputs[0].array.shape, 2, estimate_product, &from);
}

const ob_op ob_scaled_floats_ops[] = {
    {"quantize_float", compute_quantize_float, 2, 1, OB_QUANTIZE_ROUNDING,
     .accepts = quantize_float_accepts},
    {"dequantize_float", compute_dequantize_float, 2, 1, OB_ACCUMULATION_ORDER},
    {0},
};
