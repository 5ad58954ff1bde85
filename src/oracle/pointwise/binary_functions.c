// The definitions and bounds of the binary ops. Where a bound cites a shader, the figure is the
// accuracy that WGSL and Vulkan require; a unit in the last place is at most two roundings.
#include "base/vector.h"
#include "oracle/pointwise/binary.h"

// Fixed-point addition puts both inputs on a grid of 2^-14 of the larger step or finer. XNNPACK's
// multipliers are each within 2^-21 of that step, on inputs of at most 255 steps.
static double addition_slack(const ob_binary *op) {
  return op->step * 0x1p-11;
}

static ob_estimate add(double a, double b, const ob_binary *op) {
  return (ob_estimate){a + b, fabs(a) + fabs(b), addition_slack(op)};
}

static ob_estimate subtract(double a, double b, const ob_binary *op) {
  return add(a, -b, op);
}

static ob_estimate multiply(double a, double b, const ob_binary *op) {
  (void)op;
  return (ob_estimate){a * b, fabs(a * b)};
}

static ob_estimate divide(double a, double b, const ob_binary *op) {
  (void)op;
  return (ob_estimate){a / b, fabs(a / b)};
}

// A shader's quotient is good to 2.5 units in the last place, and its operands to one rounding.
enum { DIVISION_TERMS = 7 };

// Whether the rounding of a / b can carry it across a whole number.
static bool quotient_is_borderline(double a, double b) {
  double quotient = a / b;
  return fmod(a, b) != 0 &&
         fabs(quotient - round(quotient)) <= DIVISION_TERMS * OB_FLOAT32_ROUNDOFF * fabs(quotient);
}

static double quotient_jump_scale(double jump, double a, double b) {
  return ob_jump_scale(jump, fabs(a / b), fabs(a / b - round(a / b)));
}

static ob_estimate floor_divide(double a, double b, const ob_binary *op) {
  (void)op;
  return (ob_estimate){floor(a / b), fabs(a / b) + quotient_jump_scale(1, a, b),
                       quotient_is_borderline(a, b)};
}

// Shaders compute a - b * floor(a / b).
static ob_estimate floor_modulo(double a, double b, const ob_binary *op) {
  (void)op;
  double rest = fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return (ob_estimate){rest, fabs(a) + fabs(rest) + quotient_jump_scale(fabs(b), a, b),
                       quotient_is_borderline(a, b) ? fabs(b) : 0};
}

static ob_estimate truncated_modulo(double a, double b, const ob_binary *op) {
  ob_estimate estimate = floor_modulo(fabs(a), fabs(b), op);
  estimate.value = copysign(estimate.value, a);
  if (fabs(a / b) > ob_fp32.max) estimate.slack = INFINITY;
  return estimate;
}

// Shaders compute exp2(b * log2(a)). The logarithm is good to 3 units, or to 2^-21 near 1, and the
// exponential of t to 3 + 2|t| units.
static ob_estimate power(double a, double b, const ob_binary *op) {
  (void)op;
  double value = pow(a, b);
  double exponent = a == 0 ? 0 : fabs(b * log2(fabs(a)));
  return (ob_estimate){value, fabs(value) * (1 + fabs(b) + exponent)};
}

static ob_estimate maximum(double a, double b, const ob_binary *op) {
  return multiply(a > b ? a : b, 1, op);
}

static ob_estimate minimum(double a, double b, const ob_binary *op) {
  return multiply(a < b ? a : b, 1, op);
}

// Fixed point first rounds each input to a grid of twice the larger step, over 2^7 for 8 bits.
static ob_estimate squared_difference(double a, double b, const ob_binary *op) {
  double distance = fabs(a - b);
  double grid = 2 * op->step / (op->dtype == OB_INT16 ? 1 : 128);
  double operand_error = 2 * OB_FLOAT32_ROUNDOFF * (fabs(a) + fabs(b));
  double error = 2 * OB_REQUANT_STEPS * grid;
  return (ob_estimate){distance * distance, distance * (fabs(a) + fabs(b)),
                       error * (2 * distance + error) + operand_error * operand_error};
}

