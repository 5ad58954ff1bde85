#include "oracle/pointwise/fixed_math.h"

#include <stddef.h>

#include "base/error.h"

static int64_t largest(int width) {
  return (INT64_C(1) << (width - 1)) - 1;
}

static int64_t saturate(int64_t value, int width) {
  return ob_clamp(value, -largest(width) - 1, largest(width));
}

// The product has the integer bits of both factors together.
static int64_t multiply(int64_t a, int64_t b, int width) {
  return saturate(ob_shift_up(a * b, width - 1), width);
}

// Constants are given for 32 bits.
static int64_t narrow(int64_t constant, int width) {
  return ob_shift_away(constant, 32 - width);
}

static int bit_length(int64_t value) {
  return value > 0 ? 64 - __builtin_clzll((uint64_t)value) : 0;
}

// exp(-1/8) * (1 + x + x^2/2 + x^3/6 + x^4/24) with x = value + 1/8, for a value in [-1/4, 0).
static int64_t exp_near_zero(int64_t value, int width) {
  int64_t centre = narrow(1895147668, width);
  int64_t x = value + (INT64_C(1) << (width - 4));
  int64_t square = multiply(x, x, width);
  int64_t upper = ob_shift_away(multiply(square, square, width), 2) + multiply(square, x, width);
  int64_t series = x + ob_shift_away(multiply(upper, narrow(715827883, width), width) + square, 1);
  return saturate(centre + multiply(centre, series, width), width);
}

int32_t ob_fixed_exp(int32_t value, int integer_bits, int width) {
  // exp(-1/4), exp(-1/2), exp(-1) ... exp(-16)
  static const int32_t factors[] = {1672461947, 1302514674, 790015084, 290630308,
                                    39332535,   720401,     242};
  if (value >= 0) return (int32_t)largest(width);
  int64_t quarter = INT64_C(1) << (width - 3 - integer_bits);
  int64_t remainder = (value & (quarter - 1)) - quarter;
  int64_t quarters = (remainder - value) / quarter;
  if (quarters >> OB_COUNT(factors)) return 0;
  int64_t result = exp_near_zero(remainder * (INT64_C(1) << integer_bits), width);
  for (size_t bit = 0; bit < OB_COUNT(factors); bit++)
    if (quarters >> bit & 1) result = multiply(result, narrow(factors[bit], width), width);
  return (int32_t)result;
}

// 2 / (1 + value) with 2 integer bits, for a value in [0, 1]: Newton's method from 48/17 - 32/17 h.
static int64_t two_over_one_plus(int64_t value, int width) {
  int64_t half_sum = (value + largest(width) + 1) / 2;
  int64_t one = INT64_C(1) << (width - 3);
  int64_t x = narrow(1515870810, width) + multiply(half_sum, narrow(-1010580540, width), width);
  for (int round = 0; round < 3; round++)
    x += saturate(4 * multiply(x, one - multiply(half_sum, x, width), width), width);
  return x;
}

static int32_t one_over_one_plus(int64_t value, int width) {
  return (int32_t)saturate(2 * two_over_one_plus(value, width), width);
}

int32_t ob_fixed_logistic(int32_t value, int integer_bits, int width) {
  if (value == 0) return INT32_C(1) << (width - 2);
  int32_t decay = ob_fixed_exp(value > 0 ? -value : value, integer_bits, width);
  int32_t upper = one_over_one_plus(decay, width);
  return value > 0 ? upper : (int32_t)(largest(width) - upper);
}

int32_t ob_fixed_tanh(int32_t value, int integer_bits, int width) {
  if (value == 0) return 0;
  int32_t decay = ob_fixed_exp(value > 0 ? -value : value, integer_bits + 1, width);
  int64_t one = INT64_C(1) << (width - 3);
  int64_t magnitude = saturate(4 * (two_over_one_plus(decay, width) - one), width);
  return (int32_t)(value > 0 ? magnitude : -magnitude);
}

ob_multiplier ob_fixed_reciprocal(int64_t value) {
  if (value <= 0) return (ob_multiplier){0, 0};
  int length = bit_length(value);
  int64_t normalised = length <= 32 ? value << (32 - length) : value >> (length - 32);
  return (ob_multiplier){one_over_one_plus(normalised - (INT64_C(1) << 31), 32), 1 - length};
}

ob_multiplier ob_fixed_inverse_sqrt(int32_t value) {
  if (value <= 1) return (ob_multiplier){INT32_MAX, 0};
  int exponent = -11;
  for (; value >= 1 << 29; value /= 4) exponent--;
  for (; value < 1 << 27; value *= 4) exponent++;
  // Newton's x <- 3/2 x - value/2 x^3, with 3 integer bits.
  int64_t half_value = ob_shift_away(value >> 1, 1);
  int64_t x = 1 << 28;
  for (int round = 0; round < 5; round++) {
    int64_t cube = saturate(64 * multiply(multiply(x, x, 32), x, 32), 32);
    x = saturate(8 * (multiply(3 << 27, x, 32) - multiply(half_value, cube, 32)), 32);
  }
  x = multiply(x, 1518500250, 32); // sqrt(1/2)
  if (exponent > 0) return (ob_multiplier){ob_shift_left32(x, exponent), 0};
  return (ob_multiplier){(int32_t)x, exponent};
}

// value = r * 2^power with r within 2^(+-1/4) of 2^(-1/4); a rational function gives the rest.
int32_t ob_fixed_log(int32_t value) {
  enum { ROOT_HALF = 1518500250, FOURTH_ROOT_HALF = 1805811301, LOG_2 = 1488522236 };
  if (value <= 1) return 0;
  int headroom = 31 - bit_length(value);
  int reduced_headroom = 31 - bit_length(multiply(value, ROOT_HALF, 32));
  int64_t by_root = saturate(2 * multiply((int64_t)value << headroom, ROOT_HALF, 32), 32);
  int64_t r = ob_clamp(saturate((int64_t)value << reduced_headroom, 32), 0, by_root);
  int quarters = reduced_headroom > headroom ? 45 - 4 * headroom : 47 - 4 * headroom;

  int64_t mean = (r + FOURTH_ROOT_HALF + 1) / 2;
  int64_t offset = 2 * (r - FOURTH_ROOT_HALF);
  int64_t square = multiply(offset, offset, 32);
  int64_t numerator =
      multiply(offset, r, 32) + multiply(multiply(offset, square, 32), 117049297, 32);
  int64_t denominator_less_one =
      multiply(mean, 1057819769 + offset + multiply(127690142, square, 32), 32) +
      multiply(638450708, offset, 32);
  int64_t with_6_integer_bits =
      multiply(quarters * (INT64_C(1) << 23), LOG_2, 32) +
      multiply(ob_shift_away(numerator, 6), one_over_one_plus(denominator_less_one, 32), 32);
  return (int32_t)saturate(2 * with_6_integer_bits, 32);
}
