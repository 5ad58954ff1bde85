// Pictures, resized and laid out for an input.
#pragma once

#include "data/domain.h"
#include "data/entries.h"
#include "data/samples.h"
#include "data/shapes.h"

enum { OB_MAX_CHANNELS = 4 };

typedef struct ob_image_plan {
  ob_image_layout layout;
  size_t channels;
  bool is_bgr;
  bool is_given;  // by --mean or --scale
  bool is_stored; // the formula gives stored values, not real ones
  double mean[OB_MAX_CHANNELS], scale[OB_MAX_CHANNELS];
} ob_image_plan;

// Reads only the header.
OB_MUST_USE ob_error *ob_image_measure(const ob_entry *entry, int64_t *out_height,
                                       int64_t *out_width);

OB_MUST_USE ob_error *ob_image_plan_for(const ob_tensor *input, const ob_image_layout *layout,
                                        const ob_domain *domain, const ob_shape *shape,
                                        const ob_sample_options *options, ob_image_plan *out_plan);

// Adds the values that were out of the input's range to `clipped`.
OB_MUST_USE ob_error *ob_image_read(const ob_entry *entry, const ob_image_plan *plan,
                                    const ob_quant *quant, ob_array *out_array, size_t *clipped);

void ob_image_describe(const ob_image_plan *plan, const ob_shape *shape, ob_buffer *text);
