// AVX-512 with VNNI.
#if defined(__x86_64__)

#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#define VECTOR_BYTES 64
#define NARROWER ob_simd_avx2
#include "oracle/simd/vectors.h"

enum { WORD_ROWS = 6, WORD_VECTORS = 4, REAL_ROWS = 6, REAL_VECTORS = 2 };

static bool is_available(void) {
  return NARROWER.is_available() && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

static inline TARGET words add_pair_products(words sums, words left, words right) {
  return (words)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)left, (__m512i)right);
}

INLINE reals add_product(reals sums, reals left, reals right) {
  return _mm512_fmadd_pd(left, right, sums);
}

INLINE words widen_bytes(const uint8_t *from, bool are_signed) {
  __m128i bytes = _mm_loadu_si128((const __m128i *)from);
  return (words)(are_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
}

INLINE reals widen_floats(const float *from) {
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}

INLINE floats clamp(floats values, float low, float high) {
  return _mm512_min_ps(_mm512_max_ps(values, _mm512_set1_ps(low)), _mm512_set1_ps(high));
}

INLINE void store_low_bytes(uint8_t *to, words values) {
  _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)values));
}

INLINE unsigned lanes_at_least(floats values, floats limits) {
  return _mm512_cmp_ps_mask(values, limits, _CMP_GE_OQ);
}

#include "oracle/simd/loops.h"

static inline TARGET words add_quad_products(words sums, words left, words right) {
  return (words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)left, (__m512i)right);
}

static TARGET void multiply_quads(const ob_product *product) {
  multiply_words(product, (word_form){sizeof(int8_t), add_quad_products});
}

const ob_simd ob_simd_avx512 = {"avx512", is_available, VECTOR_LOOPS, multiply_quads};

#endif
