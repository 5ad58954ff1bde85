#include <stdlib.h>
#include <string.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/linear/bias.h"
#include "oracle/linear/byte_weights.h"
#include "oracle/linear/quick.h"
#include "oracle/linear/taps.h"

enum { MASKS_AT_ONCE = sizeof(uint64_t) / sizeof(uint16_t) };

typedef struct byte_sums {
  ob_summation summation;
  ob_geometry geometry;
  ob_taps taps;
  const ob_byte_weights *weights;
  const int32_t *biases; // per channel
  bool are_signed, channels_first;
  int zero_point; // of the input
} byte_sums;

typedef struct sweep {
  const byte_sums *op;
  ob_settling how;
  size_t tile_rows;
  uint8_t *bytes;
  ob_buffer *open; // per tile
} sweep;

typedef struct tile {
  size_t first_row, rows;
  const void **pixels;
  uint8_t *gathered, *bytes;
  void *values; // as the loop takes them
  int32_t *sums;
  uint16_t *masks;
} tile;

static OB_VECTORISED void centre(const uint8_t *restrict bytes, size_t count, bool are_signed,
                                 int zero_point, int16_t *restrict out_values) {
  uint8_t sign = are_signed ? 128 : 0;
  int16_t offset = (int16_t)(sign + zero_point);
  for (size_t i = 0; i < count; i++) out_values[i] = (int16_t)((uint8_t)(bytes[i] ^ sign) - offset);
  out_values[count] = 0;
}

static OB_VECTORISED void make_unsigned(const uint8_t *restrict bytes, size_t count,
                                        bool are_signed, uint8_t *restrict out_values) {
  uint8_t sign = are_signed ? 128 : 0;
  for (size_t i = 0; i < count; i++) out_values[i] = bytes[i] ^ sign;
  memset(out_values + count, 0, 3);
}

static void sum_tile(const byte_sums *op, const tile *at) {
  const ob_simd *simd = ob_simd_chosen();
  const ob_contraction *shape = &op->taps.shape;
  size_t channels = op->summation.channels, depth = op->taps.count * shape->group_inputs;
  ob_taps_locate(&op->taps, at->first_row, at->rows, at->pixels);
  if (ob_is_depthwise(shape)) {
    simd->accumulate_bytes(
        &(ob_channel_sums){at->pixels, at->rows, depth, channels, op->weights->packed, at->sums},
        op->are_signed);
    return;
  }
  for (size_t group = 0; group < shape->groups; group++) {
    const uint8_t *bytes = ob_taps_gather(&op->taps, at->pixels, at->rows, group, at->gathered);
    ob_product product = {at->values,
                          (const char *)op->weights->packed + group * op->weights->group_size,
                          at->rows,
                          depth,
                          shape->group_outputs,
                          at->sums + group * shape->group_outputs,
                          channels};
    if (op->weights->are_quads) {
      make_unsigned(bytes, at->rows * depth, op->are_signed, at->values);
      simd->multiply_quads(&product);
    } else {
      centre(bytes, at->rows * depth, op->are_signed, op->zero_point, at->values);
      simd->multiply_pairs(&product);
    }
  }
}

static size_t result_index(const byte_sums *op, size_t row, size_t channel) {
  size_t channels = op->summation.channels, pixels = op->taps.pixels;
  if (!op->channels_first) return row * channels + channel;
  return (row / pixels * channels + channel) * pixels + row % pixels;
}

static void list_open(const sweep *job, const tile *at, size_t mask_count, ob_buffer *list) {
  uint32_t channels = (uint32_t)job->op->summation.channels;
  enum { BATCH = 256 };
  ob_open_sum found[BATCH + MASKS_AT_ONCE * OB_SETTLE_GROUP];
  size_t count = 0;
  for (size_t m = 0; m < mask_count; m += MASKS_AT_ONCE) {
    uint64_t bits = 0;
    for (size_t k = 0; k < MASKS_AT_ONCE; k++)
      bits |= (uint64_t)at->masks[m + k] << k * OB_SETTLE_GROUP;
    for (; bits; bits &= bits - 1) {
      uint32_t i = (uint32_t)(m * OB_SETTLE_GROUP) + (uint32_t)__builtin_ctzll(bits);
      uint32_t channel = i % channels;
      found[count++] = (ob_open_sum){
          (uint32_t)result_index(job->op, at->first_row + i / channels, channel), channel,
          (int32_t)((uint32_t)at->sums[i] + (uint32_t)job->how.biases[channel])};
    }
    if (count < BATCH) continue;
    ob_buffer_append(list, found, count * sizeof *found);
    count = 0;
  }
  ob_buffer_append(list, found, count * sizeof *found);
}

