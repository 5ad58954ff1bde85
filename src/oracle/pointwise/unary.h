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

// The functions that other files need.
extern const ob_unary_function ob_unary_identity, ob_unary_relu, ob_unary_absolute, ob_unary_sign,
    ob_unary_not, ob_unary_gelu, ob_unary_elu, ob_unary_logistic, ob_unary_tanh,
    ob_unary_leaky_relu;

// The kernel; the op's data is its ob_unary_function.
ob_error *ob_compute_unary(ob_call *call);

// A table's row, from the fields of a function or from its address. The cause is that of a float
// difference within the bound: OB_APPROXIMATION for a curve, otherwise OB_ACCUMULATION_ORDER.
#define OB_UNARY_OP(kind, cause, ...)                                                              \
  OB_UNARY_OP_OF(kind, cause, (&(const ob_unary_function){__VA_ARGS__}))
#define OB_UNARY_OP_OF(kind, cause, function)                                                      \
  { kind, ob_compute_unary, 1, 1, cause, .data = (function), }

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
