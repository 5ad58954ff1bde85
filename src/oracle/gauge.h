// What bounds.c shares with the loops that go over whole results.
#pragma once

#include "oracle/bounds.h"

// A result and a tolerance, reduced to the constants that every element's interval needs.
typedef struct ob_gauge {
  const ob_result *result;
  const ob_tolerance *tolerance;
  bool is_float;
  double min, max;        // of the stored type
  double per_error_scale; // of error_scale[i]
  double per_value;       // of |reals[i]|
  double floor;           // results this small may be flushed to zero
  const double *noise;    // if not NULL, it stands in for the error scale's share
  double requantising;    // in steps
} ob_gauge;

ob_gauge ob_gauge_for(const ob_result *result, const ob_tolerance *tolerance);
ob_interval ob_gauge_interval(const ob_gauge *gauge, size_t index);
