// The definitions and bounds of the rarer functions of analysis. An error scale is |y| + |x dy/dx|,
// plus 1 where the usual formula takes a logarithm or a difference of values near 1.
#include "oracle/pointwise/unary.h"

// y, its error scale in terms of x and y, and a slack.
#define FUNCTION(name, formula, ...)                                                               \
  static ob_estimate estimate_##name(double x, const ob_unary *op) {                               \
    (void)op;                                                                                      \
    double y = (formula);                                                                          \
    return (ob_estimate){y, __VA_ARGS__};                                                          \
  }

// |x| / sqrt|1 - x^2|. At 1 itself a rounding u moves the result by sqrt(2 u), or 64 u in fp16.
static double root_condition(double x) {
  return fabs(x) == 1 ? 64 : fabs(x) / sqrt(fabs(1 - x * x));
}

// Shaders divide their sine by their cosine.
static double tangent_slack(double x, double y) {
  double least_cosine = fabs(cos(x)) - OB_SHADER_SINE_ERROR;
  return least_cosine > 0 && fabs(x) < 0x1p22 ? OB_SHADER_SINE_ERROR * (1 + fabs(y)) / least_cosine
                                              : INFINITY;
}

FUNCTION(reciprocal, 1 / x, fabs(y))
FUNCTION(tangent, tan(x), fabs(y) + fabs(x) * (1 + y * y), tangent_slack(x, y))
FUNCTION(arc_sine, asin(x), fabs(y) + root_condition(x) + 1)
FUNCTION(arc_cosine, acos(x), y + root_condition(x) + 1)
FUNCTION(arc_tangent, atan(x), 2 * fabs(y))
FUNCTION(sinh, sinh(x), cosh(x) * (1 + fabs(x)))
FUNCTION(cosh, cosh(x), (1 + fabs(x)) * y)
FUNCTION(area_sinh, asinh(x), fabs(y) + 1)
FUNCTION(area_cosh, acosh(x), y + root_condition(x) + 1)
FUNCTION(area_tanh, atanh(x), fabs(y) + fabs(x) / (1 - x * x) + 1)

// Abramowitz and Stegun's 7.1.26 is fitted to 2.5 roundings of 1, and its terms' sizes add up
// to 4.5.
FUNCTION(erf, erf(x), fabs(y) + 2)

// These exist to be accurate near 0, so they get no allowance for the plain formula.
FUNCTION(log1p, log1p(x), fabs(y) + fabs(x / (1 + x)))
FUNCTION(expm1, expm1(x), fabs(y) + fabs(x) * (y + 1))

const ob_op ob_analytic_functions_ops[] = {
    OB_UNARY_OP("reciprocal", OB_APPROXIMATION, estimate_reciprocal, OB_RATIONAL_TERMS),
    OB_UNARY_OP("tan", OB_APPROXIMATION, estimate_tangent, OB_RATIONAL_TERMS),
    OB_UNARY_OP("asin", OB_APPROXIMATION, estimate_arc_sine, OB_RATIONAL_TERMS),
    OB_UNARY_OP("acos", OB_APPROXIMATION, estimate_arc_cosine, OB_RATIONAL_TERMS),
    OB_UNARY_OP("atan", OB_APPROXIMATION, estimate_arc_tangent, OB_RATIONAL_TERMS),
    OB_UNARY_OP("sinh", OB_APPROXIMATION, estimate_sinh, OB_RATIONAL_TERMS),
    OB_UNARY_OP("cosh", OB_APPROXIMATION, estimate_cosh, OB_RATIONAL_TERMS),
    OB_UNARY_OP("asinh", OB_APPROXIMATION, estimate_area_sinh, OB_RATIONAL_TERMS),
    OB_UNARY_OP("acosh", OB_APPROXIMATION, estimate_area_cosh, OB_RATIONAL_TERMS),
    OB_UNARY_OP("atanh", OB_APPROXIMATION, estimate_area_tanh, OB_RATIONAL_TERMS),
    OB_UNARY_OP("erf", OB_APPROXIMATION, estimate_erf, OB_RATIONAL_TERMS),
    OB_UNARY_OP("log1p", OB_APPROXIMATION, estimate_log1p, OB_RATIONAL_TERMS),
    OB_UNARY_OP("expm1", OB_APPROXIMATION, estimate_expm1, OB_RATIONAL_TERMS),
    {0},
};
