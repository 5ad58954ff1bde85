#include "analysis/values.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/vector.h"

bool ob_same_bytes(const ob_array *a, const ob_array *b) {
  return a->dtype == b->dtype && ob_array_size(a) == ob_array_size(b) &&
         memcmp(a->data, b->data, ob_array_size(a)) == 0;
}

OB_VECTORISED static bool floats_are_finite(const float *values, size_t count) {
  int are_finite = 1;
  for (size_t i = 0; i < count; i++) are_finite &= fabsf(values[i]) < INFINITY;
  return are_finite;
}

bool ob_has_non_finite(const ob_array *array) {
  if (!array->data || !ob_dtype_is_float(array->dtype)) return false;
  size_t count = ob_array_count(array);
  if (array->dtype == OB_FLOAT32) return !floats_are_finite(array->data, count);
  for (size_t i = 0; i < count; i++)
    if (!isfinite(ob_array_real(array, i))) return true;
  return false;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
  return ob_random_bits(&(ob_random){hash ^ word});
}

enum { LANES = 32 };

// Each step is one to one, so a change of a single word always shows.
OB_VECTORISED static uint64_t hash_rows(uint64_t hash, const char *data, size_t rows) {
  uint64_t lanes[LANES] = {0};
  for (size_t row = 0; row < rows; row++)
    for (size_t lane = 0; lane < LANES; lane++) {
      uint64_t word;
      memcpy(&word, data + (row * LANES + lane) * sizeof word, sizeof word);
      word = (lanes[lane] ^ word) * UINT64_C(0x9e3779b97f4a7c15);
      lanes[lane] = word ^ word >> 29;
    }
  for (size_t lane = 0; lane < LANES; lane++) hash = mix(hash, lanes[lane]);
  return hash;
}

uint64_t ob_hash_array(uint64_t hash, const ob_array *array) {
  size_t size = ob_array_size(array), rows = size / (LANES * sizeof hash);
  if (rows) hash = hash_rows(hash, array->data, rows);
  for (size_t at = rows * LANES * sizeof hash; at < size; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, (const char *)array->data + at,
           size - at < sizeof word ? size - at : sizeof word);
    hash = mix(hash, word);
  }
  return mix(hash, size);
}

static ob_shape without_unit_axes(const ob_shape *shape) {
  ob_shape squeezed = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] != 1) squeezed.dims[squeezed.rank++] = shape->dims[axis];
  return squeezed;
}

void ob_adopt_shape(ob_array *actual, const ob_shape *expected) {
  ob_shape have = without_unit_axes(&actual->shape), want = without_unit_axes(expected);
  bool is_flat = actual->shape.rank == 1 && ob_array_count(actual) == ob_shape_count(expected);
  bool is_empty = !ob_array_count(actual) && !ob_shape_count(expected);
  if (is_flat || is_empty || ob_shape_equal(&have, &want)) actual->shape = *expected;
}
