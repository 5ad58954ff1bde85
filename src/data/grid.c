#include "data/grid.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
  MAX_STEPS = 65535,
  MIN_LEVELS = 3,
  TELLING_LEVELS = 32,
  ENOUGH_VALUES = 1 << 20,
  TABLE_BITS = 18
};

static double error_of(const ob_value_grid *grid, double value) {
  return grid->text_error +
         (grid->text_relative_error + 2 * ob_float_roundoff(&ob_fp32)) * fabs(value);
}

// The distinct magnitudes other than 0, in place and in the order in which they first appear.
// Stops once there are more than any grid has.
static size_t keep_distinct(double *values, size_t count) {
  int bits = 4;
  while (bits < TABLE_BITS && ((size_t)1 << bits) < 2 * count) bits++;
  size_t mask = ((size_t)1 << bits) - 1, kept = 0;
  double *table = ob_alloc(mask + 1, sizeof *table);
  for (size_t i = 0; i < count && kept <= MAX_STEPS; i++) {
    double value = fabs(values[i]);
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    size_t slot = (size_t)(((word ^ word >> 29) * 0x9E3779B97F4A7C15U) >> (64 - bits));
    while (table[slot] != 0 && table[slot] != value) slot = (slot + 1) & mask;
    if (table[slot] != value) values[kept++] = table[slot] = value;
  }
  free(table);
  return kept;
}

// A narrow float type is a grid too, but one that skips most levels as its values grow.
static bool is_narrow_float(const double *values, size_t count, double steps) {
  const ob_float_format *const formats[] = {&ob_fp16, &ob_bf16};
  for (size_t f = 0; f < OB_COUNT(formats); f++) {
    size_t held = 0;
    while (held < count && ob_float_round(formats[f], values[held]) == values[held]) held++;
    if (held == count && steps > ldexp(1, formats[f]->digits)) return true;
  }
  return false;
}

// The logarithm of the chance that unrelated values lie so close to the grid; 1 if one is off it.
static double chance_of_fit(const ob_value_grid *grid, const double *values, size_t count,
                            double top, double step) {
  double chance = 0, top_error = error_of(grid, top) / top;
  for (int is_counting = 0; is_counting < 2; is_counting++)
    for (size_t i = 0; i < count; i++) {
      double slack = error_of(grid, values[i]) + top_error * values[i];
      if (is_counting && values[i] != top) chance += log(fmin(1, 2 * slack / step));
      if (!is_counting && fabs(values[i] - rint(values[i] / step) * step) > slack) return 1;
    }
  return chance;
}

// Zero is on every grid, so the largest magnitude is a whole number of steps: try each. Gives 0 if
// nothing fits, and NAN if there are too few values to tell.
static double find_step(const ob_value_grid *grid, double *values, size_t count, size_t *levels) {
  double top = 0;
  for (size_t i = 0; i < count; i++) {
    if (!isfinite(values[i])) return 0;
    top = fmax(top, fabs(values[i]));
  }
  count = keep_distinct(values, count);
  *levels += count;
  if (count < MIN_LEVELS) return NAN;
  for (size_t steps = count; steps <= MAX_STEPS; steps++) {
    double step = top / (double)steps, chance = chance_of_fit(grid, values, count, top, step);
    if (step < 8 * error_of(grid, top)) return 0; // printed decimals are themselves a grid
    if (chance > 0) continue;
    if (is_narrow_float(values, count, (double)steps)) return 0;
    if (chance + log((double)steps) > log(1e-7)) return NAN;
    double products = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
      double level = rint(values[i] / step);
      products += level * values[i];
      squares += level * level;
    }
    return products / squares;
  }
  return 0;
}

static size_t stride_of(const ob_value_grid *grid, const ob_shape *shape) {
  return grid->count > 1 ? ob_shape_span(shape, grid->axis + 1, shape->rank) : 1;
}

// A channel of zeros takes the coarsest of the other steps.
static bool find_steps(const ob_buffer *pool, const ob_shape *shape, double *steps,
                       ob_value_grid *grid) {
  const double *all = (const double *)pool->data;
  size_t total = pool->size / sizeof *all, stride = stride_of(grid, shape), told = 0;
  double *values = ob_alloc(total / grid->count, sizeof *values), coarsest = 0;
  bool fits = true;
  grid->levels = 0;
  for (size_t c = 0; fits && c < grid->count; c++) {
    size_t count = 0;
    for (size_t at = c * stride; at < total; at += grid->count * stride)
      for (size_t i = 0; i < stride; i++) values[count++] = all[at + i];
    double top = 0;
    for (size_t i = 0; i < count; i++) top = fmax(top, fabs(values[i]));
    steps[c] = find_step(grid, values, count, &grid->levels);
    fits = steps[c] != 0 && (top == 0 || !isnan(steps[c]));
    told += !isnan(steps[c]);
    coarsest = fmax(coarsest, steps[c]);
  }
  for (size_t c = 0; c < grid->count; c++)
    if (isnan(steps[c])) steps[c] = coarsest;
  free(values);
  return fits && told;
}

