// Non-linear functions in fixed point, rounded as gemmlowp and its users round them.
//
// A value has `width` bits (16 or 32): a sign, `integer_bits`, and the rest as fraction. Results
// have no integer bits unless stated, so that 1 is the largest value of the width.
#pragma once

#include "oracle/fixed_point.h"

// 0 <= integer_bits <= width - 4.
int32_t ob_fixed_exp(int32_t value, int integer_bits, int width); // value <= 0
int32_t ob_fixed_logistic(int32_t value, int integer_bits, int width);
int32_t ob_fixed_tanh(int32_t value, int integer_bits, int width);

// 1 / value = mantissa * 2^(exponent - 31), for a whole value > 0.
ob_multiplier ob_fixed_reciprocal(int64_t value);

// 1 / sqrt(value) in the same form, for a whole value >= 0; 0 counts as 1. The mantissa need not
// be normalised.
ob_multiplier ob_fixed_inverse_sqrt(int32_t value);

// The logarithm, with 5 integer bits, of a value >= 1 with 12. Both have 32 bits.
int32_t ob_fixed_log(int32_t value);
