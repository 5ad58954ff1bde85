#include "analysis/distance.h"

#include <math.h>

// Below this, runtimes flush an exponential to zero.
static const double SMALLEST_PROBABILITY = 1e-30;

ob_distance ob_distance_between(const ob_array *a, const ob_array *b) {
  size_t count = ob_array_count(a);
  if (b && count != ob_array_count(b)) return (ob_distance){INFINITY, INFINITY};
  ob_distance found = {0};
  for (size_t i = 0; i < count; i++) {
    double left = ob_array_real(a, i), right = b ? ob_array_real(b, i) : 0;
    if (!isfinite(left) && !(b && isfinite(right))) continue;
    double gap = isfinite(left) && isfinite(right) ? fabs(left - right) : INFINITY;
    found.rms += gap * gap;
    found.max = fmax(found.max, gap);
  }
  found.rms = sqrt(found.rms / (double)(count ? count : 1));
  return found;
}

// The mean relative change, or 0 unless the values are probabilities.
static double probability_change(const ob_array *changed, const ob_array *base) {
  size_t count = ob_array_count(base);
  double total = 0;
  for (size_t i = 0; base->dtype == OB_FLOAT32 && i < count; i++) {
    double value = ob_array_real(base, i);
    if (!(value >= 0 && value <= 1)) return 0;
    if (value > SMALLEST_PROBABILITY)
      total += fmin(fabs(ob_array_real(changed, i) - value) / value, 1);
  }
  return total / (double)(count ? count : 1);
}

double ob_relative_change(const ob_array *changed, const ob_array *base,
                          bool weighs_probabilities) {
  double gap = ob_distance_between(changed, base).rms;
  if (gap == 0 || isinf(gap)) return gap;
  double size = ob_distance_between(base, NULL).rms;
  return fmax(size > 0 ? gap / size : INFINITY,
              weighs_probabilities ? probability_change(changed, base) : 0);
}
