#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/kernels.h"
#include "oracle/pointwise/unary.h"

// The cause is that of a float difference within the bound: a simple op can only have been fused
// or reordered, while a curve is approximated.
#define SIMPLE OB_ACCUMULATION_ORDER
#define CURVE OB_APPROXIMATION

#define UNARY(kind, function, cause)                                                               \
  { kind, ob_compute_unary, 1, 1, cause, .data = &(function) }
#define BINARY(kind, function, cause)                                                              \
  { kind, ob_compute_binary, 2, 1, cause, .data = &(function) }
#define COMPARISON(kind, outcomes)                                                                 \
  { kind, ob_compute_comparison, 2, 1, OB_REQUANT_ROUNDING, .data = &(const unsigned){outcomes}, }

const ob_op ob_pointwise_ops[] = {
    BINARY("add", ob_binary_add, SIMPLE),
    BINARY("sub", ob_binary_subtract, SIMPLE),
    BINARY("mul", ob_binary_multiply, SIMPLE),
    BINARY("div", ob_binary_divide, CURVE),
    BINARY("floor_div", ob_binary_floor_divide, CURVE),
    BINARY("floor_mod", ob_binary_floor_modulo, CURVE),
    BINARY("pow", ob_binary_power, CURVE),
    BINARY("maximum", ob_binary_maximum, SIMPLE),
    BINARY("minimum", ob_binary_minimum, SIMPLE),
    BINARY("squared_difference", ob_binary_squared_difference, SIMPLE),
    BINARY("prelu", ob_binary_prelu, SIMPLE),
    BINARY("atan2", ob_binary_atan2, CURVE),
    BINARY("logical_and", ob_binary_and, SIMPLE),
    BINARY("logical_or", ob_binary_or, SIMPLE),
    BINARY("bitwise_xor", ob_binary_xor, SIMPLE),
    BINARY("right_shift", ob_binary_right_shift, SIMPLE),
    {"add_n", ob_compute_add_n, 1, 1, SIMPLE},

    COMPARISON("equal", OB_EQUAL),
    COMPARISON("not_equal", OB_LESS | OB_GREATER | OB_UNORDERED),
    COMPARISON("less", OB_LESS),
    COMPARISON("less_equal", OB_LESS | OB_EQUAL),
    COMPARISON("greater", OB_GREATER),
    COMPARISON("greater_equal", OB_GREATER | OB_EQUAL),
    {"select", ob_compute_select, 3, 1, SIMPLE},
    {"select_v2", ob_compute_select_v2, 3, 1, SIMPLE},

    UNARY("abs", ob_unary_absolute, SIMPLE),
    UNARY("neg", ob_unary_negate, SIMPLE),
    UNARY("sign", ob_unary_sign, SIMPLE),
    UNARY("ceil", ob_unary_ceiling, SIMPLE),
    UNARY("floor", ob_unary_floor, SIMPLE),
    UNARY("round", ob_unary_round, SIMPLE),
    UNARY("square", ob_unary_square, SIMPLE),
    UNARY("relu", ob_unary_relu, SIMPLE),
    UNARY("relu6", ob_unary_relu6, SIMPLE),
    UNARY("relu_n1_to_1", ob_unary_relu_n1_to_1, SIMPLE),
    UNARY("relu_0_to_1", ob_unary_relu_0_to_1, SIMPLE),
    UNARY("leaky_relu", ob_unary_leaky_relu, SIMPLE),
    UNARY("logical_not", ob_unary_not, SIMPLE),
    UNARY("sqrt", ob_unary_square_root, CURVE),
    UNARY("rsqrt", ob_unary_inverse_square_root, CURVE),
    UNARY("exp", ob_unary_exponential, CURVE),
    UNARY("log", ob_unary_logarithm, CURVE),
    UNARY("sin", ob_unary_sine, CURVE),
    UNARY("cos", ob_unary_cosine, CURVE),
    UNARY("logistic", ob_unary_logistic, CURVE),
    UNARY("tanh", ob_unary_tanh, CURVE),
    UNARY("elu", ob_unary_elu, CURVE),
    UNARY("gelu", ob_unary_gelu, CURVE),
    UNARY("hard_swish", ob_unary_hard_swish, CURVE),

    {"cast", ob_compute_cast, 1, 1, OB_QUANTIZE_ROUNDING, .accepts = ob_cast_accepts},
    {"quantize", ob_compute_quantize, 1, 1, OB_QUANTIZE_ROUNDING},
    {"dequantize", ob_compute_dequantize, 1, 1, SIMPLE},
    {"fake_quant", ob_compute_fake_quant, 1, 1, OB_QUANTIZE_ROUNDING},

    {"softmax", ob_compute_softmax, 1, 1, CURVE},
    {"log_softmax", ob_compute_log_softmax, 1, 1, CURVE},
    {0},
};
