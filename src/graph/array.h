// Shapes, and dense row-major arrays of values.
#pragma once

#include "base/memory.h"
#include "graph/dtype.h"

enum { OB_MAX_RANK = 8 };
#define OB_MAX_ELEMENTS (INT64_C(1) << 31)

typedef struct ob_shape {
  int rank;
  int64_t dims[OB_MAX_RANK];
} ob_shape;

// Fails on a negative dimension, or past OB_MAX_ELEMENTS. The functions below need a checked shape.
OB_MUST_USE ob_error *ob_shape_check(const ob_shape *shape);
size_t ob_shape_span(const ob_shape *shape, int first, int end); // product of dims[first..end)
size_t ob_shape_count(const ob_shape *shape);
bool ob_shape_equal(const ob_shape *a, const ob_shape *b);
const char *ob_shape_text(ob_arena *arena, const ob_shape *shape); // "1x?x3", or "scalar"

// A view: it does not own `data`, which is aligned for its type. NULL data means "not known".
typedef struct ob_array {
  ob_dtype dtype;
  ob_shape shape;
  void *data;
} ob_array;

ob_array ob_array_create(ob_arena *arena, ob_dtype dtype, const ob_shape *shape);     // zeroed
ob_array ob_array_create_raw(ob_arena *arena, ob_dtype dtype, const ob_shape *shape); // not zeroed
ob_array ob_array_copy(ob_arena *arena, const ob_array *array);
size_t ob_array_count(const ob_array *array);
size_t ob_array_size(const ob_array *array);               // in bytes
bool ob_array_equal(const ob_array *a, const ob_array *b); // type, shape and bits

// Stored values, with no quantisation applied.
double ob_array_real(const ob_array *array, size_t index);
int64_t ob_array_integer(const ob_array *array, size_t index); // floats truncate and saturate
// Floats round to nearest, and tiny ones saturate; integers round ties away and saturate, and NaN
// becomes 0.
void ob_array_set_real(ob_array *array, size_t index, double value);
void ob_array_set_integer(ob_array *array, size_t index, int64_t value); // wraps