static ob_estimate prelu(double a, double slope, const ob_binary *op) {
  return multiply(a, a >= 0 ? 1 : slope, op);
}

// A shader's is good only to 4096 units. The quotient of two subnormal values can be 0 / 0.
static ob_estimate arc_tangent(double a, double b, const ob_binary *op) {
  (void)op;
  double angle = atan2(a, b);
  bool is_subnormal = (a != 0 || b != 0) && ob_flushed(a) == 0 && ob_flushed(b) == 0;
  return (ob_estimate){angle, fabs(angle),
                       is_subnormal ? INFINITY : 8192 * OB_FLOAT32_ROUNDOFF * fabs(angle)};
}

static int64_t add_integers(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t subtract_integers(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a - (uint64_t)b);
}

static int64_t multiply_integers(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}

static int64_t divide_integers(int64_t a, int64_t b) {
  return b == -1 ? subtract_integers(0, a) : a / b;
}

static int64_t remainder_integers(int64_t a, int64_t b) {
  return b == -1 ? 0 : a % b;
}

static int64_t floor_modulo_integers(int64_t a, int64_t b) {
  int64_t rest = remainder_integers(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t floor_divide_integers(int64_t a, int64_t b) {
  return divide_integers(a, b) - (floor_modulo_integers(a, b) != 0 && (a < 0) != (b < 0));
}

static int64_t power_integers(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = multiply_integers(base, base))
    if (exponent % 2) result = multiply_integers(result, base);
  return result;
}

static int64_t maximum_integers(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static int64_t minimum_integers(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static int64_t squared_difference_integers(int64_t a, int64_t b) {
  return power_integers(subtract_integers(a, b), 2);
}

static int64_t and_bits(int64_t a, int64_t b) {
  return a & b;
}

static int64_t or_bits(int64_t a, int64_t b) {
  return a | b;
}

static int64_t xor_bits(int64_t a, int64_t b) {
  return a ^ b;
}

static int64_t shift_right(int64_t a, int64_t places) {
  return a >> places;
}

static int64_t shift_left(int64_t a, int64_t places) {
  return (int64_t)((uint64_t)a << places);
}

static int64_t prelu_integers(int64_t a, int64_t slope) {
  return a < 0 ? multiply_integers(a, slope) : a;
}

#define UNSIGNED_FUNCTION(name, formula)                                                           \
  static int64_t name(int64_t first, int64_t second) {                                             \
    uint64_t a = (uint64_t)first, b = (uint64_t)second;                                            \
    return (int64_t)(formula);                                                                     \
  }

UNSIGNED_FUNCTION(divide_unsigned, a / b)
UNSIGNED_FUNCTION(modulo_unsigned, a % b)
UNSIGNED_FUNCTION(maximum_unsigned, a > b ? a : b)
UNSIGNED_FUNCTION(minimum_unsigned, a < b ? a : b)
UNSIGNED_FUNCTION(shift_unsigned, a >> b)
UNSIGNED_FUNCTION(prelu_unsigned, ((void)b, a))

#define IN_BLOCKS(function)                                                                        \
  static OB_VECTORISED void function##_block(const double *a, const double *b, size_t count,       \
                                             const ob_binary *op, double *restrict out_values,     \
                                             double *restrict out_error_scale) {                   \
    for (size_t i = 0; i < count; i++) {                                                           \
      ob_estimate estimate = function(a[i], b[i], op);                                             \
      out_values[i] = estimate.value;                                                              \
      out_error_scale[i] = estimate.error_scale;                                                   \
    }                                                                                              \
  }

IN_BLOCKS(add)
IN_BLOCKS(subtract)
IN_BLOCKS(multiply)
IN_BLOCKS(divide)
IN_BLOCKS(maximum)
IN_BLOCKS(minimum)
IN_BLOCKS(prelu)

const ob_binary_function ob_binary_subtract = {
    subtract, 2, subtract_integers, .quantised = ob_quantised_add, .real_block = subtract_block};
const ob_binary_function ob_binary_divide = {divide,
                                             DIVISION_TERMS,
                                             divide_integers,
                                             OB_NOT_ZERO,
                                             ob_quantised_divide,
                                             .unsigned64 = divide_unsigned,
                                             .real_block = divide_block};
const ob_binary_function ob_binary_power = {power, 10, power_integers, OB_NOT_NEGATIVE};
const ob_binary_function ob_binary_maximum = {maximum,
                                              1,
                                              maximum_integers,
                                              .picks_operand = true,
                                              .unsigned64 = maximum_unsigned,
                                              .real_block = maximum_block};
const ob_binary_function ob_binary_minimum = {minimum,
                                              1,
                                              minimum_integers,
                                              .picks_operand = true,
                                              .unsigned64 = minimum_unsigned,
                                              .real_block = minimum_block};

const ob_op ob_binary_functions_ops[] = {
    OB_BINARY_OP("add", OB_ACCUMULATION_ORDER, add, 2, add_integers, .quantised = ob_quantised_add,
                 .real_block = add_block),
    OB_BINARY_OP_OF("sub", OB_ACCUMULATION_ORDER, &ob_binary_subtract),
    OB_BINARY_OP("mul", OB_ACCUMULATION_ORDER, multiply, 3, multiply_integers,
                 .quantised = ob_quantised_multiply, .real_block = multiply_block),
    OB_BINARY_OP_OF("div", OB_APPROXIMATION, &ob_binary_divide),
    OB_BINARY_OP("floor_div", OB_APPROXIMATION, floor_divide, DIVISION_TERMS, floor_divide_integers,
                 OB_NOT_ZERO, .unsigned64 = divide_unsigned),
    OB_BINARY_OP("floor_mod", OB_APPROXIMATION, floor_modulo, 3, floor_modulo_integers, OB_NOT_ZERO,
                 .unsigned64 = modulo_unsigned),
    OB_BINARY_OP_OF("pow", OB_APPROXIMATION, &ob_binary_power),
    OB_BINARY_OP_OF("maximum", OB_ACCUMULATION_ORDER, &ob_binary_maximum),
    OB_BINARY_OP_OF("minimum", OB_ACCUMULATION_ORDER, &ob_binary_minimum),
    OB_BINARY_OP("squared_difference", OB_ACCUMULATION_ORDER, squared_difference, 5,
                 squared_difference_integers, .quantised = ob_quantised_squared_difference),
    OB_BINARY_OP("prelu", OB_ACCUMULATION_ORDER, prelu, 3, prelu_integers,
                 .quantised = ob_quantised_prelu, .unsigned64 = prelu_unsigned,
                 .real_block = prelu_block),
    OB_BINARY_OP("atan2", OB_APPROXIMATION, arc_tangent, 4),
    OB_BINARY_OP("logical_and", OB_ACCUMULATION_ORDER, .integer = and_bits),
    OB_BINARY_OP("logical_or", OB_ACCUMULATION_ORDER, .integer = or_bits),
    OB_BINARY_OP("bitwise_xor", OB_ACCUMULATION_ORDER, .integer = xor_bits),
    OB_BINARY_OP("right_shift", OB_ACCUMULATION_ORDER, .integer = shift_right, OB_BIT_COUNT,
                 .unsigned64 = shift_unsigned),
    OB_BINARY_OP("left_shift", OB_ACCUMULATION_ORDER, .integer = shift_left, OB_BIT_COUNT),
    OB_BINARY_OP("bitwise_and", OB_ACCUMULATION_ORDER, .integer = and_bits),
    OB_BINARY_OP("bitwise_or", OB_ACCUMULATION_ORDER, .integer = or_bits),
    OB_BINARY_OP("trunc_mod", OB_APPROXIMATION, truncated_modulo, 3, remainder_integers,
                 OB_NOT_ZERO, .unsigned64 = modulo_unsigned),
    {0},
};
