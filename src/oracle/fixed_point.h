// The fixed-point arithmetic that integer kernels are built from. Nothing here overflows in C:
// where a runtime's 32-bit value wraps, so does ours.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline int64_t ob_clamp(int64_t value, int64_t low, int64_t high) {
  return value < low ? low : value > high ? high : value;
}

static inline int64_t ob_saturate16(int64_t value) {
  return ob_clamp(value, INT16_MIN, INT16_MAX);
}

static inline int64_t ob_saturate32(int64_t value) {
  return ob_clamp(value, INT32_MIN, INT32_MAX);
}

// A whole number as an integer, saturated far beyond any stored type; NaN gives 0.
static inline int64_t ob_whole(double value) {
  return value > 0x1p62    ? INT64_C(1) << 62
         : value < -0x1p62 ? -(INT64_C(1) << 62)
         : isnan(value)    ? 0
                           : (int64_t)value;
}

// The same for types of up to 16 bits, in a form that vectorises.
static inline int32_t ob_whole32(float value) {
  float number = value == value ? value : 0;
  number = number < 0x1p30F ? number : 0x1p30F;
  return (int32_t)(number > -0x1p30F ? number : -0x1p30F);
}

// x * 2^n in 32 bits, wrapping; n >= 0.
static inline int32_t ob_shift_left32(int64_t x, int n) {
  return n > 31 ? 0 : (int32_t)((uint32_t)x << n);
}

// x / 2^n to nearest, ties up; x itself if n <= 0.
static inline int64_t ob_shift_up(int64_t x, int n) {
  if (n <= 0) return x;
  return n > 63 ? 0 : (x >> n) + ((x >> (n - 1)) & 1);
}

// x / 2^n to nearest, ties away from zero; x itself if n <= 0.
static inline int64_t ob_shift_away(int64_t x, int n) {
  return n <= 0 ? x : ob_shift_up(x - (x < 0), n);
}

// a * b / 2^31 to nearest, ties up, saturating: the doubling high multiply.
static inline int32_t ob_high_multiply(int32_t a, int32_t b) {
  return (int32_t)ob_saturate32(ob_shift_up((int64_t)a * b, 31));
}

// A real multiplier as mantissa * 2^(exponent - 31), with 2^30 <= |mantissa| < 2^31, or 0.
typedef struct ob_multiplier {
  int32_t mantissa;
  int exponent;
} ob_multiplier;

static inline ob_multiplier ob_multiplier_from(double real) {
  if (real == 0 || !isfinite(real)) return (ob_multiplier){0, 0};
  uint64_t bits;
  memcpy(&bits, &real, sizeof bits);
  int exponent = (int)(bits >> 52 & 0x7ff) - 1022;
  int64_t mantissa = ob_shift_up((int64_t)(bits << 12 >> 12) + (INT64_C(1) << 52), 22);
  if (real < 0) mantissa = -mantissa;
  if (mantissa == INT64_C(1) << 31) {
    mantissa /= 2;
    exponent++;
  }
  return exponent < -31 ? (ob_multiplier){0, 0} : (ob_multiplier){(int32_t)mantissa, exponent};
}

// Ways to form a * multiplier. With m the mantissa, e the exponent, l = max(e, 0), n = max(-e, 0):
typedef enum ob_rescale {
  OB_DOUBLE_ROUNDING,     // away(high(a * 2^l, m) / 2^n)
  OB_DOUBLE_ROUNDING_UP,  // up(high(a * 2^l, m) / 2^n)
  OB_SINGLE_ROUNDING,     // up(a * m / 2^(31 - e))
  OB_TRUNCATE_THEN_ROUND, // up(floor(a * 2^l * m / 2^31) / 2^n)
  OB_SHORT_MULTIPLIER,    // up(a * m' / 2^(15 - e)), m' = min(up(m / 2^16), 32767); a has 48 bits
} ob_rescale;

static inline int64_t ob_rescale_by(ob_rescale how, int64_t a, ob_multiplier multiplier) {
  int32_t m = multiplier.mantissa;
  int e = multiplier.exponent;
  int32_t shifted = ob_shift_left32(a, e > 0 ? e : 0);
  switch (how) {
    case OB_DOUBLE_ROUNDING: return ob_shift_away(ob_high_multiply(shifted, m), -e);
    case OB_DOUBLE_ROUNDING_UP: return ob_shift_up(ob_high_multiply(shifted, m), -e);
    case OB_SINGLE_ROUNDING: return ob_shift_up((int64_t)(int32_t)a * m, 31 - e);
    case OB_TRUNCATE_THEN_ROUND: return ob_shift_up(((int64_t)shifted * m) >> 31, -e);
    default:
      return ob_shift_up(ob_clamp(a, -(INT64_C(1) << 47), INT64_C(1) << 47) *
                             ob_clamp(ob_shift_up(m, 16), -32767, 32767),
                         15 - e);
  }
}
