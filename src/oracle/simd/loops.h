// The loops of simd.h on vectors of any width. An instruction set's file includes this last, after
// it has defined the operations used here and the tiles that fit its registers:
//   WORD_ROWS by WORD_VECTORS sums, and twice REAL_ROWS by REAL_VECTORS.
// NARROWER is the set that takes fewer channels than a vector has lanes.
// Tiles are inlined with constant sizes, so that their sums stay in registers.
#pragma once

enum { CHANNEL_VECTORS = 4 };

// Stores a vector, or those of its lanes that are not past the last column.
INLINE void store_within(void *to, words vector, size_t bytes_left) {
  if (bytes_left >= VECTOR_BYTES) {
    *(words *)to = vector;
    return;
  }
  words copy = vector;
  memcpy(to, &copy, bytes_left);
}

// A word holds two or four terms, and `add` adds their products to each lane.
typedef struct word_form {
  size_t term_size;
  words (*add)(words sums, words left, words right);
} word_form;

INLINE void multiply_word_tile(const ob_product *product, word_form form, size_t row, size_t column,
                               size_t rows, size_t vectors) {
  size_t row_size = product->depth * form.term_size, length = (row_size + 3) / 4;
  const char *left = (const char *)product->rows + row * row_size;
  const uint32_t *right[WORD_VECTORS];
  words sums[WORD_ROWS][WORD_VECTORS];
  UNROLLED for (size_t v = 0; v < vectors; v++) {
    size_t at = column + v * WORD_LANES, within = at % OB_WORD_PANEL;
    right[v] = (const uint32_t *)product->panels + (at - within) * length + within;
    UNROLLED for (size_t r = 0; r < rows; r++) sums[r][v] = (words){0};
  }
  for (size_t i = 0; i < length; i++) {
    words weights[WORD_VECTORS];
    UNROLLED for (size_t v = 0; v < vectors; v++) weights[v] =
        *(const words *)(right[v] + i * OB_WORD_PANEL);
    UNROLLED for (size_t r = 0; r < rows; r++) {
      uint32_t word;
      memcpy(&word, left + r * row_size + 4 * i, sizeof word);
      UNROLLED for (size_t v = 0; v < vectors; v++) sums[r][v] =
          form.add(sums[r][v], (words){0} + word, weights[v]);
    }
  }
  uint32_t *out = (uint32_t *)product->sums + row * product->stride + column;
  size_t stride = product->stride, bytes_left = (product->columns - column) * sizeof *out;
  UNROLLED for (size_t r = 0; r < rows; r++) {
    UNROLLED for (size_t v = 0; v + 1 < vectors; v++) {
      *(words *)(out + r * stride + v * WORD_LANES) = sums[r][v];
    }
    size_t last = vectors - 1;
    store_within(out + r * stride + last * WORD_LANES, sums[r][last],
                 bytes_left - last * VECTOR_BYTES);
  }
}

// Returns the first column that is left.
INLINE size_t multiply_word_columns(const ob_product *product, word_form form, size_t column,
                                    size_t vectors) {
  for (; column + (vectors - 1) * WORD_LANES < product->columns; column += vectors * WORD_LANES) {
    size_t row = 0;
    for (; row + WORD_ROWS <= product->row_count; row += WORD_ROWS)
      multiply_word_tile(product, form, row, column, WORD_ROWS, vectors);
    for (; row < product->row_count; row++)
      multiply_word_tile(product, form, row, column, 1, vectors);
  }
  return column;
}

INLINE void multiply_words(const ob_product *given, word_form form) {
  const ob_product product = *given;
  size_t column = multiply_word_columns(&product, form, 0, WORD_VECTORS);
  if (WORD_VECTORS > 2) column = multiply_word_columns(&product, form, column, 2);
  multiply_word_columns(&product, form, column, 1);
}

static TARGET void multiply_pairs(const ob_product *product) {
  multiply_words(product, (word_form){sizeof(int16_t), add_pair_products});
}

