#include "oracle/pointwise/int16_tables.h"

#include <stdlib.h>

#include "base/error.h"
#include "oracle/fixed_point.h"

enum { SIGMOID_ENTRIES = 256 };
static int32_t sigmoid[SIGMOID_ENTRIES];

// 65536 * logistic(i / 24) to nearest, but for the entries that runtimes have one higher.
__attribute__((constructor)) static void fill_sigmoid(void) {
  static const uint8_t higher[] = {4,  8,  12, 14, 15, 16, 17, 19, 20,  21,  22,  25,  27,  28, 29,
                                   30, 31, 33, 34, 35, 37, 39, 40, 41,  43,  44,  45,  46,  49, 50,
                                   54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255};
  for (int i = 0; i < SIGMOID_ENTRIES; i++)
    sigmoid[i] = (int32_t)round(65536 / (1 + exp(i / -24.)));
  for (size_t i = 0; i < OB_COUNT(higher); i++) sigmoid[higher[i]]++;
}

ob_sigmoid_input ob_sigmoid_input_for(float scale, bool is_tanh) {
  for (int doublings = 0; doublings <= is_tanh; doublings++)
    if (fabs(log2(scale) + 12 - doublings) < 1e-3) return (ob_sigmoid_input){3 << doublings, 0};
  double multiplier = scale * 3. * 4096;
  int shift = 0;
  for (; multiplier <= 16383.5 && shift <= 30; shift++) multiplier *= 2;
  return (ob_sigmoid_input){(int32_t)ob_saturate32(ob_whole(multiplier)), shift};
}

// The table at |position| / 2^bits, times 2^bits; `beyond` past its end.
static int64_t interpolate_sigmoid(int64_t position, int bits, int64_t beyond) {
  int64_t cell = llabs(position) >> bits;
  if (cell >= SIGMOID_ENTRIES - 1) return beyond;
  int64_t within = llabs(position) - (cell << bits);
  return ((int64_t)sigmoid[cell] << bits) + within * (sigmoid[cell + 1] - sigmoid[cell]);
}

int32_t ob_logistic16(int32_t stored, ob_sigmoid_input input) {
  int64_t position = ob_shift_up((int64_t)stored * input.multiplier, input.shift);
  int64_t upper = ob_shift_up(interpolate_sigmoid(position, 9, 32767 << 10), 10);
  return (int32_t)(position >= 0 ? upper : 32768 - upper);
}

int32_t ob_tanh16(int32_t stored, ob_sigmoid_input input) {
  int64_t position = ob_shift_up((int64_t)stored * input.multiplier, input.shift);
  int64_t magnitude = ob_shift_up(interpolate_sigmoid(position, 8, 65535 << 8) - (1 << 23), 8);
  return (int32_t)(position >= 0 ? magnitude : -magnitude);
}

static double rounded(const ob_table16_recipe *recipe, double value) {
  return recipe->in_float32 ? (float)value : value;
}

static double sample(const ob_table16_recipe *recipe, double x, double gain) {
  return rounded(recipe,
                 gain * rounded(recipe, recipe->function(recipe->context, rounded(recipe, x))));
}

// Each entry is moved by half the chord's error in the middle of its cell.
void ob_table16_build(const ob_table16_recipe *recipe, ob_table16 *out_table) {
  double input_scale = rounded(recipe, recipe->input_scale);
  double output_scale = rounded(recipe, recipe->output_scale);
  double first = rounded(recipe, input_scale * (INT16_MIN - (double)recipe->input_zero));
  double last = rounded(recipe, input_scale * (INT16_MAX - (double)recipe->input_zero));
  double cell = rounded(recipe, last - first) / OB_TABLE16_CELLS;
  double range =
      rounded(recipe, rounded(recipe, output_scale * INT16_MAX) - output_scale * INT16_MIN);
  double gain = rounded(recipe, 65536 / range);
  for (int i = 0; i < OB_TABLE16_CELLS; i++) {
    double start = rounded(recipe, first + rounded(recipe, i * cell));
    double left = round(sample(recipe, start, gain));
    double middle = round(sample(recipe, start + cell / 2, gain));
    double right = sample(recipe, first + rounded(recipe, (i + 1) * cell), gain);
    double chord_error = rounded(recipe, round(rounded(recipe, left + right) / 2) - middle);
    out_table->entries[i] = (int16_t)ob_saturate16(ob_whole(left - round(chord_error / 2)));
  }
  out_table->entries[OB_TABLE16_CELLS] =
      (int16_t)ob_saturate16(ob_whole(round(sample(recipe, last, gain))));
}

int64_t ob_table16_lookup(const ob_table16 *table, int64_t stored) {
  int64_t position = ob_saturate16(stored) - INT16_MIN;
  const int16_t *ends = &table->entries[position / 128];
  return ends[0] + ob_shift_up((ends[1] - ends[0]) * (position % 128), 7);
}
