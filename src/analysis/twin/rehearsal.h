// The test of a pair whose values differ: given the layer in place of the tensor, do the model's
// next ops give the twin's next layers?
#pragma once

#include "analysis/twin/walk.h"

typedef enum ob_support {
  OB_SUPPORT_NONE,
  OB_SUPPORT_WEAK, // only ops such as an activation do, which could follow any layer
  OB_SUPPORT_FIRM,
} ob_support;

// It runs on through at most `reach` heavy ops in a row, and adds the elements that they write to
// `work`.
ob_support ob_rehearse(const ob_walk *walk, int32_t tensor, const ob_view *view, int reach,
                       size_t *work);
