// The window of a convolution or a pool.
#pragma once

#include "analysis/fix/patch.h"
#include "oracle/linear/window.h"

typedef struct ob_footprint {
  ob_shape input, result;
  int first, count; // of the spatial axes
  ob_window_axis axes[OB_WINDOW_AXES];
  bool is_padded, is_strided, is_pointwise;
} ob_footprint;

// False unless the node has one result, and its spatial axes have fixed lengths.
bool ob_find_footprint(const ob_patch *patch, ob_footprint *out_geometry);
