// AVX2 with FMA.
#if defined(__x86_64__)

#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define NARROWER ob_simd_scalar
#include "oracle/simd/vectors.h"

enum { WORD_ROWS = 4, WORD_VECTORS = 2, REAL_ROWS = 3, REAL_VECTORS = 2 };

static bool is_available(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static inline TARGET words add_pair_products(words sums, words left, words right) {
  return sums + (words)_mm256_madd_epi16((__m256i)left, (__m256i)right);
}

INLINE reals add_product(reals sums, reals left, reals right) {
  return _mm256_fmadd_pd(left, right, sums);
}

INLINE words widen_bytes(const uint8_t *from, bool are_signed) {
  __m128i bytes = _mm_loadu_si64(from);
  return (words)(are_signed ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
}

INLINE reals widen_floats(const float *from) {
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
}

INLINE floats clamp(floats values, float low, float high) {
  return _mm256_min_ps(_mm256_max_ps(values, _mm256_set1_ps(low)), _mm256_set1_ps(high));
}

INLINE void store_low_bytes(uint8_t *to, words values) {
  __m256i halves = _mm256_shuffle_epi8((__m256i)values, _mm256_set1_epi32(0x0c080400));
  _mm_storeu_si64(
      to, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

INLINE unsigned lanes_at_least(floats values, floats limits) {
  return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(values, limits, _CMP_GE_OQ));
}

#include "oracle/simd/loops.h"

const ob_simd ob_simd_avx2 = {"avx2", is_available, VECTOR_LOOPS};

#endif
