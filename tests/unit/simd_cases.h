// Compares an instruction set with the scalar code on seeded cases. It needs only the C library, so
// that it can be built for another processor. Operands have blocks of their exact size, which lets
// the sanitizers see any overrun.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "oracle/simd/simd.h"

typedef struct simd_case {
  ob_random random;
  bool is_extreme;
  const ob_simd *sets[2];
  void *blocks[16];
  size_t block_count;
} simd_case;

static size_t draw(simd_case *at, size_t low, size_t high) {
  return low + ob_random_bits(&at->random) % (high - low + 1);
}

static int32_t draw_signed(simd_case *at, int32_t most) {
  if (at->is_extreme) return draw(at, 0, 7) ? most : -most;
  return (int32_t)((int64_t)draw(at, 0, 2 * (size_t)most) - most);
}

static float draw_float(simd_case *at) {
  int exponent = at->is_extreme ? (int)draw(at, 0, 277) - 150 : (int)draw(at, 0, 8) - 4;
  return draw(at, 0, 9) ? ldexpf((float)(2 * ob_random_unit(&at->random) - 1), exponent) : -0.0F;
}

static void *block(simd_case *at, size_t count, size_t size) {
  void *made = at->blocks[at->block_count++] = calloc(count, size);
  if (!made) abort();
  return made;
}

static size_t whole_panels(size_t columns, size_t panel) {
  return (columns + panel - 1) / panel * panel;
}

typedef void product_loop(const ob_product *product);

static bool same_products(simd_case *at, ob_product product, size_t size, product_loop *scalar,
                          product_loop *other) {
  product.stride = product.columns + draw(at, 0, 2);
  size_t count = (product.row_count - 1) * product.stride + product.columns;
  void *sums[2];
  for (size_t side = 0; side < 2; side++) {
    product.sums = sums[side] = block(at, count, size);
    (side ? other : scalar)(&product);
  }
  return memcmp(sums[0], sums[1], count * size) == 0;
}

static bool multiply_pairs(simd_case *at) {
  bool wraps = at->is_extreme && draw(at, 0, 15) == 0;
  size_t rows = wraps ? 1 : draw(at, 1, 14), columns = draw(at, 1, wraps ? 3 : 135);
  size_t depth = wraps ? 70001 : draw(at, 1, 40), even_depth = depth + depth % 2;
  size_t weight_count = whole_panels(columns, OB_WORD_PANEL) * even_depth;
  int16_t *left = block(at, rows * depth + depth % 2, sizeof *left);
  int16_t *right = block(at, weight_count, sizeof *right);
  for (size_t i = 0; i < rows * depth; i++) left[i] = (int16_t)draw_signed(at, 255);
  for (size_t i = 0; i < weight_count; i++) {
    size_t term = i / ((size_t)2 * OB_WORD_PANEL) * 2 % even_depth + i % 2;
    if (term < depth) right[i] = (int16_t)draw_signed(at, 255);
  }
  return same_products(at, (ob_product){left, right, rows, depth, columns}, sizeof(int32_t),
                       at->sets[0]->multiply_pairs, at->sets[1]->multiply_pairs);
}

static bool multiply_quads(simd_case *at) {
  if (!at->sets[1]->multiply_quads) return true;
  size_t rows = draw(at, 1, 14), columns = draw(at, 1, 135), depth = draw(at, 1, 40);
  size_t whole_depth = (depth + 3) / 4 * 4,
         count = whole_panels(columns, OB_WORD_PANEL) * whole_depth;
  uint8_t *left = block(at, (rows - 1) * depth + whole_depth, 1);
  int8_t *right = block(at, count, 1);
  for (size_t i = 0; i < rows * depth; i++)
    left[i] = at->is_extreme ? 255 : (uint8_t)draw(at, 0, 255);
  for (size_t i = 0; i < count; i++) // 128 becomes -128
    if (i / ((size_t)4 * OB_WORD_PANEL) * 4 % whole_depth + i % 4 < depth)
      right[i] = (int8_t)draw_signed(at, 128);
  return same_products(at, (ob_product){left, right, rows, depth, columns}, sizeof(int32_t),
                       at->sets[0]->multiply_quads, at->sets[1]->multiply_quads);
}

static bool multiply_reals(simd_case *at) {
  size_t rows = draw(at, 1, 14), depth = 4 * draw(at, 1, 9), columns = draw(at, 1, 37);
  size_t weight_count = whole_panels(columns, OB_REAL_PANEL) * depth;
  double *left = block(at, rows * depth, sizeof *left);
  double *right = block(at, weight_count, sizeof *right);
  for (size_t i = 0; i < rows * depth; i++) left[i] = draw_float(at);
  for (size_t i = 0; i < weight_count; i++) right[i] = draw_float(at);
  return same_products(at, (ob_product){left, right, rows, depth, columns}, sizeof(double),
                       at->sets[0]->multiply_reals, at->sets[1]->multiply_reals);
}

enum { IMAGE_PIXELS = 5 };

static ob_channel_sums draw_taps(simd_case *at, size_t channels, const void *image, size_t size) {
  ob_channel_sums job = {NULL, draw(at, 1, 4), draw(at, 1, 10), channels};
  const void **taps = block(at, job.pixels * job.tap_count, sizeof *taps);
  for (size_t i = 0; i < job.pixels * job.tap_count; i++)
    taps[i] = (const char *)image + draw(at, 0, IMAGE_PIXELS - 1) * channels * size;
  job.taps = taps;
  return job;
}

