// The hypotheses of `reduced-precision`: float32 work that a backend does in a shorter format.
#pragma once

#include "graph/array.h"

// Each part is NULL where float32 is kept.
typedef struct ob_precision {
  const char *name;
  const char *phrase;
  const ob_float_format *operands;
  const ob_float_format *arithmetic;
  const ob_float_format *result;
  bool needs_short_tensors; // it is only for ops whose tensors the file keeps in that format
} ob_precision;

// Tightest first.
extern const ob_precision ob_precisions[];
extern const size_t ob_precision_count;

// A bound is widened only for a backend that declares the format, or whose values all lie in it.
bool ob_precision_is_shown(const ob_precision *precision, const ob_float_format *declared,
                           const ob_array *expected, const ob_array *actual);

// Rounds a float32 array into a copy. False if a value overflows, which is never mere rounding.
bool ob_precision_round(const ob_float_format *format, ob_arena *arena, ob_array *array);
