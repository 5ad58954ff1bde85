#include <math.h>

#include "oracle/simd/simd.h"

static bool is_available(void) {
  return true;
}

static void multiply_pairs(const ob_product *product) {
  size_t depth = product->depth, pairs = (depth + 1) / 2;
  for (size_t first = 0; first < product->columns; first += OB_WORD_PANEL)
    for (size_t r = 0; r < product->row_count; r++) {
      const int16_t *row = (const int16_t *)product->rows + r * depth;
      const int16_t *weights = (const int16_t *)product->panels + first * pairs * 2;
      uint32_t sums[OB_WORD_PANEL] = {0};
      for (size_t i = 0; i < depth; i += 2, weights += 2 * OB_WORD_PANEL)
        for (size_t c = 0; c < OB_WORD_PANEL; c++)
          sums[c] += (uint32_t)(row[i] * weights[2 * c] + row[i + 1] * weights[2 * c + 1]);
      for (size_t c = 0; c < OB_WORD_PANEL && first + c < product->columns; c++)
        ((uint32_t *)product->sums)[r * product->stride + first + c] = sums[c];
    }
}

static void multiply_quads(const ob_product *product) {
  size_t depth = product->depth, quads = (depth + 3) / 4;
  for (size_t r = 0; r < product->row_count; r++)
    for (size_t c = 0; c < product->columns; c++) {
      const uint8_t *row = (const uint8_t *)product->rows + r * depth;
      size_t within = c % OB_WORD_PANEL;
      const int8_t *weights = (const int8_t *)product->panels + ((c - within) * quads + within) * 4;
      uint32_t sum = 0;
      for (size_t i = 0; i < depth; i += 4, weights += (size_t)4 * OB_WORD_PANEL)
        for (size_t k = 0; k < 4; k++) sum += (uint32_t)(row[i + k] * weights[k]);
      ((uint32_t *)product->sums)[r * product->stride + c] = sum;
    }
}

static void multiply_reals(const ob_product *product) {
  size_t depth = product->depth;
  for (size_t first = 0; first < product->columns; first += OB_REAL_PANEL)
    for (size_t r = 0; r < product->row_count; r++) {
      const double *row = (const double *)product->rows + r * depth;
      const double *weights = (const double *)product->panels + first * depth;
      double parts[4][OB_REAL_PANEL] = {{0}};
      for (size_t i = 0; i < depth; i++)
        for (size_t c = 0; c < OB_REAL_PANEL; c++)
          parts[i % 4][c] += row[i] * weights[i * OB_REAL_PANEL + c];
      for (size_t c = 0; c < OB_REAL_PANEL && first + c < product->columns; c++)
        ((double *)product->sums)[r * product->stride + first + c] =
            (parts[0][c] + parts[2][c]) + (parts[1][c] + parts[3][c]);
    }
}

static void accumulate_bytes(const ob_channel_sums *job, bool are_signed) {
  const int16_t *weights = job->weights;
  for (size_t p = 0; p < job->pixels; p++)
    for (size_t c = 0; c < job->channels; c++) {
      uint32_t sum = 0;
      for (size_t t = 0; t < job->tap_count; t++) {
        uint8_t byte = ((const uint8_t *)job->taps[p * job->tap_count + t])[c];
        sum +=
            (uint32_t)((are_signed ? (int8_t)byte : byte) * weights[2 * (t * job->channels + c)]);
      }
      ((uint32_t *)job->sums)[p * job->channels + c] = sum;
    }
}

static void accumulate_floats(const ob_channel_sums *job, double *out_magnitudes) {
  const double *weights = job->weights;
  for (size_t p = 0; p < job->pixels; p++)
    for (size_t c = 0; c < job->channels; c++) {
      double sum = 0, magnitude = 0;
      for (size_t t = 0; t < job->tap_count; t++) {
        double term =
            ((const float *)job->taps[p * job->tap_count + t])[c] * weights[t * job->channels + c];
        sum += term;
        magnitude += fabs(term);
      }
      ((double *)job->sums)[p * job->channels + c] = sum;
      if (out_magnitudes) out_magnitudes[p * job->channels + c] = magnitude;
    }
}

void ob_settle_from(size_t first, const ob_settling *how, const int32_t *sums, size_t count,
                    uint8_t *out_bytes, uint16_t *out_open) {
  for (size_t i = first, entry = first % how->period; i < count; i++) {
    int32_t sum = (int32_t)((uint32_t)sums[i] + (uint32_t)how->biases[entry]);
    float steps = (float)sum * how->multipliers[entry];
    steps = steps < how->low ? how->low : steps > how->high ? how->high : steps;
    float whole = steps + OB_FLOAT_ROUNDER - OB_FLOAT_ROUNDER;
    out_bytes[i] = (uint8_t)((int32_t)whole + how->zero_point);
    if (i % OB_SETTLE_GROUP == 0) out_open[i / OB_SETTLE_GROUP] = 0;
    bool is_open = fabsf(steps - whole) >= how->thresholds[entry];
    out_open[i / OB_SETTLE_GROUP] |= (uint16_t)(is_open << i % OB_SETTLE_GROUP);
    if (++entry == how->period) entry = 0;
  }
}

static void settle(const ob_settling *how, const int32_t *sums, size_t count, uint8_t *out_bytes,
                   uint16_t *out_open) {
  ob_settle_from(0, how, sums, count, out_bytes, out_open);
}

const ob_simd ob_simd_scalar = {"scalar",       is_available,     multiply_pairs,
                                multiply_reals, accumulate_bytes, accumulate_floats,
                                settle,         multiply_quads};