static bool accumulate_bytes(simd_case *at) {
  size_t channels = draw(at, 1, 135);
  uint8_t *image = block(at, IMAGE_PIXELS * channels, 1);
  for (size_t i = 0; i < IMAGE_PIXELS * channels; i++)
    image[i] = (uint8_t)(at->is_extreme ? 128 * draw(at, 0, 1) - draw(at, 0, 1) : draw(at, 0, 255));
  ob_channel_sums job = draw_taps(at, channels, image, 1);
  int16_t *weights = block(at, 2 * job.tap_count * channels, sizeof *weights);
  for (size_t i = 0; i < job.tap_count * channels; i++)
    weights[2 * i] = (int16_t)draw_signed(at, 255);
  job.weights = weights;
  bool are_signed = draw(at, 0, 1);
  void *sums[2];
  for (size_t side = 0; side < 2; side++) {
    job.sums = sums[side] = block(at, job.pixels * channels, sizeof(int32_t));
    at->sets[side]->accumulate_bytes(&job, are_signed);
  }
  return memcmp(sums[0], sums[1], job.pixels * channels * sizeof(int32_t)) == 0;
}

static bool accumulate_floats(simd_case *at) {
  size_t channels = draw(at, 1, 75);
  float *image = block(at, IMAGE_PIXELS * channels, sizeof *image);
  for (size_t i = 0; i < IMAGE_PIXELS * channels; i++) image[i] = draw_float(at);
  ob_channel_sums job = draw_taps(at, channels, image, sizeof *image);
  double *weights = block(at, job.tap_count * channels, sizeof *weights), *sums[2];
  for (size_t i = 0; i < job.tap_count * channels; i++) weights[i] = draw_float(at);
  job.weights = weights;
  size_t count = job.pixels * channels;
  bool wants_magnitudes = draw(at, 0, 3);
  for (size_t side = 0; side < 2; side++) {
    job.sums = sums[side] = block(at, 2 * count, sizeof(double));
    at->sets[side]->accumulate_floats(&job, wants_magnitudes ? sums[side] + count : NULL);
  }
  return memcmp((const void *)sums[0], (const void *)sums[1], 2 * count * sizeof(double)) == 0;
}

static bool settle(simd_case *at) {
  size_t period = draw(at, OB_SETTLE_GROUP, 50), entries = period + OB_SETTLE_GROUP;
  size_t count = draw(at, 1, 300), groups = (count + OB_SETTLE_GROUP - 1) / OB_SETTLE_GROUP;
  int32_t *biases = block(at, entries, sizeof *biases), *sums = block(at, count, sizeof *sums);
  float *multipliers = block(at, entries, sizeof(float)),
        *thresholds = block(at, entries, sizeof(float));
  int32_t most = at->is_extreme ? INT32_MAX : 2000;
  for (size_t i = 0; i < entries; i++) {
    // Powers of two give exact ties.
    float multiplier =
        draw(at, 0, 1) ? ldexpf(1, -(int)draw(at, 0, 5)) : fabsf(draw_float(at)) / 64;
    biases[i] = i < period ? draw_signed(at, most) : biases[i - period];
    multipliers[i] = i < period ? multiplier : multipliers[i - period];
    thresholds[i] = i < period ? 0.5F - (float)draw(at, 0, 5) / 8 : thresholds[i - period];
  }
  for (size_t i = 0; i < count; i++) sums[i] = draw_signed(at, most);
  int32_t lowest = draw(at, 0, 1) ? -128 : 0, below_zero = (int32_t)draw(at, 0, 255);
  ob_settling how = {biases,
                     multipliers,
                     thresholds,
                     period,
                     (float)-below_zero,
                     (float)(255 - below_zero),
                     lowest + below_zero};
  uint8_t *bytes[2];
  uint16_t *open[2];
  for (size_t side = 0; side < 2; side++) {
    bytes[side] = block(at, count, 1);
    open[side] = block(at, groups, sizeof(uint16_t));
    at->sets[side]->settle(&how, sums, count, bytes[side], open[side]);
  }
  return memcmp(bytes[0], bytes[1], count) == 0 &&
         memcmp(open[0], open[1], groups * sizeof(uint16_t)) == 0;
}

// Prints each case that differs, and returns how many do.
static size_t count_differing_cases(const ob_simd *set) {
  static const struct {
    const char *name;
    bool (*agrees)(simd_case *at);
  } loops[] = {{"multiply_pairs", multiply_pairs},       {"multiply_quads", multiply_quads},
               {"multiply_reals", multiply_reals},       {"accumulate_bytes", accumulate_bytes},
               {"accumulate_floats", accumulate_floats}, {"settle", settle}};
  size_t differing = 0;
  for (size_t loop = 0; loop < sizeof loops / sizeof *loops; loop++)
    for (unsigned seed = 0; seed < 300; seed++) {
      simd_case at = {{seed}, seed % 4 == 0, {&ob_simd_scalar, set}};
      if (!loops[loop].agrees(&at)) {
        printf("%s: %s differs with seed %u\n", set->name, loops[loop].name, seed);
        differing++;
      }
      for (size_t i = 0; i < at.block_count; i++) free(at.blocks[i]);
    }
  return differing;
}