static void store_channels_first(const sweep *job, const tile *at) {
  size_t channels = job->op->summation.channels, pixels = job->op->taps.pixels;
  for (size_t r = 0; r < at->rows; r++) {
    uint8_t *to = job->bytes + result_index(job->op, at->first_row + r, 0);
    const uint8_t *from = at->bytes + r * channels;
    for (size_t c = 0; c < channels; c++) to[c * pixels] = from[c];
  }
}

static void sweep_tiles(void *context, size_t first, size_t count) {
  const sweep *job = context;
  const byte_sums *op = job->op;
  size_t channels = op->summation.channels, all_rows = op->taps.shape.batches * op->taps.pixels;
  size_t inputs = job->tile_rows * op->taps.count * op->taps.shape.group_inputs;
  size_t outputs = job->tile_rows * channels;
  ob_arena scratch = {0};
  tile at = {.pixels = OB_NEW_RAW(&scratch, const void *, job->tile_rows * op->taps.count),
             .gathered = OB_NEW_RAW(&scratch, uint8_t, inputs),
             .bytes = OB_NEW_RAW(&scratch, uint8_t, outputs),
             .values = OB_NEW_LINES(&scratch, int16_t, inputs + 1),
             .sums = OB_NEW_LINES(&scratch, int32_t, outputs),
             .masks =
                 OB_NEW_RAW(&scratch, uint16_t, outputs / OB_SETTLE_GROUP + 1 + MASKS_AT_ONCE)};
  for (size_t t = first; t < first + count; t++) {
    at.first_row = t * job->tile_rows;
    at.rows = all_rows - at.first_row < job->tile_rows ? all_rows - at.first_row : job->tile_rows;
    sum_tile(op, &at);
    uint8_t *bytes = op->channels_first ? at.bytes : job->bytes + at.first_row * channels;
    ob_simd_chosen()->settle(&job->how, at.sums, at.rows * channels, bytes, at.masks);
    if (op->channels_first) store_channels_first(job, &at);
    size_t mask_count = (at.rows * channels + OB_SETTLE_GROUP - 1) / OB_SETTLE_GROUP;
    memset(at.masks + mask_count, 0, MASKS_AT_ONCE * sizeof *at.masks);
    list_open(job, &at, mask_count, &job->open[t]);
  }
  ob_arena_clear(&scratch);
}

// What the loops' input has in place of real zero. Its share of each sum joins the bias.
static int uncentred_zero(const byte_sums *op) {
  if (op->weights->are_quads) return op->zero_point + (op->are_signed ? 128 : 0);
  return ob_is_depthwise(&op->taps.shape) ? op->zero_point : 0;
}

static const int32_t *repeated_biases(const byte_sums *op, size_t count, ob_arena *arena) {
  int32_t *biases = OB_NEW_LINES(arena, int32_t, count);
  size_t channels = op->summation.channels;
  uint32_t zero_point = (uint32_t)uncentred_zero(op);
  for (size_t c = 0; c < channels; c++)
    biases[c] = (int32_t)((uint32_t)op->biases[c] - zero_point * (uint32_t)op->weights->totals[c]);
  for (size_t i = channels; i < count; i++) biases[i] = biases[i - channels];
  return biases;
}

