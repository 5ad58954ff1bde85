// Ops of one operand. A function is a row of data; one kernel runs them all.
#pragma once

#include "oracle/pointwise/elements.h"

// An op, decoded.
typedef struct ob_unary {
  const struct ob_unary_function *function;
  double parameter;
  ob_dtype dtype;        // of the input
  ob_grid input, output; // meaningful if `is_quantised`
  bool is_quantised;     // the input and the output have one scale each
  bool is_curve;         // runtimes can only approximate it
  double second_parameter;
} ob_unary;

typedef struct ob_unary_function {
  ob_estimate (*real)(double x, const ob_unary *op); // NULL if it takes integers only
  double terms;
  int64_t (*integer)(int64_t x);                    // NULL if it takes no plain integers
  void (*offer)(ob_call *call, const ob_unary *op); // its own rules for quantised values, or NULL
  const ob_activation *clamp;                       // applied to the result; may be NULL
  const char *parameter;                            // the attribute that `real` needs, or NULL
  // The formula from which runtimes fill their tables, if it is not just `real` rounded.
  float (*in_float32)(float x, const ob_unary *op);
  double fallback; // for `parameter`, if the node lacks it
  const char *second_parameter;
} ob_unary_function;

// A rational approximation is fitted to about 2 roundings; its two polynomials and their quotient
// take about 6 more.
enum { OB_RATIONAL_TERMS = 8 };

// The accuracy that WGSL and Vulkan require of a shader.
#define OB_SHADER_TANH_ERROR 1e-5
#define OB_SHADER_SINE_ERROR 0x1p-11

extern const ob_unary_function ob_unary_identity, ob_unary_absolute, ob_unary_negate, ob_unary_sign,
    ob_unary_ceiling, ob_unary_floor, ob_unary_round, ob_unary_square_root,
    ob_unary_inverse_square_root, ob_unary_square, ob_unary_exponential, ob_unary_logarithm,
    ob_unary_sine, ob_unary_cosine, ob_unary_logistic, ob_unary_tanh, ob_unary_elu, ob_unary_gelu,
    ob_unary_hard_swish, ob_unary_leaky_relu, ob_unary_relu, ob_unary_relu6, ob_unary_relu_n1_to_1,
    ob_unary_relu_0_to_1, ob_unary_not, ob_unary_invert;

// In analytic_functions.c.
extern const ob_unary_function ob_unary_reciprocal, ob_unary_tangent, ob_unary_arc_sine,
    ob_unary_arc_cosine, ob_unary_arc_tangent, ob_unary_sinh, ob_unary_cosh, ob_unary_area_sinh,
    ob_unary_area_cosh, ob_unary_area_tanh, ob_unary_erf, ob_unary_log1p, ob_unary_expm1;

// In activation_functions.c.
extern const ob_unary_function ob_unary_selu, ob_unary_celu, ob_unary_softplus, ob_unary_softsign,
    ob_unary_mish, ob_unary_swish, ob_unary_hard_sigmoid, ob_unary_thresholded_relu,
    ob_unary_shrink;

// The kernel; the op's data is its ob_unary_function.
ob_error *ob_compute_unary(ob_call *call);

// Operands 1 and 2, each optional, are the limits. The upper one wins if they cross.
ob_error *ob_compute_clip(ob_call *call);

// Sets output 0 to the definition, keeps the decoded op as call->memo, and offers rules.
OB_MUST_USE ob_error *ob_unary_define(ob_call *call, const ob_unary_function *function);

// The definition at one point, with the clamp.
ob_estimate ob_unary_estimate(const ob_unary *op, double x);

// Turns steps from the input's zero point into steps from the output's, in place. An 8-bit op is
// asked for its 256 possible values only.
typedef void ob_step_map(const ob_unary *op, int variant, int64_t *steps, size_t count);

typedef struct ob_unary_method {
  ob_step_map *map;
  // If not 0, the rule's variant covers whole groups of this many elements, and variant 0 the rest.
  size_t group;
  bool clamps_itself;
} ob_unary_method;

// For rules whose data is an ob_unary_method.
ob_error *ob_apply_unary(ob_call *call, const ob_rule *rule);

#define OB_UNARY_RULE(name, cause, variant, ...)                                                   \
  { name, cause, ob_apply_unary, variant, &(const ob_unary_method){__VA_ARGS__}, }

// The `offer` of functions that are made of straight lines (rescale_rules.c).
void ob_offer_requantize(ob_call *call, const ob_unary *op);
void ob_offer_unit_slope(ob_call *call, const ob_unary *op);
void ob_offer_leaky_relu(ob_call *call, const ob_unary *op);

// The `offer` of curves (curve_rules.c).
void ob_offer_tables(ob_call *call, const ob_unary *op);
void ob_offer_sigmoid(ob_call *call, const ob_unary *op); // logistic and tanh
void ob_offer_elu(ob_call *call, const ob_unary *op);
void ob_offer_hard_swish(ob_call *call, const ob_unary *op);
void ob_offer_inverse_square_root(ob_call *call, const ob_unary *op);

// Offers the rules of a backend that evaluates any function in float32.
void ob_unary_offer_float(ob_call *call, const ob_unary *op);
