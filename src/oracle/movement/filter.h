// Interpolation filters.
#pragma once

#include <math.h>

typedef enum ob_filter { OB_FILTER_NEAREST, OB_FILTER_LINEAR, OB_FILTER_CUBIC } ob_filter;

#define OB_FILTER_NAMES "nearest", "linear", "cubic"
#define OB_USUAL_CUBIC_SLOPE (-0.75)

// How many pixels it reaches to each side.
static inline int ob_filter_support(ob_filter filter) {
  return filter == OB_FILTER_CUBIC ? 2 : 1;
}

// A triangle, or Keys' cubic, whose derivative at a distance of 1 is `slope`.
static inline double ob_filter_weight(ob_filter filter, double distance, double slope) {
  double d = fabs(distance);
  if (filter != OB_FILTER_CUBIC) return d < 1 ? 1 - d : 0;
  if (d <= 1) return (d - 1) * ((slope + 2) * d * d - d - 1);
  return d < 2 ? slope * (d - 1) * (d - 2) * (d - 2) : 0;
}

// Roundings per axis, of the sum of |pixels| within the support. A cubic weight, as a polynomial in
// the distance, has partial results of up to 8 * |slope| that later factors of up to 2 enlarge.
static inline double ob_filter_roundings(ob_filter filter, double slope) {
  return filter == OB_FILTER_CUBIC ? 8 + 32 * fabs(slope) : 5;
}
