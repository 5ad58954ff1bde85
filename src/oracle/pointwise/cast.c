// Ops whose result is a value of one type, forced into another.
#include "oracle/pointwise/binary.h"

// A float's whole part, unless an integer type cannot hold it: then the cast is undefined.
static bool has_whole_part_in(double value, const ob_tensor *output) {
  double end =
      output->dtype == OB_UINT64 ? 0x1p64 : (double)ob_dtype_max(output->dtype, output->bits) + 1;
  return trunc(value) >= (double)ob_dtype_min(output->dtype, output->bits) && value < end;
}

static int64_t whole_part(double value, const ob_tensor *output) {
  const ob_dtype_info *type = &ob_dtypes[output->dtype];
  if (output->dtype == OB_BOOL) return value != 0;
  if (output->dtype == OB_UINT64 && has_whole_part_in(value, output))
    return (int64_t)(uint64_t)value;
  if (output->bits) return has_whole_part_in(value, output) ? (int64_t)value : 0;
  return !(value < (double)type->max) ? type->max
         : value <= (double)type->min ? type->min
                                      : (int64_t)value;
}

static int64_t wrap_to_bits(int64_t value, const ob_tensor *output) {
  uint64_t low = (uint64_t)ob_dtype_min(output->dtype, output->bits);
  uint64_t mask = (uint64_t)ob_dtype_max(output->dtype, output->bits) - low;
  return (int64_t)((((uint64_t)value - low) & mask) + low);
}

static ob_estimate estimate_stored(const void *array, size_t index) {
  double value = ob_array_real(array, index);
  return (ob_estimate){value, fabs(value)};
}

// `magnitude`, moved to a power of two as "round_mode" says if it is inside the format's range.
static double directed_power(const ob_call *call, double magnitude) {
  if (!(magnitude > 0x1p-127 && magnitude < 0x1p127) || ob_call_says(call, "round_mode", "nearest"))
    return magnitude;
  double below = ldexp(1, ilogb(magnitude));
  return below == magnitude || ob_call_says(call, "round_mode", "down") ? below : 2 * below;
}

static ob_error *cast_to_tiny(ob_call *call, const ob_tiny_float *tiny) {
  const ob_array *input = &call->inputs[0].array;
  bool saturates = ob_node_integer(call->node, "saturate", 1),
       is_power = tiny->specials == OB_TINY_POWER_OF_TWO;
  OB_TRY(ob_result_exact(call, 0, &input->shape));
  uint8_t *codes = call->outputs[0].array.data;
  for (size_t i = 0, count = ob_array_count(input); i < count; i++) {
    double value = ob_array_real(input, i);
    codes[i] =
        ob_tiny_encode(tiny, is_power ? directed_power(call, fabs(value)) : value, saturates);
    // The versions of the specification disagree about saturating an infinity.
    if ((is_power && signbit(value)) || (tiny->specials == OB_TINY_FINITE && isnan(value)) ||
        (tiny->specials == OB_TINY_NAN_AT_NEG_ZERO && isinf(value) && saturates))
      ob_result_slack(call, 0)[i] = INFINITY;
  }
  return NULL;
}

// It converts stored values, whatever their scale. Integers wrap, and floats truncate.
static ob_error *compute_cast(ob_call *call) {
  OB_TRY(ob_check_conversion(call));
  const ob_array *input = &call->inputs[0].array;
  const ob_tensor *output = call->outputs[0].tensor;
  if (ob_dtype_is_tiny_float(output->dtype))
    return cast_to_tiny(call, ob_dtypes[output->dtype].tiny);
  if (ob_dtype_is_float(output->dtype))
    return ob_write_estimates(call, &input->shape, 1, estimate_stored, input);
  size_t count = ob_array_count(input);
  bool from_float = ob_dtype_is_float(input->dtype);
  int64_t *values = from_float ? OB_NEW(call->arena, int64_t, count)
                               : ob_read_integers(call, 0, &input->shape, 0);
  for (size_t i = 0; from_float && i < count; i++)
    values[i] = whole_part(ob_array_real(input, i), output);
  for (size_t i = 0; output->bits && i < count; i++) values[i] = wrap_to_bits(values[i], output);
  return ob_write_integers(call, &input->shape, values);
}

// For integers of less than a byte, rounding to nearest is as well attested as truncating.
static bool cast_accepts(const ob_call *call, const ob_array *actual) {
  const ob_array *input = &call->inputs[0].array, *expected = &call->outputs[0].array;
  const ob_tensor *output = call->outputs[0].tensor;
  if (!ob_dtype_is_float(input->dtype) || !ob_dtype_is_integer(expected->dtype) ||
      actual->dtype != expected->dtype || !ob_shape_equal(&actual->shape, &expected->shape))
    return false;
  for (size_t i = 0, count = ob_array_count(input); i < count; i++) {
    double value = ob_array_real(input, i);
    if (ob_array_integer(actual, i) == ob_array_integer(expected, i) ||
        !has_whole_part_in(value, output))
      continue;
    if (!output->bits) return false;
    if (has_whole_part_in(round(value), output) && fabs(ob_array_real(actual, i) - value) > 0.5)
      return false;
  }
  return true;
}

// The whole part of a power of a plain integer, with an exponent of any type.
// Runtimes go through a float, so past its whole numbers, or next to one, the result is open.
static ob_error *compute_integer_power(ob_call *call) {
  ob_shape shape;
  const ob_tensor *output = call->outputs[0].tensor;
  OB_TRY(ob_check_elements(call, 2));
  OB_TRY(ob_broadcast_inputs(call, 2, &shape));
  OB_REQUIRE(ob_dtype_is_integer(output->dtype) && call->inputs[0].array.dtype == output->dtype,
             "the base and the output are not of one integer type");
  const double *exponents = ob_read_reals(call, 1, &shape);
  const int64_t *bases = ob_read_integers(call, 0, &shape, 0);
  OB_TRY(ob_result_exact(call, 0, &shape));
  for (size_t i = 0, count = ob_shape_count(&shape); i < count; i++) {
    double exponent = exponents[i], power = pow((double)bases[i], exponent);
    bool is_product = exponent >= 0 && exponent < 0x1p53 && exponent == floor(exponent);
    bool is_borderline =
        exponent != floor(exponent) && fabs(power - round(power)) < 0x1p-20 * fabs(power);
    ob_array_set_integer(&call->outputs[0].array, i,
                         is_product ? ob_binary_power.integer(bases[i], (int64_t)exponent)
                                    : whole_part(power, output));
    if (!has_whole_part_in(power, output) || fabs(power) > 0x1p53 || is_borderline)
      ob_result_slack(call, 0)[i] = INFINITY;
  }
  return NULL;
}

const ob_op ob_cast_ops[] = {
    {"integer_pow", compute_integer_power, 2, 1, OB_APPROXIMATION},
    {"cast", compute_cast, 1, 1, OB_QUANTIZE_ROUNDING, .accepts = cast_accepts},
    {0},
};
