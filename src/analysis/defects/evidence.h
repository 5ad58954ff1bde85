// Holding one hypothesis against all of a sample, and weighing what a fit is worth.
#pragma once

#include "analysis/defects/lab.h"

typedef struct ob_evidence {
  bool fits;
  bool is_exact;      // an integer result has every byte
  bool misses_bytes;  // it has not, although rounding rules were there to try
  bool used_spread;   // the bound is a group's
  const char *rule;   // the phrase of the rule that gives the bytes, or NULL
  size_t values;      // that it predicts
  size_t varied;      // of those, the ones that don't have the tensor's usual value
  size_t informative; // of those, the ones that are neither saturated nor about zero
  size_t witnesses;   // values that the correct computation gets wrong
  double bits;        // how much closer to the witnesses it comes: the sum of log2(miss / bound)
  double place_bits;  // what it is worth to have said where they are
} ob_evidence;

// How far the backend's value is from an interval's centre; infinite if only one is finite.
double ob_miss(ob_interval interval, const ob_array *actual, size_t index);

static inline bool ob_is_within(ob_interval interval, const ob_array *actual, size_t index) {
  return ob_miss(interval, actual, index) <= interval.radius;
}

// Tries the hypothesis under the definition, and under every rounding rule.
ob_evidence ob_evidence_for(ob_lab *lab, ob_scene *scene, size_t member, const ob_guess *guess);

void ob_evidence_add(ob_evidence *total, const ob_evidence *more);

ob_confidence ob_evidence_confidence(const ob_evidence *evidence, const ob_guess *guess);
