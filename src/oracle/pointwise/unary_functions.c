// The definitions and bounds of the unary ops. Where a bound cites a shader, the figure is the
// accuracy that WGSL and Vulkan require; a unit in the last place is at most two roundings.
#include "oracle/pointwise/int16_tables.h"
#include "oracle/pointwise/unary.h"

#define PLAIN_FUNCTION(name, formula)                                                              \
  static ob_estimate name(double x, const ob_unary *op) {                                          \
    (void)op;                                                                                      \
    double value = (formula);                                                                      \
    return (ob_estimate){value, fabs(value)};                                                      \
  }

PLAIN_FUNCTION(identity, x)
PLAIN_FUNCTION(absolute, fabs(x))
PLAIN_FUNCTION(negate, -x)
PLAIN_FUNCTION(sign, x > 0 ? 1 : x < 0 ? -1 : x)
PLAIN_FUNCTION(round_up, ceil(x))
PLAIN_FUNCTION(round_down, floor(x))
PLAIN_FUNCTION(round_to_even, nearbyint(x))
PLAIN_FUNCTION(square, (x * x))
PLAIN_FUNCTION(square_root, sqrt(x))
PLAIN_FUNCTION(leaky_relu, x >= 0 ? x : x * op->parameter)

static bool is_int16(const ob_unary *op) {
  return op->is_quantised && op->dtype == OB_INT16;
}

// The error of interpolating `curve` in a table of 512 cells: the chord's distance from the curve,
// one input step (the cells span 65535 steps, not 65536), a gain of 65536 / 65535, and entries that
// are rounded and then corrected by a rounded amount. A saturated entry bends its whole cell.
static double interpolation_slack(double (*curve)(double), double x, const ob_unary *op) {
  if (!is_int16(op)) return 0;
  double cell = op->input.scale * (65536. / OB_TABLE16_CELLS);
  double start = floor(x / cell) * cell;
  double left = curve(start), right = curve(start + cell);
  double chord = fabs((left + right) / 2 - curve(start + cell / 2));
  bool saturates = fmax(fabs(left), fabs(right)) + chord > INT16_MAX * op->output.scale;
  double slack = chord + fabs(right - left) / (saturates ? 1 : 128) + fabs(curve(x)) / 65535 +
                 1.25 * op->output.scale;
  return isfinite(slack) ? slack : INFINITY;
}

static double inverse_root(double x) {
  return 1 / sqrt(x);
}

static ob_estimate inverse_square_root(double x, const ob_unary *op) {
  double value = inverse_root(x);
  return (ob_estimate){value, value, interpolation_slack(inverse_root, x, op)};
}

// Shaders: 3 + 2|x| units.
static ob_estimate exponential(double x, const ob_unary *op) {
  double value = exp(x);
  return (ob_estimate){value, value == 0 ? 0 : value * (1 + fabs(x)),
                       interpolation_slack(exp, x, op)};
}

// Shaders: 3 units, or 2^-21 near 1.
static ob_estimate logarithm(double x, const ob_unary *op) {
  double value = log(x);
  return (ob_estimate){value, fabs(value) + 1, interpolation_slack(log, x, op)};
}

// Reducing the argument costs roundings of x itself, and from 2^22 on leaves nothing. Shaders:
// 2^-11.
static ob_estimate periodic(double value, double x) {
  return (ob_estimate){value, fabs(value) + fabs(x),
                       fabs(x) < 0x1p22 ? OB_SHADER_SINE_ERROR : INFINITY};
}

static ob_estimate sine(double x, const ob_unary *op) {
  (void)op;
  return periodic(sin(x), x);
}

static ob_estimate cosine(double x, const ob_unary *op) {
  (void)op;
  return periodic(cos(x), x);
}

// In units of 2^-15, the int16 sigmoid table is off by 0.7 from its chords, 0.75 from its entries
// and 0.8 from the rounding of its position. Tanh doubles the value, and has four times the slope.
#define LOGISTIC16_SLACK (2.25 * 0x1p-15)
#define TANH16_SLACK (5.25 * 0x1p-15)

// Rational approximations, and 1/2 + tanh(x/2)/2, are good to a few roundings of 1/2 in the tails.
static ob_estimate logistic(double x, const ob_unary *op) {
  double value = 1 / (1 + exp(-x));
  return (ob_estimate){value, value + 0.5, is_int16(op) ? LOGISTIC16_SLACK : 0};
}

