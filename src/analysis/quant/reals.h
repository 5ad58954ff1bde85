// Tensors as real values in float32, the grids that they are rounded to, and their noise.
#pragma once

#include "graph/quant.h"

// A float32 array comes back as it is.
ob_array ob_reals_of(const ob_array *array, const ob_quant *quant, ob_arena *arena);

// The reverse: rounded and clipped.
ob_array ob_reals_store(const ob_array *reals, ob_dtype dtype, const ob_quant *quant,
                        ob_arena *arena);

// The same values in another layout: each run of rows x columns is transposed.
typedef struct ob_turn {
  size_t rows, columns; // 0 if the order is the same
} ob_turn;

// Finds the turn that gives `to`: none if only axes of 1 differ or are merged, or the one that
// moves the channels. `choice` counts the possible ones from 0; false past the last.
bool ob_turn_between(const ob_shape *from, const ob_shape *to, int choice, ob_turn *out_turn);
ob_array ob_reals_turn(const ob_array *reals, ob_turn turn, const ob_shape *shape, ob_arena *arena);

static inline ob_turn ob_turn_back(ob_turn turn) {
  return (ob_turn){turn.columns, turn.rows};
}

// Multiples of `step` from `low` to `high`. With a step of 0, any value between them.
typedef struct ob_grid {
  double low, high, step;
} ob_grid;

ob_grid ob_grid_spanning(double low, double high, double steps); // with 0 on it
ob_array ob_reals_snap(const ob_array *reals, const ob_grid *grid, ob_arena *arena);

// Sums of squares. Where only one side is finite, the noise is infinite.
typedef struct ob_power {
  double signal, noise;
} ob_power;

void ob_power_add(ob_power *power, const float *reference, const float *values, size_t count);

// In decibels, within OB_EXACT_DB of 0: no noise at all gives that limit.
#define OB_EXACT_DB 200.0
double ob_decibels(double signal, double noise);