// Sets `out_halves` to the partial sums `half` and `half` + 2, added up.
INLINE void multiply_real_half(const ob_product *product, const double *left,
                               const double *const *right, size_t half, size_t rows, size_t vectors,
                               reals out_halves[REAL_ROWS][REAL_VECTORS]) {
  reals sums[2][REAL_ROWS][REAL_VECTORS];
  UNROLLED for (size_t r = 0; r < rows; r++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) sums[0][r][v] = sums[1][r][v] = (reals){0};
  }
  for (size_t first = half; first < product->depth; first += 4) {
    UNROLLED for (size_t part = 0; part < 2; part++) {
      size_t i = first + 2 * part;
      reals weights[REAL_VECTORS];
      UNROLLED for (size_t v = 0; v < vectors; v++) weights[v] =
          *(const reals *)(right[v] + i * OB_REAL_PANEL);
      UNROLLED for (size_t r = 0; r < rows; r++) {
        reals value = left[r * product->depth + i] - (reals){0};
        UNROLLED for (size_t v = 0; v < vectors; v++) sums[part][r][v] =
            add_product(sums[part][r][v], value, weights[v]);
      }
    }
  }
  UNROLLED for (size_t r = 0; r < rows; r++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) out_halves[r][v] = sums[0][r][v] + sums[1][r][v];
  }
}

INLINE void multiply_real_tile(const ob_product *product, size_t row, size_t column, size_t rows,
                               size_t vectors) {
  const double *left = (const double *)product->rows + row * product->depth, *right[REAL_VECTORS];
  UNROLLED for (size_t v = 0; v < vectors; v++) {
    size_t at = column + v * REAL_LANES, within = at % OB_REAL_PANEL;
    right[v] = (const double *)product->panels + (at - within) * product->depth + within;
  }
  reals halves[2][REAL_ROWS][REAL_VECTORS];
  _Pragma("GCC unroll 1") for (size_t half = 0; half < 2; half++)
      multiply_real_half(product, left, right, half, rows, vectors, halves[half]);
  double *out = (double *)product->sums + row * product->stride + column;
  size_t bytes_left = (product->columns - column) * sizeof *out;
  UNROLLED for (size_t r = 0; r < rows; r++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) {
      store_within(out + r * product->stride + v * REAL_LANES,
                   (words)(halves[0][r][v] + halves[1][r][v]),
                   v + 1 < vectors ? VECTOR_BYTES : bytes_left - v * VECTOR_BYTES);
    }
  }
}

INLINE size_t multiply_real_columns(const ob_product *product, size_t column, size_t vectors) {
  for (; column + (vectors - 1) * REAL_LANES < product->columns; column += vectors * REAL_LANES) {
    size_t row = 0;
    for (; row + REAL_ROWS <= product->row_count; row += REAL_ROWS)
      multiply_real_tile(product, row, column, REAL_ROWS, vectors);
    for (; row < product->row_count; row++) multiply_real_tile(product, row, column, 1, vectors);
  }
  return column;
}

static TARGET void multiply_reals(const ob_product *given) {
  const ob_product product = *given;
  multiply_real_columns(&product, multiply_real_columns(&product, 0, REAL_VECTORS), 1);
}

INLINE void accumulate_byte_tile(const ob_channel_sums *job, bool are_signed, size_t pixel,
                                 size_t channel, size_t vectors) {
  words sums[CHANNEL_VECTORS] = {{0}};
  for (size_t t = 0; t < job->tap_count; t++) {
    const uint8_t *bytes = (const uint8_t *)job->taps[pixel * job->tap_count + t] + channel;
    const words *weights =
        (const words *)((const uint32_t *)job->weights + t * job->channels + channel);
    UNROLLED for (size_t v = 0; v < vectors; v++) sums[v] =
        add_pair_products(sums[v], widen_bytes(bytes + v * WORD_LANES, are_signed), weights[v]);
  }
  words *out = (words *)((uint32_t *)job->sums + pixel * job->channels + channel);
  UNROLLED for (size_t v = 0; v < vectors; v++) out[v] = sums[v];
}

// A last vector that would pass the end overlaps the one before it.
INLINE void accumulate_byte_pixels(const ob_channel_sums *job, bool are_signed) {
  for (size_t pixel = 0; pixel < job->pixels; pixel++) {
    size_t c = 0;
    for (; c + CHANNEL_VECTORS * WORD_LANES <= job->channels; c += CHANNEL_VECTORS * WORD_LANES)
      accumulate_byte_tile(job, are_signed, pixel, c, CHANNEL_VECTORS);
    for (; c + 2 * WORD_LANES <= job->channels; c += 2 * WORD_LANES)
      accumulate_byte_tile(job, are_signed, pixel, c, 2);
    for (size_t last = job->channels - WORD_LANES; c < job->channels; c += WORD_LANES)
      accumulate_byte_tile(job, are_signed, pixel, c < last ? c : last, 1);
  }
}

