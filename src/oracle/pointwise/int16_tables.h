// The interpolated tables by which runtimes compute non-linear functions of int16 values.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The logistic and tanh kernels multiply a stored value by `multiplier` / 2^shift, which gives the
// real value times 3 * 4096.
typedef struct ob_sigmoid_input {
  int32_t multiplier;
  int shift;
} ob_sigmoid_input;

// As the LOGISTIC and TANH ops prepare it. A stored value with 12 - k fraction bits is {3 << k, 0}.
ob_sigmoid_input ob_sigmoid_input_for(float scale, bool is_tanh);

// From a stored int16 value to one with 15 fraction bits.
int32_t ob_logistic16(int32_t stored, ob_sigmoid_input input);
int32_t ob_tanh16(int32_t stored, ob_sigmoid_input input);

// Any function, sampled at the ends of 512 equal cells of the int16 range.
enum { OB_TABLE16_CELLS = 512 };

typedef struct ob_table16 {
  int16_t entries[OB_TABLE16_CELLS + 1];
} ob_table16;

typedef struct ob_table16_recipe {
  double (*function)(const void *context, double x);
  const void *context;
  double input_scale;
  int64_t input_zero;
  double output_scale; // the output's zero point is 0
  bool in_float32;     // whether each operation is rounded to float32
} ob_table16_recipe;

void ob_table16_build(const ob_table16_recipe *recipe, ob_table16 *out_table);
int64_t ob_table16_lookup(const ob_table16 *table, int64_t stored); // `stored` saturates to int16
