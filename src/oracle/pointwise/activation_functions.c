// The definitions and bounds of the rarer activations, and of those that gate a second operand.
#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/unary.h"

static ob_estimate scaled(ob_estimate estimate, double factor) {
  return (ob_estimate){estimate.value * factor, estimate.error_scale * fabs(factor),
                       estimate.slack * fabs(factor)};
}

static ob_estimate selu(double x, const ob_unary *op) {
  return scaled(ob_unary_elu.real(x, op), op->second_parameter);
}

static ob_estimate celu(double x, const ob_unary *op) {
  if (x >= 0) return (ob_estimate){x, x};
  double t = x / op->parameter;
  return scaled((ob_estimate){expm1(t), t > 0 ? exp(t) * (1 + t) : 1}, op->parameter);
}

// Computed as log(1 + exp(x)), its error is that of a value near 1. Taking x's multiple of log 2
// out of the logarithm costs two roundings of x, as far as float32's exponents reach.
static ob_estimate softplus(double x, const ob_unary *op) {
  (void)op;
  double value = fmax(x, 0) + log1p(exp(-fabs(x)));
  return (ob_estimate){value, value + 1 + fmin(fabs(x), 128 * M_LN2) * 2 / OB_RATIONAL_TERMS};
}

static ob_estimate softsign(double x, const ob_unary *op) {
  (void)op;
  double value = x / (1 + fabs(x));
  return (ob_estimate){value, fabs(value)};
}

// The gate is good to roundings of 1.
static ob_estimate mish(double x, const ob_unary *op) {
  double gate = tanh(softplus(x, op).value);
  return scaled((ob_estimate){gate, gate + 1, OB_SHADER_TANH_ERROR}, x);
}

static ob_estimate swish(double x, const ob_unary *op) {
  return scaled(ob_unary_logistic.real(op->parameter * x, &(ob_unary){0}), x);
}

// Well past its corners, no rounding brings the line back inside them.
static ob_estimate hard_sigmoid(double x, const ob_unary *op) {
  double product = op->parameter * x, offset = op->second_parameter, line = product + offset;
  return (ob_estimate){line < 0   ? 0
                       : line > 1 ? 1
                                  : line,
                       fmin(fabs(product), 2 + fabs(offset)) + fabs(offset)};
}

// These jump at a threshold, which an input in a shorter format can cross.
static ob_estimate thresholded_relu(double x, const ob_unary *op) {
  double value = x > op->parameter ? x : 0;
  return (ob_estimate){value,
                       fabs(value) + ob_jump_scale(fabs(x), fabs(x), fabs(x - op->parameter))};
}

static ob_estimate shrink(double x, const ob_unary *op) {
  double limit = op->parameter, bias = op->second_parameter, size = fabs(x) + fabs(bias);
  double value = x < -limit ? x + bias : x > limit ? x - bias : 0;
  return (ob_estimate){value, size + ob_jump_scale(size, fabs(x), fabs(fabs(x) - fabs(limit)))};
}

static ob_estimate gate(ob_estimate (*real)(double, const ob_unary *), double x,
                        const ob_binary *op) {
  return real(x, &(ob_unary){.parameter = op->parameter});
}

// The slope is at most 1.13, on a sum that is good to a rounding of each term.
static ob_estimate bias_gelu(double x, double bias, const ob_binary *op) {
  ob_estimate estimate = gate(ob_unary_gelu.real, x + bias, op);
  estimate.error_scale += (fabs(x) + fabs(bias)) / 4;
  return estimate;
}

static ob_estimate geglu(double a, double b, const ob_binary *op) {
  return scaled(gate(ob_unary_gelu.real, a, op), b);
}

static ob_estimate swiglu(double a, double b, const ob_binary *op) {
  return scaled(gate(swish, a, op), b);
}

enum { WITH_PRODUCT = OB_RATIONAL_TERMS + 2 };

const ob_op ob_activation_functions_ops[] = {
    OB_BINARY_OP("bias_gelu", OB_APPROXIMATION, bias_gelu, OB_RATIONAL_TERMS,
                 .parameter = "approximate"),
    OB_BINARY_OP("geglu", OB_APPROXIMATION, geglu, WITH_PRODUCT, .parameter = "approximate"),
    OB_BINARY_OP("swiglu", OB_APPROXIMATION, swiglu, WITH_PRODUCT + 2, .parameter = "alpha"),
    OB_UNARY_OP("hard_sigmoid", OB_ACCUMULATION_ORDER, hard_sigmoid, 3, .parameter = "alpha",
                .second_parameter = "beta"),
    OB_UNARY_OP("thresholded_relu", OB_ACCUMULATION_ORDER, thresholded_relu, 1,
                .parameter = "alpha"),
    OB_UNARY_OP("shrink", OB_ACCUMULATION_ORDER, shrink, 2, .parameter = "lambd",
                .second_parameter = "bias"),
    OB_UNARY_OP("selu", OB_APPROXIMATION, selu, WITH_PRODUCT, .parameter = "alpha",
                .second_parameter = "gamma"),
    OB_UNARY_OP("celu", OB_APPROXIMATION, celu, WITH_PRODUCT, .parameter = "alpha"),
    OB_UNARY_OP("softplus", OB_APPROXIMATION, softplus, OB_RATIONAL_TERMS),
    OB_UNARY_OP("softsign", OB_APPROXIMATION, softsign, OB_RATIONAL_TERMS),
    OB_UNARY_OP("mish", OB_APPROXIMATION, mish, WITH_PRODUCT),
    OB_UNARY_OP("swish", OB_APPROXIMATION, swish, WITH_PRODUCT, .parameter = "alpha"),
    {0},
};
