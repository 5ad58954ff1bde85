#include "oracle/movement/points.h"

#include <math.h>

typedef struct blend {
  const ob_taps *taps[OB_MAX_POINT_RANK];
  int rank;
  double sum, largest, magnitude;
} blend;

static void add_pixels(blend *total, int axis, const double *image, double weight) {
  const ob_taps *taps = total->taps[axis];
  for (int i = 0; i < taps->count; i++) {
    const double *at = image + taps->offsets[i];
    if (axis + 1 < total->rank) {
      add_pixels(total, axis + 1, at, weight * taps->weights[i]);
      continue;
    }
    double term = weight * taps->weights[i] * *at;
    total->sum += term;
    total->magnitude += fabs(*at);
    if (term > total->largest) total->largest = term;
  }
}

ob_point_value ob_point_read(const double *image, const ob_point_axis *axes, int rank,
                             bool takes_largest) {
  ob_point_value point = {0};
  int combinations = rank > 0;
  for (int axis = 0; axis < rank; axis++) combinations *= axes[axis].way_count;
  for (int combination = 0; combination < combinations; combination++) {
    blend total = {.rank = rank, .largest = -INFINITY};
    for (int axis = 0, rest = combination; axis < rank; rest /= axes[axis++].way_count)
      total.taps[axis] = &axes[axis].ways[rest % axes[axis].way_count];
    add_pixels(&total, 0, image, 1);
    double value = takes_largest && total.largest > -INFINITY ? total.largest : total.sum;
    if (combination == 0) point.value = value;
    point.magnitude = fmax(point.magnitude, total.magnitude);
    point.slack =
        isfinite(total.magnitude) ? fmax(point.slack, fabs(value - point.value)) : INFINITY;
  }
  return point;
}