static ob_estimate hyperbolic_tangent(double x, const ob_unary *op) {
  double value = tanh(x);
  return (ob_estimate){value, fabs(value), is_int16(op) ? TANH16_SLACK : OB_SHADER_TANH_ERROR};
}

// Computed as exp(x) - 1, its error is that of a value near 1.
static ob_estimate elu(double x, const ob_unary *op) {
  return x >= 0 ? (ob_estimate){x, x}
                : (ob_estimate){op->parameter * expm1(x), fabs(op->parameter)};
}

static double exact_gelu(double x) {
  return x / 2 * erfc(-x * M_SQRT1_2);
}

static double tanh_gelu(double x) {
  return x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
}

// x/2 * (1 + s), where s saturates at +-1 and is good to roundings of 1.
static ob_estimate gelu(double x, const ob_unary *op) {
  bool approximate = op->parameter != 0;
  double (*curve)(double) = approximate ? tanh_gelu : exact_gelu;
  return (ob_estimate){curve(x), fabs(x),
                       interpolation_slack(curve, x, op) +
                           (approximate ? fabs(x) / 2 * OB_SHADER_TANH_ERROR : 0)};
}

// The gate is good to roundings of 1. In 16-bit fixed point it is good to 2^-13, and x to 3/128 of
// its step.
static ob_estimate hard_swish(double x, const ob_unary *op) {
  double gate = x <= -3 ? 0 : x >= 3 ? 1 : (x + 3) / 6;
  return (ob_estimate){x * gate, x < -4 ? 0 : fabs(x),
                       op->is_quantised ? fabs(x) * 0x1p-13 + op->input.scale * (3. / 128) : 0};
}

static float logistic32(float x, const ob_unary *op) {
  (void)op;
  return 1 / (1 + expf(-x));
}

static float tanh32(float x, const ob_unary *op) {
  (void)op;
  return tanhf(x);
}

static float elu32(float x, const ob_unary *op) {
  return x < 0 ? (float)op->parameter * expm1f(x) : x;
}

static float gelu32(float x, const ob_unary *op) {
  if (op->parameter == 0) return 0.5F * x * erfcf(x * (float)-M_SQRT1_2);
  return 0.5F * x * (1 + tanhf((float)(M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715F * x * x * x)));
}

static float exponential32(float x, const ob_unary *op) {
  (void)op;
  return expf(x);
}

// Outside its domain, a table holds the end of the output's range.
static float logarithm32(float x, const ob_unary *op) {
  return x > 0 ? logf(x) : (float)(op->output.low - op->output.zero) * op->output.scale;
}

static float inverse_square_root32(float x, const ob_unary *op) {
  return x > 0 ? 1 / sqrtf(x) : (float)(op->output.high - op->output.zero) * op->output.scale;
}

static int64_t negate_integer(int64_t x) {
  return (int64_t)(0 - (uint64_t)x);
}

static int64_t absolute_integer(int64_t x) {
  return x < 0 ? negate_integer(x) : x;
}

static int64_t sign_integer(int64_t x) {
  return (x > 0) - (x < 0);
}

static int64_t square_integer(int64_t x) {
  return (int64_t)((uint64_t)x * (uint64_t)x);
}

static int64_t not_integer(int64_t x) {
  return !x;
}

static int64_t invert_bits(int64_t x) {
  return ~x;
}

#define CLAMP(low, high)                                                                           \
  identity, 1, .offer = ob_offer_unit_slope, .clamp = &(const ob_activation){low, high},

const ob_unary_function ob_unary_identity = {identity, 2, .offer = ob_offer_requantize};
const ob_unary_function ob_unary_relu = {CLAMP(0, INFINITY)};
const ob_unary_function ob_unary_leaky_relu = {leaky_relu, 3, .offer = ob_offer_leaky_relu,
                                               .parameter = "alpha"};
const ob_unary_function ob_unary_absolute = {absolute, 1, absolute_integer, ob_offer_unit_slope};
const ob_unary_function ob_unary_sign = {sign, 1, sign_integer};
const ob_unary_function ob_unary_not = {.integer = not_integer};

