// Interpolating an image at single points, whose positions a kernel has rounded.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

enum { OB_MAX_POINT_RANK = 3 };

// The pixels that one position reads along one axis.
typedef struct ob_taps {
  int count;
  size_t offsets[4]; // in elements
  double weights[4];
} ob_taps;

// Taps for the exact position, then for the lowest and the highest that rounding can make of it.
typedef struct ob_point_axis {
  ob_taps ways[3];
  int way_count; // 1 or 3
} ob_point_axis;

// What one point costs, for ob_limit_work: `taps` pixels along each axis, in each of its 3 ways.
static inline double ob_point_terms(int rank, int taps) {
  enum { TERMS_PER_PIXEL = 4 };
  return TERMS_PER_PIXEL * pow(3 * taps, rank);
}

typedef struct ob_point_value {
  double value;
  double magnitude; // the sum of |pixels| that are read
  double slack;     // how far the other positions move the value; infinite beside NaN or infinity
} ob_point_value;

// With `takes_largest`, the largest weighted pixel stands in for their sum.
ob_point_value ob_point_read(const double *image, const ob_point_axis *axes, int rank,
                             bool takes_largest);
