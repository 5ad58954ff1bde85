// Binary floating-point formats, and rounding to them.
#pragma once

#include <stdint.h>

typedef struct ob_float_format {
  const char *name;
  int digits;       // significant bits, the hidden one included
  int min_exponent; // the smallest normal value is 2 to this power
  double max;
} ob_float_format;

extern const ob_float_format ob_fp64, ob_fp32, ob_tf32, ob_fp16, ob_bf16;

// To nearest, ties to even; past the largest value it gives infinity.
double ob_float_round(const ob_float_format *format, double value);

// The largest relative error of one rounding.
double ob_float_roundoff(const ob_float_format *format);

float ob_fp16_decode(uint16_t bits);
uint16_t ob_fp16_encode(double value);
float ob_bf16_decode(uint16_t bits);
uint16_t ob_bf16_encode(double value);
