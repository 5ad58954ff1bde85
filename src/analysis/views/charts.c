// The histogram of a plate's differences, and its actual values against the expected ones. Both
// count every finite value, so no outlier is lost.
#include <math.h>
#include <stdlib.h>

#include "analysis/views/plate.h"

enum { SIDE_BINS = 20, SMALLEST_GRID = 16, LARGEST_GRID = 160, BYTES_A_POINT = 4 };

json_t *ob_histogram_json(const ob_plate_values *values) {
  ob_extremes span = ob_extremes_of(values->difference, values->count);
  double width = ob_extremes_reach(span) / SIDE_BINS;
  // An odd width gives each bin as many whole numbers.
  if (span.is_whole || !(width > 0)) width = 2 * ceil((fmax(width, 1) - 1) / 2) + 1;
  json_int_t counts[2 * SIDE_BINS + 1] = {0};
  for (size_t i = 0; i < values->count; i++)
    if (!isnan(values->difference[i]))
      counts[SIDE_BINS +
             (int)fmax(-SIDE_BINS, fmin(SIDE_BINS, round(values->difference[i] / width)))]++;
  json_t *list = json_array();
  for (size_t i = 0; i < OB_COUNT(counts); i++)
    json_array_append_new(list, json_integer(counts[i]));
  return json_pack("{sf sb so}", "width", width, "is_whole", span.is_whole, "counts", list);
}

static size_t cell_of(double value, ob_extremes span, size_t grid) {
  if (span.high == span.low) return 0;
  return (size_t)rint((value - span.low) / (span.high - span.low) * (double)(grid - 1));
}

// Three bytes for each cell that has values: its column, its row, and log2 of their number.
static void plot(const ob_plate_values *values, ob_extremes x, ob_extremes y, size_t grid,
                 ob_buffer *points) {
  uint32_t *counts = ob_alloc(grid * grid, sizeof *counts);
  for (size_t i = 0; i < values->count; i++)
    if (isfinite(values->expected[i]) && isfinite(values->actual[i]))
      counts[cell_of(values->actual[i], y, grid) * grid + cell_of(values->expected[i], x, grid)]++;
  for (size_t cell = 0; cell < grid * grid; cell++)
    if (counts[cell])
      ob_buffer_append(
          points,
          (uint8_t[]){(uint8_t)(cell % grid), (uint8_t)(cell / grid), (uint8_t)log2(counts[cell])},
          3);
  free(counts);
}

json_t *ob_scatter_json(const ob_plate_values *values, size_t bytes) {
  ob_extremes x = ob_extremes_of(values->expected, values->count),
              y = ob_extremes_of(values->actual, values->count);
  ob_buffer points = {0};
  size_t grid = LARGEST_GRID;
  for (;; grid = grid * 2 / 3) {
    plot(values, x, y, grid, &points);
    if (points.size / 3 * BYTES_A_POINT <= bytes || grid * 2 / 3 < SMALLEST_GRID) break;
    ob_buffer_clear(&points);
  }
  json_t *json =
      json_pack("{s[ff] s[ff] sI so}", "expected", x.low, x.high, "actual", y.low, y.high, "grid",
                (json_int_t)grid, "points", ob_base64_json("", points.data, points.size));
  ob_buffer_clear(&points);
  return json;
}
