#include "base/float_format.h"

#include <float.h>
#include <math.h>
#include <string.h>

const ob_float_format ob_fp64 = {"float64", 53, -1022, DBL_MAX};
const ob_float_format ob_fp32 = {"float32", 24, -126, FLT_MAX};
const ob_float_format ob_tf32 = {"tf32", 11, -126, 0x1.ffcp127};
const ob_float_format ob_fp16 = {"fp16", 11, -14, 65504};
const ob_float_format ob_bf16 = {"bf16", 8, -126, 0x1.fep127};

typedef union ob_double {
  double value;
  uint64_t bits;
} ob_double;

static int exponent_of(double value) {
  return (int)((ob_double){value}.bits >> 52 & 0x7ff) - 1023;
}

static double power_of_two(int exponent) {
  return (ob_double){.bits = (uint64_t)(exponent + 1023) << 52}.value;
}

double ob_float_round(const ob_float_format *format, double value) {
  if (format == &ob_fp32) return (float)value;
  if (format == &ob_fp64 || !isfinite(value)) return value;
  if (fabs(value) > 2 * format->max) return copysign(INFINITY, value);
  int exponent = exponent_of(value);
  if (exponent < format->min_exponent) exponent = format->min_exponent;
  // Beside this, the format's last digit is a double's last, so the addition does the rounding.
  double rounder = 1.5 * power_of_two(exponent - format->digits + 53);
  double magnitude = fabs(value) + rounder - rounder;
  return copysign(magnitude > format->max ? INFINITY : magnitude, value);
}

double ob_float_roundoff(const ob_float_format *format) {
  return power_of_two(-format->digits);
}

float ob_fp16_decode(uint16_t bits) {
  int exponent = (bits >> 10) & 31, fraction = bits & 1023;
  float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                    : exponent == 0 ? (float)fraction * 0x1p-24f
                                    : (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25f;
  return bits & 0x8000 ? -magnitude : magnitude;
}

uint16_t ob_fp16_encode(double value) {
  uint16_t sign = signbit(value) ? 0x8000 : 0;
  double magnitude = fabs(ob_float_round(&ob_fp16, value));
  if (!isfinite(magnitude)) return sign | (isnan(magnitude) ? 0x7e00 : 0x7c00);
  if (magnitude < 0x1p-14) return sign | (uint16_t)(magnitude * 0x1p24);
  int exponent = exponent_of(magnitude);
  return sign | (uint16_t)((exponent + 14) * 1024 + (int)(magnitude * power_of_two(10 - exponent)));
}

float ob_bf16_decode(uint16_t bits) {
  uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

uint16_t ob_bf16_encode(double value) {
  float rounded = (float)ob_float_round(&ob_bf16, value);
  uint32_t wide;
  memcpy(&wide, &rounded, sizeof wide);
  return (uint16_t)(wide >> 16);
}
