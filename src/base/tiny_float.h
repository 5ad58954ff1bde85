// Floating-point formats of 8 bits or fewer. A value is kept in the low bits of a byte.
#pragma once

#include <stdbool.h>

#include "base/float_format.h"

typedef struct ob_tiny_float {
  ob_float_format format;
  int bits;
  enum {
    OB_TINY_IEEE,            // the top exponent is infinity and NaN
    OB_TINY_NAN_AT_TOP,      // the largest magnitude is NaN
    OB_TINY_NAN_AT_NEG_ZERO, // so zero has no sign
    OB_TINY_FINITE,
    OB_TINY_POWER_OF_TWO, // an exponent alone, with NaN at the top; no sign and no zero
  } specials;
} ob_tiny_float;

extern const ob_tiny_float ob_e4m3fn, ob_e4m3fnuz, ob_e5m2, ob_e5m2fnuz, ob_e8m0, ob_e2m3, ob_e3m2,
    ob_e2m1;

double ob_tiny_decode(const ob_tiny_float *tiny, uint8_t code);

// To nearest, ties to even (a power of two: up). Past the range it gives the range's end if it
// `saturates` or has nothing else, otherwise infinity or, failing that, NaN. Without NaN, that is
// 0.
uint8_t ob_tiny_encode(const ob_tiny_float *tiny, double value, bool saturates);
