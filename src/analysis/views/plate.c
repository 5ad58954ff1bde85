#include "analysis/views/plate.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

enum { FIGURES_BYTES = 700, SCATTER_SHARE = 6 };

double ob_difference(double actual, double expected) {
  if (actual == expected || (isnan(actual) && isnan(expected))) return 0;
  return isfinite(actual - expected) ? actual - expected : NAN;
}

double ob_badness(double error) {
  return isnan(error) ? INFINITY : fabs(error);
}

ob_extremes ob_extremes_of(const double *values, size_t count) {
  ob_extremes span = {INFINITY, -INFINITY, true};
  for (size_t i = 0; i < count; i++) {
    double value = values[i];
    span.has_non_finite |= !isfinite(value);
    if (!isfinite(value)) continue;
    if (value < span.low) span.low = value;
    if (value > span.high) span.high = value;
    span.is_whole = span.is_whole && value == rint(value);
  }
  if (span.low > span.high) span.low = span.high = 0;
  return span;
}

double ob_extremes_reach(ob_extremes span) {
  return fmax(fabs(span.low), fabs(span.high));
}

json_t *ob_base64_json(const char *prefix, const void *bytes, size_t size) {
  size_t start = strlen(prefix);
  char *text = ob_alloc(start + (size + 2) / 3 * 4 + 1, 1);
  memcpy(text, prefix, start + 1);
  EVP_EncodeBlock((unsigned char *)text + start, bytes, (int)size);
  json_t *json = json_string(text);
  free(text);
  return json;
}

// Finite values are held to a size whose sums and differences stay finite.
static double *doubles_of(const ob_array *array, ob_arena *arena) {
  static const double LARGEST = 1e300;
  size_t count = ob_array_count(array);
  double *values = OB_NEW(arena, double, count);
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(array, i);
    values[i] = isfinite(value) && fabs(value) > LARGEST ? copysign(LARGEST, value) : value;
  }
  return values;
}

static ob_plate_values values_of(const ob_plate *plate, ob_arena *arena) {
  ob_plate_values values = {ob_array_count(&plate->actual), doubles_of(&plate->actual, arena)};
  if (!plate->expected.data) return values;
  values.expected = doubles_of(&plate->expected, arena);
  double *difference = OB_NEW(arena, double, values.count);
  for (size_t i = 0; i < values.count; i++) {
    difference[i] = ob_difference(values.actual[i], values.expected[i]);
    values.differs |= difference[i] != 0;
  }
  values.difference = difference;
  if (plate->residue && values.differs)
    values.residue =
        doubles_of(&(ob_array){OB_FLOAT32, plate->actual.shape, (void *)plate->residue}, arena);
  return values;
}

size_t ob_plate_memory(const ob_plate *plate) {
  size_t copies = !plate->expected.data ? 1 : plate->residue ? 4 : 3;
  return plate->actual.data ? copies * ob_array_count(&plate->actual) * sizeof(double) : 0;
}

// JSON has no number for NaN and the infinities, and JavaScript reads these words as them.
static json_t *value_json(double value) {
  if (isfinite(value)) return json_real(value);
  return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

static json_t *errors_json(const double *errors, size_t count) {
  json_int_t differing = 0, non_finite = 0;
  for (size_t i = 0; i < count; i++) {
    non_finite += isnan(errors[i]) != 0;
    differing += errors[i] != 0 && !isnan(errors[i]);
  }
  return json_pack("{sI sI sf}", "differing", differing, "non_finite", non_finite, "largest",
                   ob_extremes_reach(ob_extremes_of(errors, count)));
}

static json_t *worst_json(const ob_plate_values *values) {
  size_t worst = 0;
  for (size_t i = 1; i < values->count; i++)
    if (ob_badness(values->difference[i]) > ob_badness(values->difference[worst])) worst = i;
  return json_pack("{sI so so}", "element", (json_int_t)worst, "expected",
                   value_json(values->expected[worst]), "actual",
                   value_json(values->actual[worst]));
}

json_t *ob_plate_json(const ob_plate *plate, ob_channel_place place, size_t bytes) {
  ob_arena scratch = {0};
  ob_plate_values values = values_of(plate, &scratch);
  json_t *shape = json_array();
  for (int axis = 0; axis < plate->actual.shape.rank; axis++)
    json_array_append_new(shape, json_integer(plate->actual.shape.dims[axis]));
  json_t *json = json_pack("{so so}", "sample", ob_json_text(plate->sample), "shape", shape);
  if (values.difference)
    json_object_set_new(json, "difference", errors_json(values.difference, values.count));
  if (values.residue)
    json_object_set_new(json, "residue", errors_json(values.residue, values.count));
  bytes -= bytes > FIGURES_BYTES ? FIGURES_BYTES : bytes;
  if (values.differs) {
    json_object_update_new(json, json_pack("{so so so}", "worst", worst_json(&values), "histogram",
                                           ob_histogram_json(&values), "scatter",
                                           ob_scatter_json(&values, bytes / SCATTER_SHARE)));
    bytes -= bytes / SCATTER_SHARE;
  }
  ob_planes planes = ob_planes_of(&plate->actual.shape, place);
  ob_plate_add_maps(json, &values, &planes, bytes);
  ob_arena_clear(&scratch);
  return json;
}
