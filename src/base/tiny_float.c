#include "base/tiny_float.h"

#include <math.h>

const ob_tiny_float ob_e4m3fn = {{"e4m3fn", 4, -6, 448}, 8, OB_TINY_NAN_AT_TOP};
const ob_tiny_float ob_e4m3fnuz = {{"e4m3fnuz", 4, -7, 240}, 8, OB_TINY_NAN_AT_NEG_ZERO};
const ob_tiny_float ob_e5m2 = {{"e5m2", 3, -14, 57344}, 8, OB_TINY_IEEE};
const ob_tiny_float ob_e5m2fnuz = {{"e5m2fnuz", 3, -15, 57344}, 8, OB_TINY_NAN_AT_NEG_ZERO};
const ob_tiny_float ob_e8m0 = {{"e8m0", 1, -127, 0x1p127}, 8, OB_TINY_POWER_OF_TWO};
const ob_tiny_float ob_e2m3 = {{"e2m3", 4, 0, 7.5}, 6, OB_TINY_FINITE};
const ob_tiny_float ob_e3m2 = {{"e3m2", 3, -2, 28}, 6, OB_TINY_FINITE};
const ob_tiny_float ob_e2m1 = {{"e2m1", 2, 0, 6}, 4, OB_TINY_FINITE};

enum { POWER_NAN = 255, IEEE_INFINITY = 0x7c, IEEE_NAN = 0x7e, TOP_NAN = 0x7f };

double ob_tiny_decode(const ob_tiny_float *tiny, uint8_t code) {
  const ob_float_format *format = &tiny->format;
  if (tiny->specials == OB_TINY_POWER_OF_TWO)
    return code == POWER_NAN ? NAN : ldexp(1, code + format->min_exponent);
  int sign = 1 << (tiny->bits - 1), rest = code & (sign - 1), hidden = 1 << (format->digits - 1);
  if (tiny->specials == OB_TINY_NAN_AT_NEG_ZERO && code == sign) return NAN;
  int exponent = rest < hidden ? 0 : rest / hidden - 1;
  double magnitude =
      ldexp((double)(rest - exponent * hidden) / hidden, exponent + format->min_exponent);
  if (magnitude > format->max) magnitude = rest == IEEE_INFINITY ? INFINITY : NAN;
  return code & sign ? -magnitude : magnitude;
}

static uint8_t encode_power(const ob_float_format *format, double magnitude, bool saturates) {
  double least = ldexp(1, format->min_exponent);
  if (isnan(magnitude) || (!saturates && (magnitude < least || magnitude > format->max)))
    return POWER_NAN;
  double rounded = ob_float_round(format, fmin(fmax(magnitude, least), format->max));
  return (uint8_t)(ilogb(rounded) - format->min_exponent);
}

uint8_t ob_tiny_encode(const ob_tiny_float *tiny, double value, bool saturates) {
  const ob_float_format *format = &tiny->format;
  if (tiny->specials == OB_TINY_POWER_OF_TWO) return encode_power(format, fabs(value), saturates);
  int sign_bit = 1 << (tiny->bits - 1), sign = signbit(value) ? sign_bit : 0;
  double magnitude = fabs(ob_float_round(format, value));
  if (isinf(magnitude) && (saturates || tiny->specials == OB_TINY_FINITE)) magnitude = format->max;
  if (!isfinite(magnitude)) {
    if (tiny->specials == OB_TINY_NAN_AT_TOP) return (uint8_t)(sign | TOP_NAN);
    if (tiny->specials != OB_TINY_IEEE) return (uint8_t)sign_bit;
    return (uint8_t)(sign | (isnan(magnitude) ? IEEE_NAN : IEEE_INFINITY));
  }
  if (magnitude == 0) return tiny->specials == OB_TINY_NAN_AT_NEG_ZERO ? 0 : (uint8_t)sign;
  int exponent = ilogb(magnitude) < format->min_exponent ? format->min_exponent : ilogb(magnitude);
  int hidden = 1 << (format->digits - 1);
  return (uint8_t)(sign | ((exponent - format->min_exponent) * hidden +
                           (int)ldexp(magnitude * hidden, -exponent)));
}
