// Element types.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/float_format.h"

typedef enum ob_dtype {
  OB_OPAQUE, // strings, variants and the like: kept in the file, never computed
  OB_BOOL,
  OB_INT8,
  OB_UINT8,
  OB_INT16,
  OB_UINT16,
  OB_INT32,
  OB_UINT32,
  OB_INT64,
  OB_UINT64,
  OB_FLOAT16,
  OB_BFLOAT16,
  OB_FLOAT32,
  OB_FLOAT64,
  OB_RESOURCE,  // a handle to a variable; the oracle holds it in 32 bits
  OB_COMPLEX64, // two floats, the real part first; computed, but never fed or captured
  OB_WINNERS,   // where in its window a pool found the maximum. Each runtime has its own encoding,
  // so it is never captured; the oracle's has a bit for each cell, set for all that tie
  OB_DTYPE_COUNT,
} ob_dtype;

typedef struct ob_dtype_info {
  const char *name; // NumPy's
  size_t size;
  int64_t min, max;              // integers and bool; uint64 stops at INT64_MAX
  const ob_float_format *format; // floats
} ob_dtype_info;

extern const ob_dtype_info ob_dtypes[OB_DTYPE_COUNT];

static inline bool ob_dtype_is_float(ob_dtype dtype) {
  return ob_dtypes[dtype].format != NULL;
}

static inline bool ob_dtype_is_integer(ob_dtype dtype) {
  return dtype >= OB_INT8 && dtype <= OB_UINT64;
}

// Whether it holds values that can be fed, captured and compared.
static inline bool ob_dtype_is_numeric(ob_dtype dtype) {
  return dtype >= OB_BOOL && dtype <= OB_FLOAT64;
}

ob_dtype ob_dtype_from_name(const char *name); // OB_OPAQUE if unknown