static TARGET void accumulate_bytes(const ob_channel_sums *given, bool are_signed) {
  const ob_channel_sums job = *given;
  if (job.channels < WORD_LANES)
    NARROWER.accumulate_bytes(given, are_signed);
  else if (are_signed)
    accumulate_byte_pixels(&job, true);
  else
    accumulate_byte_pixels(&job, false);
}

INLINE void accumulate_float_tile(const ob_channel_sums *job, double *out_magnitudes, size_t pixel,
                                  size_t channel, size_t vectors) {
  reals sums[CHANNEL_VECTORS] = {{0}}, magnitudes[CHANNEL_VECTORS] = {{0}};
  for (size_t t = 0; t < job->tap_count; t++) {
    const float *values = (const float *)job->taps[pixel * job->tap_count + t] + channel;
    const reals *weights =
        (const reals *)((const double *)job->weights + t * job->channels + channel);
    UNROLLED for (size_t v = 0; v < vectors; v++) {
      reals term = widen_floats(values + v * REAL_LANES) * weights[v];
      sums[v] += term;
      magnitudes[v] += (reals)((long_words)term & INT64_MAX);
    }
  }
  size_t at = pixel * job->channels + channel;
  UNROLLED for (size_t v = 0; v < vectors; v++) {
    ((reals *)((double *)job->sums + at))[v] = sums[v];
    if (out_magnitudes) ((reals *)(out_magnitudes + at))[v] = magnitudes[v];
  }
}

static TARGET void accumulate_floats(const ob_channel_sums *given, double *out_magnitudes) {
  const ob_channel_sums job = *given;
  if (job.channels < REAL_LANES) {
    NARROWER.accumulate_floats(given, out_magnitudes);
    return;
  }
  for (size_t pixel = 0; pixel < job.pixels; pixel++) {
    size_t c = 0;
    for (; c + CHANNEL_VECTORS * REAL_LANES <= job.channels; c += CHANNEL_VECTORS * REAL_LANES)
      accumulate_float_tile(&job, out_magnitudes, pixel, c, CHANNEL_VECTORS);
    for (size_t last = job.channels - REAL_LANES; c < job.channels; c += REAL_LANES)
      accumulate_float_tile(&job, out_magnitudes, pixel, c < last ? c : last, 1);
  }
}

static TARGET void settle(const ob_settling *given, const int32_t *sums, size_t count,
                          uint8_t *out_bytes, uint16_t *out_open) {
  const ob_settling how = *given;
  size_t first = 0;
  for (size_t entry = 0; first + OB_SETTLE_GROUP <= count; first += OB_SETTLE_GROUP) {
    unsigned open = 0;
    UNROLLED for (size_t lane = 0; lane < OB_SETTLE_GROUP; lane += WORD_LANES) {
      words sum =
          *(const words *)(sums + first + lane) + *(const words *)(how.biases + entry + lane);
      floats steps = __builtin_convertvector((signed_words)sum, floats) *
                     *(const floats *)(how.multipliers + entry + lane);
      steps = clamp(steps, how.low, how.high);
      floats shifted = steps + OB_FLOAT_ROUNDER;
      store_low_bytes(out_bytes + first + lane, (words)shifted + (uint32_t)how.zero_point);
      floats distance = (floats)((words)(steps - (shifted - OB_FLOAT_ROUNDER)) & INT32_MAX);
      open |= lanes_at_least(distance, *(const floats *)(how.thresholds + entry + lane)) << lane;
    }
    out_open[first / OB_SETTLE_GROUP] = (uint16_t)open;
    entry += OB_SETTLE_GROUP;
    if (entry >= how.period) entry -= how.period;
  }
  if (first < count) ob_settle_from(first, given, sums, count, out_bytes, out_open);
}

#define VECTOR_LOOPS multiply_pairs, multiply_reals, accumulate_bytes, accumulate_floats, settle
