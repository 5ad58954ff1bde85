// One tensor against what was expected of it, as the page draws it: figures, maps and charts.
#pragma once

#include "analysis/views/planes.h"
#include "report/json_value.h"

typedef struct ob_plate {
  const char *sample;
  ob_array actual;
  ob_array expected;    // with as many elements, or NULL data
  const float *residue; // per element, or NULL: see ob_residue
} ob_plate;

// About `bytes` of JSON at most. `actual` must have elements.
json_t *ob_plate_json(const ob_plate *plate, ob_channel_place place, size_t bytes);

// The most that ob_plate_json needs while it works, in bytes.
size_t ob_plate_memory(const ob_plate *plate);

// Zero for the same NaN or infinity; NaN if they differ and one of them is no number.
double ob_difference(double actual, double expected);

// The rest is for the plate's own files.

typedef struct ob_plate_values {
  size_t count;
  const double *actual, *expected, *difference, *residue; // all but the first may be NULL
  bool differs;
} ob_plate_values;

// Of the finite values; 0 to 0 if there are none.
typedef struct ob_extremes {
  double low, high;
  bool is_whole, has_non_finite;
} ob_extremes;

ob_extremes ob_extremes_of(const double *values, size_t count);
double ob_extremes_reach(ob_extremes span); // the largest magnitude

// For ranking errors: NaN is the worst.
double ob_badness(double error);

json_t *ob_base64_json(const char *prefix, const void *bytes, size_t size);

void ob_plate_add_maps(json_t *json, const ob_plate_values *values, const ob_planes *planes,
                       size_t bytes);
json_t *ob_histogram_json(const ob_plate_values *values);
json_t *ob_scatter_json(const ob_plate_values *values, size_t bytes);
