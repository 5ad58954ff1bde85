// The arithmetic of the requantisers, for requant.c and requant_lean.c.
#pragma once

#include "oracle/fixed_point.h"
#include "oracle/requant.h"

// With a the accumulator and M the multiplier; the first five are those of ob_rescale.
typedef enum rounding {
  DOUBLE = OB_DOUBLE_ROUNDING,
  DOUBLE_UP = OB_DOUBLE_ROUNDING_UP,
  SINGLE = OB_SINGLE_ROUNDING,
  TRUNCATE_THEN_ROUND = OB_TRUNCATE_THEN_ROUND,
  SHORT_MULTIPLIER = OB_SHORT_MULTIPLIER,
  SHIFT_FIRST,  // up(sat16(up(a * 2^e)) * m' / 2^15), m' = up(m / 2^16)
  FLOAT32_EVEN, // even(f32(f32(a) * M))
  FLOAT32_AWAY, // away(f32(f32(a) * M))
  FLOAT64_EVEN, // even(f64(a * M))
  FLOAT64_AWAY, // away(f64(a * M))
} rounding;

typedef enum multiplier_form {
  PD, // f64(input scale * weight scale / output scale)
  PM, // f64(f32(input scale * weight scale) / output scale)
  PF, // f32(f32(input scale * weight scale) / output scale)
} multiplier_form;

typedef struct scheme {
  rounding rounding;
  multiplier_form form;
  bool clamps_even;     // see ob_activation_range
  size_t channel_group; // if not 0, channels past the last whole group are rounded by DOUBLE
  size_t element_group; // the same for the tensor's last elements
} scheme;

typedef struct factor {
  double real;
  ob_multiplier fixed;
  int64_t limit; // accumulators from here on would overflow the rule's registers
} factor;

typedef struct stored_range {
  int64_t zero_point, low, high;
} stored_range;

static inline stored_range range_of(const ob_activation *activation, const ob_tensor *output,
                                    bool clamps_even) {
  stored_range range = {ob_zero_point(&output->quant)};
  ob_activation_range(activation, output, clamps_even, &range.low, &range.high);
  return range;
}

static inline factor make_factor(const scheme *how, float input, float weight, float output) {
  double product = how->form == PD ? (double)input * weight : input * weight;
  factor made = {.real = how->form == PF ? (float)product / output : product / output};
  made.fixed = ob_multiplier_from(made.real);
  int exponent = made.fixed.exponent;
  bool shifts_left = how->rounding != SINGLE && how->rounding != SHORT_MULTIPLIER && exponent > 0;
  int bits = how->rounding == SHORT_MULTIPLIER ? 47 : 31 - (shifts_left ? exponent : 0);
  made.limit = exponent > 14 || !isfinite(made.real) ? 0 : INT64_C(1) << bits;
  return made;
}

static inline int64_t shift_first(int64_t value, ob_multiplier multiplier) {
  int64_t mantissa = ob_shift_up(multiplier.mantissa, 16);
  int exponent = multiplier.exponent;
  if (mantissa == 1 << 15) {
    mantissa /= 2;
    exponent++;
  }
  int64_t shifted = exponent > 0 ? value * (INT64_C(1) << exponent) : ob_shift_up(value, -exponent);
  return ob_shift_up(ob_saturate16(shifted) * mantissa, 15);
}

// These two saturate far outside any stored type, and avoid a call into the maths library.
static inline int64_t nearest_even(double value) {
  return fabs(value) < 0x1p51 ? (int64_t)(value + 0x1.8p52 - 0x1.8p52) : ob_whole(value);
}

static inline int64_t nearest_away(double value) {
  return ob_whole(value + copysign(0x1.fffffffffffffp-2, value));
}

static inline int64_t scale_value(rounding how, int64_t value, const factor *by) {
  switch (how) {
    case FLOAT32_EVEN: return nearest_even((float)value * (float)by->real);
    case FLOAT32_AWAY: return nearest_away((float)value * (float)by->real);
    case FLOAT64_EVEN: return nearest_even((double)value * by->real);
    case FLOAT64_AWAY: return nearest_away((double)value * by->real);
    default: break;
  }
  // Wrapping is a defect, which no rule may reproduce.
  if (value >= by->limit || value <= -by->limit) return nearest_away((double)value * by->real);
  if (how == SHIFT_FIRST) return shift_first(value, by->fixed);
  return ob_rescale_by((ob_rescale)how, value, by->fixed);
}

// Whether it can leave the nearest value although that is far from a tie.
static inline bool strays(rounding how) {
  return how == SHIFT_FIRST || how == TRUNCATE_THEN_ROUND;
}

// Where a scheme's groups end in one tensor.
typedef struct grouping {
  uint32_t channels, channel_end; // 0 and 0 without groups of channels
  size_t element_end;
} grouping;

static inline grouping grouping_of(const scheme *how, const ob_shape *shape) {
  size_t count = ob_shape_count(shape);
  grouping made = {.element_end = count - (how->element_group ? count % how->element_group : 0)};
  if (!how->channel_group) return made;
  made.channels = shape->rank ? (uint32_t)shape->dims[shape->rank - 1] : 1;
  made.channel_end = made.channels - made.channels % (uint32_t)how->channel_group;
  return made;
}

static inline rounding rounding_at(const scheme *how, grouping groups, size_t index) {
  bool is_leftover =
      index >= groups.element_end || (groups.channel_end < groups.channels &&
                                      (uint32_t)index % groups.channels >= groups.channel_end);
  return is_leftover ? DOUBLE : how->rounding;
}

// NULL for a rule that is no requantiser.
const scheme *ob_requant_scheme_of(const ob_rule *rule);

// Sets the terms and the steps of the definition.
void ob_requant_set_bound(const ob_accumulators *sums, ob_result *result);

// Applies a scheme to accumulators that have a `summation`.
OB_MUST_USE ob_error *ob_requantise_lean(ob_call *call, const scheme *how);
