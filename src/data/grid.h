// The fixed-point grid that a dumped tensor's real values lie on.
#pragma once

#include "graph/array.h"

// real = step * (stored - zero point)
typedef struct ob_value_grid {
  int bits; // 8 or 16; 0 if there is no grid, and then only the text's errors are set
  bool is_signed;
  size_t count; // of steps and of zero points: 1, or one for each index along `axis`
  int axis;
  const double *steps, *zero_points;

  bool is_stated; // the files hold both the integers and the real values
  bool is_fitted; // they hold only integers, so the step was fitted and a wrong gain can't show
  // Otherwise they hold only real values. The type and the zero points are then just the simplest
  // that hold these, and the tensor may have been clipped at `lowest` and `highest`.
  bool knows_range;
  double lowest, highest; // over all samples
  size_t levels;          // distinct values that the step rests on; 0 if it rests on integers

  // A value that was printed as text is off by up to text_error + text_relative_error * |value|.
  double text_error, text_relative_error;
} ob_value_grid;

typedef ob_error *ob_grid_source(void *context, size_t sample, ob_arena *arena, ob_array *out);

// Looks for a grid that holds every sample, and that chance can't explain. The caller has set the
// text's errors and nothing else.
OB_MUST_USE ob_error *ob_grid_infer(ob_grid_source *read, void *context, size_t samples,
                                    ob_arena *arena, ob_value_grid *grid);

// For a grid whose steps are set: finds the extremes, and drops it if a value is not on it.
OB_MUST_USE ob_error *ob_grid_confirm(ob_grid_source *read, void *context, size_t samples,
                                      ob_value_grid *grid);

// Sets the grid that maps `stored`, of either signedness, to `real`, if there is exactly one step.
void ob_grid_from_pair(const ob_array *stored, const ob_array *real, ob_arena *arena,
                       ob_value_grid *grid);

const char *ob_grid_text(const ob_value_grid *grid,
                         ob_arena *arena); // "int8, step 0.05"; NULL if none