static ob_open_sums settle(const ob_summation *summation, ob_settling how, ob_arena *arena,
                           uint8_t *out_bytes) {
  const byte_sums *op = (const byte_sums *)summation;
  size_t depth = op->taps.count * op->taps.shape.group_inputs, channels = summation->channels;
  size_t tile_rows =
      ob_taps_tile_rows(&op->taps, depth * sizeof(int16_t) + channels * sizeof(int32_t));
  size_t tiles = (op->taps.shape.batches * op->taps.pixels + tile_rows - 1) / tile_rows;
  how.biases = repeated_biases(op, how.period + OB_SETTLE_GROUP, arena);
  sweep job = {op, how, tile_rows, out_bytes, OB_NEW(arena, ob_buffer, tiles)};
  ob_parallel_for(tiles, tile_rows * channels * (depth + 32) / 1024, sweep_tiles, &job);

  size_t size = 0;
  for (size_t t = 0; t < tiles; t++) size += job.open[t].size;
  char *all = ob_arena_raw(arena, size, 1), *next = all;
  for (size_t t = 0; t < tiles; t++) {
    if (job.open[t].size) memcpy(next, job.open[t].data, job.open[t].size);
    next += job.open[t].size;
    ob_buffer_clear(&job.open[t]);
  }
  return (ob_open_sums){(const ob_open_sum *)all, size / sizeof(ob_open_sum)};
}

static OB_VECTORISED int64_t magnitude(const ob_summation *summation, size_t index) {
  const byte_sums *op = (const byte_sums *)summation;
  const ob_contraction *shape = &op->taps.shape;
  size_t channels = summation->channels, run = op->channels_first ? op->taps.pixels : 1;
  size_t channel = index / run % channels, row = index / (run * channels) * run + index % run;
  size_t inputs = shape->group_inputs, first_input = channel / shape->group_outputs * inputs;
  const void **pixels = ob_realloc(NULL, op->taps.count, sizeof *pixels);
  int16_t *weights = ob_realloc(NULL, op->taps.count * inputs, sizeof *weights);
  ob_taps_locate(&op->taps, row, 1, pixels);
  ob_byte_filter(&op->geometry, channel, weights);
  int sign = op->are_signed ? 128 : 0, offset = sign + op->zero_point;
  int32_t total = abs(op->biases[channel]);
  for (size_t t = 0; t < op->taps.count; t++) {
    const uint8_t *bytes = (const uint8_t *)pixels[t] + first_input;
    for (size_t i = 0; i < inputs; i++)
      total += abs(((bytes[i] ^ sign) - offset) * weights[t * inputs + i]);
  }
  free(weights);
  free(pixels);
  return total;
}

// NULL if one is past 32 bits, or no whole number of the accumulator's units.
static const int32_t *narrow_biases(ob_arena *arena, const ob_geometry *op) {
  const int32_t *stored = ob_bias_as_stored(op);
  if (stored) return stored;
  bool is_rounded;
  ob_bias bias = ob_bias_of(arena, op);
  const int64_t *units = ob_bias_in_units(arena, op, bias, &is_rounded);
  int32_t *narrow = OB_NEW(arena, int32_t, bias.period);
  for (size_t c = 0; c < bias.period; c++) {
    narrow[c] = (int32_t)units[c];
    if (narrow[c] != units[c]) return NULL;
  }
  return is_rounded ? NULL : narrow;
}

const ob_summation *ob_quick_byte_sums(ob_call *call, const ob_geometry *op) {
  const ob_contraction *shape = &op->contraction;
  size_t channels = ob_contraction_channels(shape), scales = op->weights->quant.count;
  if (!ob_taps_suit(shape) || op->bias_varies_by_row || (scales > 1 && scales != channels))
    return NULL;
  for (size_t batch = 0; batch < shape->batches; batch++)
    if (ob_contraction_source(shape, batch).weights) return NULL;
  const int32_t *biases = narrow_biases(call->arena, op);
  if (!biases) return NULL;
  const ob_byte_weights *weights = ob_byte_weights_of(call, op);
  bool fits = true;
  for (size_t c = 0; c < channels; c++)
    fits &= (int64_t)weights->sizes[c] * UINT8_MAX + llabs(biases[c]) <= INT32_MAX;
  if (!fits) return NULL;

  int zero_point = (int)ob_zero_point(&op->input->quant);
  byte_sums made = {{channels, settle, magnitude},
                    *op,
                    ob_taps_of(call->arena, shape, &op->input->array, (uint8_t)zero_point),
                    weights,
                    biases,
                    op->input->array.dtype == OB_INT8,
                    shape->window.channels_first,
                    zero_point};
  return ob_arena_copy(call->arena, &made, sizeof made);
}
