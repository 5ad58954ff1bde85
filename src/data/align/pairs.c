#include "data/align/pairs.h"

#include <math.h>
#include <stdlib.h>

enum { FEW = 8, MEDIAN_OF = 255, TRIMMINGS = 3 };

typedef struct moments {
  double count, found, expected;         // the count and the means
  double found2, expected2, covariation; // sums of products about the means
} moments;

// A line from expected values to found ones, and how far off it a pair may lie.
typedef struct band {
  double slope, offset, width;
  double low, high; // found values at these ends may have been clipped
} band;

static const band everything = {0, 0, INFINITY, -INFINITY, INFINITY};

static bool is_within(const band *limits, double found, double expected) {
  return found > limits->low && found < limits->high &&
         fabs(found - limits->offset - limits->slope * expected) <= limits->width;
}

static moments moments_of(const ob_pairs *pairs, const band *limits) {
  moments sums = {0};
  if (!pairs->count) return sums;
  double x0 = pairs->found[0], y0 = pairs->expected[0]; // so that constants give exactly 0
  for (size_t i = 0; i < pairs->count; i++) {
    if (!is_within(limits, pairs->found[i], pairs->expected[i])) continue;
    double x = pairs->found[i] - x0, y = pairs->expected[i] - y0;
    sums = (moments){sums.count + 1,      sums.found + x,         sums.expected + y,
                     sums.found2 + x * x, sums.expected2 + y * y, sums.covariation + x * y};
  }
  if (sums.count == 0) return sums;
  double x = sums.found / sums.count, y = sums.expected / sums.count;
  return (moments){sums.count,
                   x0 + x,
                   y0 + y,
                   fmax(0, sums.found2 - x * sums.found),
                   fmax(0, sums.expected2 - y * sums.expected),
                   sums.covariation - x * sums.expected};
}

// The extremes that found values pile up on, as at a grid's ends. One at zero, or with very
// many values on it, may be a rectifier's.
static band saturation_of(const ob_pairs *pairs, double zero) {
  band ends = {0, 0, INFINITY, INFINITY, -INFINITY};
  size_t lows = 0, highs = 0;
  for (size_t i = 0; i < pairs->count; i++) {
    double found = pairs->found[i];
    lows = found < ends.low ? 1 : lows + (found == ends.low);
    highs = found > ends.high ? 1 : highs + (found == ends.high);
    if (found < ends.low) ends.low = found;
    if (found > ends.high) ends.high = found;
  }
  double near = (ends.high - ends.low) / 16; // a fitted zero is not exact
  if (lows < 2 || 6 * lows > pairs->count || ends.low >= zero - near) ends.low = -INFINITY;
  if (highs < 2 || 2 * highs > pairs->count || ends.high <= zero + near) ends.high = INFINITY;
  return ends;
}

double ob_pairs_misfit(const ob_pairs *pairs, double gain, double zero) {
  // What saturation cuts off counts little: it tells a clamp's result from its input, and no more.
  static const double CUT_OFF_WEIGHT = 0.125;
  moments all = moments_of(pairs, &everything);
  band ends = saturation_of(pairs, zero);
  double squares = 0, spread = all.expected2;
  for (size_t i = 0; i < pairs->count; i++) {
    double difference = (pairs->found[i] - zero) * gain - pairs->expected[i];
    if (pairs->found[i] == (difference < 0 ? ends.high : ends.low)) difference *= CUT_OFF_WEIGHT;
    squares += difference * difference;
  }
  if (spread == 0 || pairs->count < FEW) spread += all.count * all.expected * all.expected;
  double share =
      pairs->lopsided ? (double)pairs->lopsided / ((double)pairs->lopsided + all.count) : 0;
  double ratio = squares == 0 ? 0 : spread > 0 ? squares / spread : 1;
  return fmin(sqrt(ratio + 4 * share), 1e30);
}

