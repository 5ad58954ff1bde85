// The bias of an op with weights, broadcast.
#pragma once

#include "oracle/linear/geometry.h"

// With the channels last, sum i takes reals[i % period]. They include `beta`, and are zeros if the
// op has no bias.
typedef struct ob_bias {
  const double *reals;
  size_t period;
} ob_bias;

ob_bias ob_bias_of(ob_arena *arena, const ob_geometry *op);

// The real value of 1 in a channel's accumulator.
double ob_accumulator_unit(const ob_geometry *op, size_t channel);

// The same entries in accumulator units, as an integer kernel adds them. `out_is_rounded` tells
// whether that moved any by more than float32 would.
const int64_t *ob_bias_in_units(ob_arena *arena, const ob_geometry *op, ob_bias bias,
                                bool *out_is_rounded);

// The bias itself if it has an int32_t per channel, in those units; else NULL.
const int32_t *ob_bias_as_stored(const ob_geometry *op);
