// Ops of two operands that broadcast. A function is a row of data; one kernel runs them all.
#pragma once

#include "oracle/pointwise/elements.h"

// An op, decoded.
typedef struct ob_binary {
  const struct ob_binary_function *function;
  ob_shape shape;
  size_t count;
  ob_activation activation;
  double step;    // the larger scale of the inputs if every tensor has one, otherwise 0
  ob_dtype dtype; // of the first input
  double parameter;
} ob_binary;

typedef struct ob_binary_function {
  ob_estimate (*real)(double a, double b, const ob_binary *op); // NULL if it takes integers only
  double terms;
  // NULL if it takes no plain integers. The result then wraps to the output's type.
  int64_t (*integer)(int64_t a, int64_t b);
  // What the second one must be. A count of bits is clamped to those of the type.
  enum { OB_ANY_INTEGER, OB_NOT_ZERO, OB_NOT_NEGATIVE, OB_BIT_COUNT } second_integer;
  // Defines the output and offers rules when every tensor is quantised with one scale; if NULL,
  // ob_binary_define does.
  ob_error *(*quantised)(ob_call *call, const ob_binary *op);
  bool picks_operand; // the result is one of the operands
  int64_t (*unsigned64)(int64_t a,
                        int64_t b); // for uint64, if `integer` reads the top bit as a sign
  const char *parameter;            // the attribute that `real` needs, or NULL
  // `real` on many pairs, or NULL. Only for a function whose slack is the same for all.
  void (*real_block)(const double *a, const double *b, size_t count, const ob_binary *op,
                     double *out_values, double *out_error_scale);
} ob_binary_function;

// The functions that other files need.
extern const ob_binary_function ob_binary_subtract, ob_binary_power, ob_binary_divide,
    ob_binary_maximum, ob_binary_minimum;

// The kernel; the op's data is its ob_binary_function.
ob_error *ob_compute_binary(ob_call *call);

// A table's row, as for OB_UNARY_OP.
#define OB_BINARY_OP(kind, cause, ...)                                                             \
  OB_BINARY_OP_OF(kind, cause, (&(const ob_binary_function){__VA_ARGS__}))
#define OB_BINARY_OP_OF(kind, cause, function)                                                     \
  { kind, ob_compute_binary, 2, 1, cause, .data = (function), }

// If the node has "second_axis", input 1's first axis lies there among input 0's. This gives it the
// trailing axes that NumPy's rule needs for that.
OB_MUST_USE ob_error *ob_align_second(ob_call *call);

// Sets output 0 to the definition on real values, and keeps a copy of `op` as call->memo.
OB_MUST_USE ob_error *ob_binary_define(ob_call *call, const ob_binary *op);

// What a rule works on: both inputs as steps from their zero points, spread over the output.
typedef struct ob_binary_steps {
  const ob_binary *op;
  int64_t *a, *b; // the rule leaves the output's steps in `a`
  ob_grid a_grid, b_grid, output;
} ob_binary_steps;

typedef struct ob_binary_method {
  void (*run)(const ob_call *call, const ob_binary_steps *steps, int variant);
  bool clamps_to_even; // see ob_activation_range
} ob_binary_method;

// For rules whose data is an ob_binary_method.
ob_error *ob_apply_binary(ob_call *call, const ob_rule *rule);

// Offers the rules of a backend that dequantises, computes in float32 and quantises. `profiles`
// are those that do so with ties to even.
void ob_binary_offer_float(ob_call *call, unsigned profiles);

// The ob_binary_method's `run` of those rules; the variant tells whether ties go to even.
void ob_binary_run_in_float(const ob_call *call, const ob_binary_steps *steps, int ties_to_even);

// Whether the inputs and the output have the same type of 8 bits.
bool ob_binary_is_on_bytes(const ob_call *call);

ob_error *ob_quantised_add(ob_call *call, const ob_binary *op); // subtraction too
ob_error *ob_quantised_multiply(ob_call *call, const ob_binary *op);
ob_error *ob_quantised_divide(ob_call *call, const ob_binary *op);
ob_error *ob_quantised_squared_difference(ob_call *call, const ob_binary *op);
ob_error *ob_quantised_prelu(ob_call *call, const ob_binary *op);