const ob_unary_function ob_unary_logistic = {logistic, OB_RATIONAL_TERMS, .offer = ob_offer_sigmoid,
                                             .in_float32 = logistic32};
const ob_unary_function ob_unary_tanh = {hyperbolic_tangent, OB_RATIONAL_TERMS,
                                         .offer = ob_offer_sigmoid, .in_float32 = tanh32};
const ob_unary_function ob_unary_elu = {elu,
                                        OB_RATIONAL_TERMS,
                                        .offer = ob_offer_elu,
                                        .parameter = "alpha",
                                        .in_float32 = elu32,
                                        .fallback = 1};
const ob_unary_function ob_unary_gelu = {gelu, OB_RATIONAL_TERMS, .offer = ob_offer_tables,
                                         .parameter = "approximate", .in_float32 = gelu32};

// One Newton step from a 12-bit estimate leaves 1.5 * (1.5 * 2^-12)^2, under 4 roundings, and takes
// 4 itself. A shader's inverse root has 2 units, and its root adds a division's 2.5.
enum { ROOT_TERMS = 10 };

const ob_op ob_unary_functions_ops[] = {
    OB_UNARY_OP_OF("abs", OB_ACCUMULATION_ORDER, &ob_unary_absolute),
    OB_UNARY_OP("neg", OB_ACCUMULATION_ORDER, negate, 1, negate_integer),
    OB_UNARY_OP_OF("sign", OB_ACCUMULATION_ORDER, &ob_unary_sign),
    OB_UNARY_OP("ceil", OB_ACCUMULATION_ORDER, round_up, 1),
    OB_UNARY_OP("floor", OB_ACCUMULATION_ORDER, round_down, 1),
    OB_UNARY_OP("round", OB_ACCUMULATION_ORDER, round_to_even, 1),
    OB_UNARY_OP("square", OB_ACCUMULATION_ORDER, square, 3, square_integer),
    OB_UNARY_OP_OF("relu", OB_ACCUMULATION_ORDER, &ob_unary_relu),
    OB_UNARY_OP("relu6", OB_ACCUMULATION_ORDER, CLAMP(0, 6)),
    OB_UNARY_OP("relu_n1_to_1", OB_ACCUMULATION_ORDER, CLAMP(-1, 1)),
    OB_UNARY_OP("relu_0_to_1", OB_ACCUMULATION_ORDER, CLAMP(0, 1)),
    OB_UNARY_OP_OF("leaky_relu", OB_ACCUMULATION_ORDER, &ob_unary_leaky_relu),
    OB_UNARY_OP_OF("logical_not", OB_ACCUMULATION_ORDER, &ob_unary_not),
    OB_UNARY_OP("bitwise_not", OB_ACCUMULATION_ORDER, .integer = invert_bits),
    OB_UNARY_OP("sqrt", OB_APPROXIMATION, square_root, ROOT_TERMS),
    OB_UNARY_OP("rsqrt", OB_APPROXIMATION, inverse_square_root, ROOT_TERMS,
                .offer = ob_offer_inverse_square_root, .in_float32 = inverse_square_root32),
    OB_UNARY_OP("exp", OB_APPROXIMATION, exponential, OB_RATIONAL_TERMS, .offer = ob_offer_tables,
                .in_float32 = exponential32),
    OB_UNARY_OP("log", OB_APPROXIMATION, logarithm, OB_RATIONAL_TERMS, .offer = ob_offer_tables,
                .in_float32 = logarithm32),
    OB_UNARY_OP("sin", OB_APPROXIMATION, sine, OB_RATIONAL_TERMS),
    OB_UNARY_OP("cos", OB_APPROXIMATION, cosine, OB_RATIONAL_TERMS),
    OB_UNARY_OP_OF("logistic", OB_APPROXIMATION, &ob_unary_logistic),
    OB_UNARY_OP_OF("tanh", OB_APPROXIMATION, &ob_unary_tanh),
    OB_UNARY_OP_OF("elu", OB_APPROXIMATION, &ob_unary_elu),
    OB_UNARY_OP_OF("gelu", OB_APPROXIMATION, &ob_unary_gelu),
    OB_UNARY_OP("hard_swish", OB_APPROXIMATION, hard_swish, 6, .offer = ob_offer_hard_swish),
    {0},
};
