// The geometry of `resize`: any axes of a tensor, by any of the usual conventions.
// Operands: the values, then optionally a region (starts, then ends), scales, sizes, and the axes
// that those three refer to.
#pragma once

#include "oracle/movement/filter.h"
#include "oracle/movement/operands.h"

// The values of the attributes `coordinate_transformation_mode` and `nearest_mode`, in the order of
// these enumerations. The first is the default, and NULL ends a list.
extern const char *const ob_resample_coordinate_names[], *const ob_resample_rounding_names[];

typedef enum ob_coordinates {
  OB_CENTRES,           // (j + 1/2) / scale - 1/2
  OB_STARTS,            // j / scale
  OB_CORNERS,           // j * (size - 1) / (count - 1)
  OB_CENTRES_OR_FIRST,  // as OB_CENTRES, but 0 if there is one output
  OB_CENTRES_SYMMETRIC, // as OB_CENTRES, with what the count cuts off shared by both ends
  OB_CENTRES_UNSHIFTED, // (j + 1/2) / scale
  OB_REGION,            // as OB_CORNERS, within the region
} ob_coordinates;

typedef enum ob_pixel_rounding {
  OB_PIXEL_HALF_DOWN,
  OB_PIXEL_HALF_UP,
  OB_PIXEL_HALF_EVEN,
  OB_PIXEL_DOWN,
  OB_PIXEL_UP,
  OB_PIXEL_UP_IF_SHRINKING,
} ob_pixel_rounding;

typedef struct ob_resample_axis {
  int64_t size, count; // of the input, and of the output
  double scale;
  double start, end; // of the region, from 0 to 1
} ob_resample_axis;

typedef struct ob_resample {
  ob_filter filter;
  ob_coordinates coordinates;
  ob_pixel_rounding rounding;
  ob_resample_axis axes[OB_MAX_RANK];
  ob_shape shape; // the output's, checked
} ob_resample;

// Where an output index lies in the input, in pixels.
typedef struct ob_position {
  double exact;
  double in_float32;
  double error; // how far any float32 formula can be from `exact`; 0 if none rounds
} ob_position;

ob_position ob_resample_position(const ob_resample *resample, int axis, int64_t index);
bool ob_resample_keeps_axis(const ob_resample *resample, int axis);

// Gives the places outside the region the attribute `extrapolation_value`.
void ob_resample_extrapolate(ob_call *call);

// The call's memo is the geometry.
OB_MUST_USE ob_error *ob_resample_nearest(ob_call *call);
bool ob_resize_axes_accepts(const ob_call *call, const ob_array *actual);
OB_MUST_USE ob_error *ob_resample_filtered(ob_call *call);
void ob_resample_offer_integer_rules(ob_call *call); // for plain integers
