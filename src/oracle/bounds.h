// How far a sound backend may be from a result, and how far one is.
#pragma once

#include "oracle/kernel.h"

// Fills `array` from `reals`, to nearest.
void ob_result_round(ob_result *result);

// How many standard deviations a sum of independent roundings is allowed. The variances are upper
// estimates, two to ten times the measured ones.
#define OB_DEVIATIONS 6.0

// A kernel's own bound for formats shorter than float32, in place of the one from `error_scale`.
// It costs more than the op does, so it is measured on first use.
typedef struct ob_noise {
  // Sets a radius per element, in real units, without the output's own rounding.
  void (*measure)(const struct ob_noise *noise, const ob_float_format *format, double *out_radii);
  ob_arena *arena;
  const ob_float_format *measured_format;
  double *radii;
} ob_noise;

// A backend that computes a quantised op in fp16 rebuilds each input as byte * scale + lowest. This
// is how far that can move it, in real units; 0 unless the operand holds quantised bytes.
double ob_rebuilding_error(const ob_operand *operand);

// The error scale that allows `error` in fp16, and so next to nothing in float32.
double ob_fp16_error_scale(double error, double terms);

// What widens a result's own bound. That bound takes a tensor shorter than float32 to be computed
// in float32 and rounded once, so arithmetic in its own format is a widening, and can be vacuous.
typedef struct ob_tolerance {
  const ob_float_format *arithmetic; // sums and functions are formed in this, or NULL
  const ob_float_format *storage;    // the result is rounded to this; NULL: the tensor's
  const double *spread;              // per element, in stored units; or NULL
  bool has_wild_inputs;              // an input is not finite, so what NaN becomes is unspecified
} ob_tolerance;

// One element, in stored units: steps for an integer tensor.
typedef struct ob_interval {
  double centre;
  double radius; // infinite where the op leaves the element unspecified
} ob_interval;

ob_interval ob_result_interval(const ob_result *result, const ob_tolerance *tolerance,
                               size_t index);

// The distance of a backend's value from the interval's centre; infinite if only one is NaN.
double ob_interval_error(ob_interval interval, const ob_array *actual, size_t index);

typedef struct ob_match {
  bool wrong_shape;   // or type; nothing else is then set
  size_t checked;     // elements that the op specifies
  size_t differing;   // of those, the ones with other bits
  size_t outside;     // of those, the ones beyond their bound
  size_t informative; // of those, the ones that are neither zero nor saturated
  double max_error;   // in stored units
  double used;        // the largest share of its allowance that an element takes
  bool is_vacuous;    // the allowance is as large as the values, and the errors are not small
} ob_match;

ob_match ob_result_match(const ob_result *result, const ob_tolerance *tolerance,
                         const ob_array *actual);

void ob_match_add(ob_match *total, const ob_match *match);

// Moves `array` at random within the bound. `lean` is 0, or +1 or -1 to move one way only.
void ob_result_jitter(ob_result *result, const ob_tolerance *tolerance, int lean,
                      ob_random *random);
