// The innermost loops of ops with weights, for each instruction set. scalar.c states their
// arithmetic, and every other set gives the same bits. This folder needs only the C library.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Weights are packed in panels of this many columns, the last one filled up with zeros.
enum { OB_WORD_PANEL = 16, OB_REAL_PANEL = 8 };

// sums[r * stride + c] = the sum over i < depth of rows[r * depth + i] * weight(i, c).
typedef struct ob_product {
  const void *rows, *panels;
  size_t row_count, depth, columns;
  void *sums;
  size_t stride;
} ob_product;

// sums[p * channels + c] = the sum over t of taps[p * tap_count + t][c] * weight(t, c), in order.
typedef struct ob_channel_sums {
  const void *const *taps;
  size_t pixels, tap_count, channels;
  const void *weights; // [tap][channel]
  void *sums;
} ob_channel_sums;

enum { OB_SETTLE_GROUP = 16 };

// Element i takes entry i % period of each array. The period is OB_SETTLE_GROUP or more, and the
// arrays go on for that many entries past it.
typedef struct ob_settling {
  const int32_t *biases;
  const float *multipliers;
  const float *thresholds;
  size_t period;
  float low, high; // whole numbers of steps
  int32_t zero_point;
} ob_settling;

typedef struct ob_simd {
  const char *name;
  bool (*is_available)(void);

  // int16_t operands and int32_t sums, which wrap. A panel is [pair of terms][column][2]. With an
  // odd depth, one more value follows the rows, and meets weights of zero.
  void (*multiply_pairs)(const ob_product *product);

  // Doubles that hold finite float32 values, so products are exact. A panel is [term][column], and
  // the depth is a multiple of 4. Term i goes to partial sum i mod 4, in order, and the result is
  // (s0 + s2) + (s1 + s3).
  void (*multiply_reals)(const ob_product *product);

  // Taps are bytes, and each weight is an int16_t followed by a zero. The int32_t sums wrap.
  void (*accumulate_bytes)(const ob_channel_sums *job, bool are_signed);

  // Taps are finite floats, weights doubles that hold such. Also sums |products|, unless NULL.
  void (*accumulate_floats)(const ob_channel_sums *job, double *out_magnitudes);

  // With x = f32(sum + bias) * multiplier, clamped: the byte is even(x) + zero point, and the
  // element is open if |x - even(x)| >= threshold. Bit i % 16 of out_open[i / 16] says so.
  void (*settle)(const ob_settling *how, const int32_t *sums, size_t count, uint8_t *out_bytes,
                 uint16_t *out_open);

  // As multiply_pairs, for uint8_t rows and int8_t weights, four terms at a time. It is NULL in a
  // vector set that has no instruction for it.
  void (*multiply_quads)(const ob_product *product);
} ob_simd;

// Those compiled for this architecture, the best first and the scalar code last; then NULL.
extern const ob_simd *const ob_simd_sets[];
extern const ob_simd ob_simd_scalar, ob_simd_avx2, ob_simd_avx512, ob_simd_neon;

// The one that the environment's OPBLAME_SIMD names if this processor has it, or else the best.
const ob_simd *ob_simd_chosen(void);

// The scalar code's `settle` from element `first` on, which is a multiple of OB_SETTLE_GROUP.
void ob_settle_from(size_t first, const ob_settling *how, const int32_t *sums, size_t count,
                    uint8_t *out_bytes, uint16_t *out_open);

// Adding this rounds a float of less than 2^22 to a whole number, which its low bits then hold.
#define OB_FLOAT_ROUNDER 0x1.8p23F
