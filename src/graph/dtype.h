// Element types.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/tiny_float.h"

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
  OB_FLOAT8_E4M3FN, // the tiny floats take a byte each, however few bits they have
  OB_FLOAT8_E4M3FNUZ,
  OB_FLOAT8_E5M2,
  OB_FLOAT8_E5M2FNUZ,
  OB_FLOAT8_E8M0,
  OB_FLOAT6_E2M3,
  OB_FLOAT6_E3M2,
  OB_FLOAT4_E2M1,
  OB_RESOURCE,  // a handle to a variable; the oracle holds it in 32 bits
  OB_COMPLEX64, // two floats, the real part first; computed, but never fed or captured
  OB_WINNERS,   // where in its window a pool found the maximum. Each runtime has its own encoding,
  // so it is never captured; the oracle's has a bit for each cell, set for all that tie
  OB_DTYPE_COUNT,
} ob_dtype;

typedef struct ob_dtype_info {
  const char *name; // NumPy's, or that of its extension ml_dtypes
  size_t size;
  int64_t min, max;              // integers and bool; uint64 stops at INT64_MAX
  const ob_float_format *format; // floats
  const ob_tiny_float *tiny;     // floats of a byte or less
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
  return dtype >= OB_BOOL && dtype <= OB_FLOAT4_E2M1;
}

// The oracle computes these, but .npy files and most runtimes' interfaces have no name for them.
static inline bool ob_dtype_is_tiny_float(ob_dtype dtype) {
  return ob_dtypes[dtype].tiny != NULL;
}

// The range of an integer type that is cut to `bits`; 0 leaves it whole.
int64_t ob_dtype_min(ob_dtype dtype, int bits);
int64_t ob_dtype_max(ob_dtype dtype, int bits);

ob_dtype ob_dtype_from_name(const char *name); // OB_OPAQUE if unknown