double ob_pairs_unlikeness(const ob_pairs *pairs) {
  moments all = moments_of(pairs, &everything);
  if (!(all.covariation > 0 && all.found2 > 0 && all.expected2 > 0)) return 1;
  return sqrt(fmax(0, 1 - all.covariation / all.found2 * (all.covariation / all.expected2)));
}

bool ob_pairs_are_telling(const ob_pairs *pairs, bool is_fitted) {
  size_t needed = is_fitted ? FEW : FEW / 2, changes = 0;
  for (size_t i = 1; i < pairs->count && changes < needed; i++)
    changes += pairs->expected[i] != pairs->expected[i - 1];
  return changes + 1 >= needed;
}

static int compare_reals(const void *a, const void *b) {
  double left = *(const double *)a, right = *(const double *)b;
  return (left > right) - (left < right);
}

// The median distance from the line, over some of the pairs that were not clipped.
static double typical_distance(const ob_pairs *pairs, const band *line) {
  double distances[MEDIAN_OF];
  size_t count = 0;
  for (size_t i = 0; i < pairs->count && count < MEDIAN_OF; i += pairs->count / MEDIAN_OF + 1)
    if (pairs->found[i] > line->low && pairs->found[i] < line->high)
      distances[count++] = fabs(pairs->found[i] - line->offset - line->slope * pairs->expected[i]);
  qsort(distances, count, sizeof *distances, compare_reals);
  return count ? distances[count / 2] : INFINITY;
}

// The noise is in the found values, so they are regressed on the expected ones.
static double slope_through(const moments *sums, double offset) {
  return (sums->covariation + sums->count * (sums->found - offset) * sums->expected) /
         (sums->expected2 + sums->count * sums->expected * sums->expected);
}

static band unclipped(const ob_pairs *pairs) {
  band limits = {0, 0, INFINITY, INFINITY, -INFINITY};
  for (size_t i = 0; i < pairs->count; i++) {
    limits.low = fmin(limits.low, pairs->found[i]);
    limits.high = fmax(limits.high, pairs->found[i]);
  }
  moments inner = moments_of(pairs, &limits);
  return inner.count >= 4 * FEW && inner.found2 > 0 ? limits : everything;
}

void ob_pairs_fit_step(const ob_pairs *pairs, bool has_offset, ob_reading *reading) {
  band line = unclipped(pairs);
  for (int round = 0; round <= TRIMMINGS; round++) {
    moments sums = moments_of(pairs, &line);
    double offset = has_offset && sums.expected2 > 0
                        ? rint(sums.found - sums.covariation / sums.expected2 * sums.expected)
                        : 0;
    double slope = sums.count > 0 && (sums.expected2 > 0 || sums.expected != 0)
                       ? slope_through(&sums, offset)
                       : 0;
    if (!(slope > 0 && isfinite(slope))) break;
    line.slope = slope;
    line.offset = offset + 0.0;
    line.width = fmax(1, 4 * typical_distance(pairs, &line));
  }
  reading->gain = line.slope > 0 ? 1 / line.slope : 1;
  reading->zero = line.offset;
  if (line.slope > 0 && ob_pairs_unlikeness(pairs) < 0.9) return;
  // Values that are in the wrong places still have the right size.
  moments all = moments_of(pairs, &everything);
  double gain = all.found2 > 0 ? sqrt(all.expected2 / all.found2) : 0;
  if (!(gain > 0 && isfinite(gain))) return;
  reading->gain = gain;
  reading->zero = has_offset ? rint(all.found - all.expected / gain) : 0;
}

bool ob_pairs_keep_step(const ob_pairs *pairs, const ob_reading *reading) {
  size_t kept = 0, tried = 0;
  for (size_t i = 0; i < pairs->count; i++) {
    double steps = pairs->found[i] - reading->zero;
    if (fabs(steps) < 2) continue;
    tried++;
    kept += fabs(pairs->expected[i] / reading->gain - steps) <= 2e-7 * fabs(steps);
  }
  return kept >= FEW && kept * 25 >= tried;
}
