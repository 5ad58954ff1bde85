// The geometry that both ways of resizing an image share.
#pragma once

#include "oracle/movement/operands.h"

// From `size` pixels to `count`. Output pixels lie span / intervals input pixels apart.
typedef struct ob_resize_axis {
  int64_t size, count;
  int64_t span, intervals; // size and count; one less of each when the corners are aligned
  bool aligns_corners;
  bool has_half_pixel_centers;
} ob_resize_axis;

typedef struct ob_resize {
  ob_resize_axis axes[2]; // rows and columns
  ob_shape shape;         // the output's: batch, rows, columns, channels
} ob_resize;

// The result is in the call's arena, and is kept as its memo.
OB_MUST_USE ob_error *ob_resize_decode(ob_call *call, const ob_resize **out_resize);

// How far float32 can misplace output pixel `index`, in input pixels; 0 if nothing is rounded.
double ob_resize_float_error(const ob_resize_axis *axis, int64_t index);

static inline float ob_resize_float_step(const ob_resize_axis *axis) {
  return (float)axis->span / (float)axis->intervals;
}
