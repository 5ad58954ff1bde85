// Results that only repeat a few values, as an op's do on a mask or on a blank picture. A parameter
// that is fitted to some of their elements meets the same ones again in the rest.
#pragma once

#include "oracle/bounds.h"

enum { OB_MAX_LEVELS = 16 };

// Each right value that the samples so far have, with the one that the backend gives for it.
typedef struct ob_levels {
  double right[OB_MAX_LEVELS], actual[OB_MAX_LEVELS];
  size_t count;
} ob_levels;

// Adds a sample, and says which of its elements repeat a level. NULL, with nothing added, if it has
// too many levels, or if an element's place matters as well as its right value.
const bool *ob_levels_add(ob_levels *levels, const ob_interval *correct, const ob_array *actual,
                          ob_arena *arena);
