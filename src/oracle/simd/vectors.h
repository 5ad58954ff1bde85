// Vector types for one instruction set. Its file first defines VECTOR_BYTES, and TARGET as the
// attribute that enables it.
#pragma once

#include <string.h>

#include "oracle/simd/simd.h"

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias))
#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 8")

typedef VECTOR_OF(uint32_t) words;
typedef VECTOR_OF(int32_t) signed_words;
typedef VECTOR_OF(uint64_t) long_words;
typedef VECTOR_OF(float) floats;
typedef VECTOR_OF(double) reals;

enum { WORD_LANES = VECTOR_BYTES / 4, REAL_LANES = VECTOR_BYTES / 8 };
