// NEON, which every 64-bit Arm processor has.
#if defined(__aarch64__)

#include <arm_neon.h>

#define TARGET
#define VECTOR_BYTES 16
#define NARROWER ob_simd_scalar
#include "oracle/simd/vectors.h"

enum { WORD_ROWS = 4, WORD_VECTORS = 4, REAL_ROWS = 3, REAL_VECTORS = 4 };

static bool is_available(void) {
  return true;
}

static inline TARGET words add_pair_products(words sums, words left, words right) {
  int16x8_t a = (int16x8_t)left, b = (int16x8_t)right;
  return sums +
         (words)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

INLINE reals add_product(reals sums, reals left, reals right) {
  return (reals)vfmaq_f64((float64x2_t)sums, (float64x2_t)left, (float64x2_t)right);
}

INLINE words widen_bytes(const uint8_t *from, bool are_signed) {
  uint32_t four;
  memcpy(&four, from, sizeof four);
  if (are_signed) return (words)vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(four))));
  return (words)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}

INLINE reals widen_floats(const float *from) {
  return (reals)vcvt_f64_f32(vld1_f32(from));
}

INLINE floats clamp(floats values, float low, float high) {
  return (floats)vminq_f32(vmaxq_f32((float32x4_t)values, vdupq_n_f32(low)), vdupq_n_f32(high));
}

INLINE void store_low_bytes(uint8_t *to, words values) {
  uint16x4_t halves = vmovn_u32((uint32x4_t)values);
  uint32_t four = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0);
  memcpy(to, &four, sizeof four);
}

INLINE unsigned lanes_at_least(floats values, floats limits) {
  return vaddvq_u32(vcgeq_f32((float32x4_t)values, (float32x4_t)limits) & (uint32x4_t){1, 2, 4, 8});
}

#include "oracle/simd/loops.h"

const ob_simd ob_simd_neon = {"neon", is_available, VECTOR_LOOPS};

#endif