static void drop(ob_value_grid *grid) {
  *grid = (ob_value_grid){.text_error = grid->text_error,
                          .text_relative_error = grid->text_relative_error};
}

// `ranges` has each channel's lowest and highest level.
static bool scan(const ob_array *array, ob_value_grid *grid, double *ranges) {
  if (grid->count > 1 &&
      (array->shape.rank <= grid->axis || (size_t)array->shape.dims[grid->axis] != grid->count))
    return false;
  size_t stride = stride_of(grid, &array->shape);
  for (size_t i = 0, count = ob_array_count(array); i < count; i++) {
    size_t c = grid->count > 1 ? i / stride % grid->count : 0;
    double value = ob_array_real(array, i), step = grid->steps[c], level = rint(value / step);
    if (!(fabs(value - level * step) <= 2 * error_of(grid, value) + 0.01 * step)) return false;
    ranges[2 * c] = fmin(ranges[2 * c], level);
    ranges[2 * c + 1] = fmax(ranges[2 * c + 1], level);
    grid->lowest = fmin(grid->lowest, value);
    grid->highest = fmax(grid->highest, value);
  }
  return true;
}

static ob_error *scan_all(ob_grid_source *read, void *context, size_t samples, ob_value_grid *grid,
                          double *ranges) {
  grid->lowest = INFINITY;
  grid->highest = -INFINITY;
  ob_error *error = NULL;
  for (size_t sample = 0; !error && grid->count && sample < samples; sample++) {
    ob_arena scratch = {0};
    ob_array array;
    error = read(context, sample, &scratch, &array);
    if (error || !scan(&array, grid, ranges)) drop(grid);
    ob_arena_clear(&scratch);
  }
  return error;
}

ob_error *ob_grid_confirm(ob_grid_source *read, void *context, size_t samples,
                          ob_value_grid *grid) {
  double *ranges = ob_alloc(2 * grid->count, sizeof *ranges);
  ob_error *error = scan_all(read, context, samples, grid, ranges);
  free(ranges);
  return error;
}

static void choose_type(const double *ranges, ob_arena *arena, ob_value_grid *grid) {
  double widest = 0;
  for (size_t c = 0; c < grid->count; c++) {
    widest = fmax(widest, ranges[2 * c + 1] - ranges[2 * c]);
    grid->is_signed |= ranges[2 * c] < 0;
  }
  grid->bits = widest > UINT8_MAX ? 16 : 8;
  double half = ldexp(1, grid->bits - 1), *zero_points = OB_NEW(arena, double, grid->count);
  for (size_t c = 0; grid->is_signed && c < grid->count; c++)
    zero_points[c] = fmax(0, -half - ranges[2 * c]) + fmin(0, half - 1 - ranges[2 * c + 1]);
  grid->zero_points = zero_points;
  if (widest > MAX_STEPS) drop(grid);
}

