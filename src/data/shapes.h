// How the shape of a user's array relates to a tensor's. In a pattern, -1 stands for any size.
#pragma once

#include "graph/array.h"

typedef struct ob_fit {
  size_t samples; // 1, or the array's first dimension
  ob_shape shape; // of one sample: the pattern, filled in
} ob_fit;

bool ob_shape_matches(const ob_shape *shape, const ob_shape *pattern);

// Takes an array as one sample or as a stack. A sample may lack a batch or a last axis of 1, or be
// flat. The most literal reading wins; with `samples` not 0, the most literal that has so many.
bool ob_shape_fit(const ob_shape *array, const ob_shape *pattern, size_t samples, ob_fit *out_fit);

// "1x3x224x224"; also with X or commas, spaces and brackets.
bool ob_shape_parse(const char *text, ob_shape *out_shape);

// Where the pixels of a picture lie in a tensor.
typedef struct ob_image_layout {
  int height, width; // axes
  int channels;      // an axis, or -1 if there is none
  const char *name;  // "NHWC"
} ob_image_layout;

bool ob_image_layout_of(const ob_shape *pattern, ob_image_layout *out_layout);
