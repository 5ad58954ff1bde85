#include "analysis/quant/reals.h"

#include <math.h>

ob_array ob_reals_of(const ob_array *array, const ob_quant *quant, ob_arena *arena) {
  if (array->dtype == OB_FLOAT32) return *array;
  ob_array reals = ob_array_create(arena, OB_FLOAT32, &array->shape);
  float *values = reals.data;
  size_t count = ob_array_count(array);
  if (quant->count == 1 && (array->dtype == OB_INT8 || array->dtype == OB_UINT8)) {
    float table[UINT8_MAX + 1];
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
      int stored = array->dtype == OB_INT8 && byte > INT8_MAX ? byte - UINT8_MAX - 1 : byte;
      table[byte] = (float)((stored - (double)quant->zero_points[0]) * quant->scales[0]);
    }
    for (size_t i = 0; i < count; i++) values[i] = table[((const uint8_t *)array->data)[i]];
    return reals;
  }
  ob_arena scratch = {0};
  const double *wide = ob_dequantize(&scratch, array, quant);
  for (size_t i = 0; i < count; i++) values[i] = (float)wide[i];
  ob_arena_clear(&scratch);
  return reals;
}

ob_array ob_reals_store(const ob_array *reals, ob_dtype dtype, const ob_quant *quant,
                        ob_arena *arena) {
  if (dtype == OB_FLOAT32) return *reals;
  ob_array stored = ob_array_create(arena, dtype, &reals->shape);
  const float *values = reals->data;
  for (size_t i = 0, count = ob_array_count(reals); i < count; i++) {
    double value = values[i];
    if (quant->count) {
      size_t channel = ob_quant_channel(quant, &reals->shape, i);
      double scale = quant->scales[channel];
      value = (scale ? round(value / scale) : 0) + (double)quant->zero_points[channel];
    }
    ob_array_set_real(&stored, i, value);
  }
  return stored;
}

bool ob_turn_between(const ob_shape *from, const ob_shape *to, int choice, ob_turn *out_turn) {
  size_t count = ob_shape_count(from);
  if (!count || count != ob_shape_count(to)) return false;
  ob_turn turns[3] = {{0}};
  int found = 1, last = from->rank - 1;
  if (from->rank == to->rank && from->rank >= 3 && from->dims[0] == to->dims[0]) {
    bool goes_last = from->dims[1] == to->dims[last], goes_first = from->dims[last] == to->dims[1];
    for (int axis = 1; axis < last; axis++) {
      goes_last &= from->dims[axis + 1] == to->dims[axis];
      goes_first &= from->dims[axis] == to->dims[axis + 1];
    }
    if (goes_last)
      turns[found++] = (ob_turn){(size_t)from->dims[1], ob_shape_span(from, 2, from->rank)};
    if (goes_first)
      turns[found++] = (ob_turn){ob_shape_span(from, 1, last), (size_t)from->dims[last]};
  }
  if (choice >= found) return false;
  *out_turn = turns[choice].rows > 1 && turns[choice].columns > 1 ? turns[choice] : (ob_turn){0};
  return true;
}

ob_array ob_reals_turn(const ob_array *reals, ob_turn turn, const ob_shape *shape,
                       ob_arena *arena) {
  if (!turn.rows) return (ob_array){OB_FLOAT32, *shape, reals->data};
  ob_array turned = ob_array_create(arena, OB_FLOAT32, shape);
  const float *from = reals->data;
  float *to = turned.data;
  size_t run = turn.rows * turn.columns, count = ob_array_count(reals);
  for (size_t start = 0; start + run <= count; start += run)
    for (size_t row = 0; row < turn.rows; row++)
      for (size_t column = 0; column < turn.columns; column++)
        to[start + column * turn.rows + row] = from[start + row * turn.columns + column];
  return turned;
}

ob_grid ob_grid_spanning(double low, double high, double steps) {
  low = fmin(low, 0), high = fmax(high, 0);
  double step = (high - low) / steps;
  if (!(step > 0)) return (ob_grid){low, high, 0};
  low = round(low / step) * step;
  return (ob_grid){low, low + steps * step, step};
}

ob_array ob_reals_snap(const ob_array *reals, const ob_grid *grid, ob_arena *arena) {
  ob_array snapped = ob_array_create(arena, OB_FLOAT32, &reals->shape);
  const float *from = reals->data;
  float *to = snapped.data;
  for (size_t i = 0, count = ob_array_count(reals); i < count; i++) {
    double value = grid->step > 0 ? rint(from[i] / grid->step) * grid->step : from[i];
    to[i] = (float)(value < grid->low ? grid->low : value > grid->high ? grid->high : value);
  }
  return snapped;
}

void ob_power_add(ob_power *power, const float *reference, const float *values, size_t count) {
  double signal = 0, noise = 0;
  for (size_t i = 0; i < count; i++) {
    double expected = reference[i], gap = expected - values[i];
    if (isfinite(gap)) {
      signal += expected * expected;
      noise += gap * gap;
    } else if (isfinite(expected) || isfinite(values[i])) {
      noise = INFINITY;
    }
  }
  power->signal += signal;
  power->noise += noise;
}

double ob_decibels(double signal, double noise) {
  if (noise == 0) return OB_EXACT_DB;
  if (signal == 0 || isinf(noise)) return -OB_EXACT_DB;
  return fmax(-OB_EXACT_DB, fmin(OB_EXACT_DB, 10 * log10(signal / noise)));
}