static ob_error *pool_samples(ob_grid_source *read, void *context, size_t samples, ob_buffer *pool,
                              ob_shape *out_shape) {
  ob_error *error = NULL;
  for (size_t s = 0; !error && s < samples && pool->size < ENOUGH_VALUES * sizeof(double); s++) {
    ob_arena scratch = {0};
    ob_array array;
    error = read(context, s, &scratch, &array);
    size_t count = error ? 0 : ob_array_count(&array);
    if (!error && s == 0) *out_shape = array.shape;
    if (!error && !ob_shape_equal(out_shape, &array.shape)) out_shape->rank = 0;
    double *values = ob_buffer_extend(pool, count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = ob_array_real(&array, i);
    ob_arena_clear(&scratch);
  }
  return error;
}

// Steps that are powers of two all lie on the finest of them, so look for a channel that skips
// levels.
static bool has_coarser_channel(const ob_buffer *pool, const ob_shape *shape, int axis,
                                double step) {
  const double *all = (const double *)pool->data;
  size_t channels = (size_t)shape->dims[axis], stride = ob_shape_span(shape, axis + 1, shape->rank);
  size_t total = pool->size / sizeof *all;
  double *levels = ob_alloc(total / channels, sizeof *levels);
  bool is_coarser = false;
  for (size_t c = 0; c < channels && !is_coarser; c++) {
    size_t count = 0;
    bool is_even = true;
    for (size_t at = c * stride; at < total && is_even; at += channels * stride)
      for (size_t i = 0; i < stride && is_even; i++) {
        levels[count] = rint(all[at + i] / step);
        is_even = fmod(levels[count++], 2) == 0;
      }
    is_coarser = is_even && keep_distinct(levels, count) >= TELLING_LEVELS;
  }
  free(levels);
  return is_coarser;
}

static bool try_axis(const ob_buffer *pool, const ob_shape *shape, int axis, size_t count,
                     ob_arena *arena, ob_value_grid *grid) {
  ob_value_grid tried = *grid;
  tried.axis = axis;
  tried.count = count;
  double *steps = ob_alloc(count, sizeof *steps);
  bool fits = find_steps(pool, shape, steps, &tried);
  if (fits) {
    tried.steps = ob_arena_copy(arena, steps, count * sizeof *steps);
    *grid = tried;
  }
  free(steps);
  return fits;
}

// One step for the tensor, or one for each index of an axis that channels usually take.
static void find_layout(const ob_buffer *pool, const ob_shape *shape, ob_arena *arena,
                        ob_value_grid *grid) {
  bool has_one = try_axis(pool, shape, 0, 1, arena, grid);
  const int axes[] = {1, shape->rank - 1};
  for (size_t i = 0; shape->rank > 2 && i < OB_COUNT(axes); i++)
    if ((!has_one || has_coarser_channel(pool, shape, axes[i], *grid->steps)) &&
        try_axis(pool, shape, axes[i], (size_t)shape->dims[axes[i]], arena, grid))
      return;
}

ob_error *ob_grid_infer(ob_grid_source *read, void *context, size_t samples, ob_arena *arena,
                        ob_value_grid *grid) {
  ob_buffer pool = {0};
  ob_shape shape = {0};
  ob_error *error = pool_samples(read, context, samples, &pool, &shape);
  if (!error && pool.size) find_layout(&pool, &shape, arena, grid);
  ob_buffer_clear(&pool);
  if (!grid->count) return error;
  double *ranges = ob_alloc(2 * grid->count, sizeof *ranges);
  error = scan_all(read, context, samples, grid, ranges);
  if (grid->count) choose_type(ranges, arena, grid);
  free(ranges);
  return error;
}

static bool fit_pair(const ob_array *stored, const ob_array *real, const ob_value_grid *grid,
                     double *out_step, double *out_zero_point) {
  size_t count = ob_array_count(stored), low = 0, high = 0;
  for (size_t i = 0; i < count; i++) {
    if (ob_array_real(stored, i) < ob_array_real(stored, low)) low = i;
    if (ob_array_real(stored, i) > ob_array_real(stored, high)) high = i;
  }
  if (low == high) return false;
  double step = (ob_array_real(real, high) - ob_array_real(real, low)) /
                (ob_array_real(stored, high) - ob_array_real(stored, low));
  if (!(step > 0 && isfinite(step))) return false;
  double zero_point = rint(ob_array_real(stored, low) - ob_array_real(real, low) / step) + 0.0;
  size_t far = fabs(ob_array_real(real, low)) > fabs(ob_array_real(real, high)) ? low : high;
  step = ob_array_real(real, far) / (ob_array_real(stored, far) - zero_point);
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(real, i);
    if (!(fabs(value - (ob_array_real(stored, i) - zero_point) * step) <=
          2 * error_of(grid, value)))
      return false;
  }
  *out_step = step;
  *out_zero_point = zero_point;
  return zero_point >= (double)ob_dtypes[stored->dtype].min &&
         zero_point <= (double)ob_dtypes[stored->dtype].max;
}

void ob_grid_from_pair(const ob_array *stored, const ob_array *real, ob_arena *arena,
                       ob_value_grid *grid) {
  static const ob_dtype types[2][2] = {{OB_INT8, OB_UINT8}, {OB_INT16, OB_UINT16}};
  size_t size = ob_dtypes[stored->dtype].size;
  for (int sign = 0; sign < 2; sign++) {
    ob_array view = {types[size - 1][sign], stored->shape, stored->data};
    double step, zero_point;
    if (!fit_pair(&view, real, grid, &step, &zero_point)) continue;
    grid->bits = 8 * (int)size;
    grid->is_signed = sign == 0;
    grid->count = 1;
    grid->steps = ob_arena_copy(arena, &step, sizeof step);
    grid->zero_points = ob_arena_copy(arena, &zero_point, sizeof zero_point);
    grid->is_stated = grid->knows_range = true;
    // Without a top bit anywhere both types fit, and the other may have been meant.
    view.dtype = types[size - 1][1];
    if (sign == 0 && fit_pair(&view, real, grid, &step, &zero_point)) grid->knows_range = false;
    return;
  }
}

const char *ob_grid_text(const ob_value_grid *grid, ob_arena *arena) {
  if (!grid->bits) return NULL;
  const char *type = grid->knows_range
                         ? ob_arena_format(arena, "%sint%d", grid->is_signed ? "" : "u", grid->bits)
                         : ob_arena_format(arena, "%d bits", grid->bits);
  if (grid->count > 1) return ob_arena_format(arena, "%s, a step for each channel", type);
  const char *offset = grid->knows_range && grid->zero_points[0] != 0
                           ? ob_arena_format(arena, ", zero point %.0f", grid->zero_points[0])
                           : "";
  return ob_arena_format(arena, "%s, step %.6g%s%s", type, grid->steps[0], offset,
                         grid->is_fitted ? " (fitted)" : "");
}
