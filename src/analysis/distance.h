// How far apart two runs' values of a tensor are.
#pragma once

#include "graph/array.h"

typedef struct ob_distance {
  double rms, max;
} ob_distance;

// From zero if `b` is NULL. Infinite where only one of them is finite.
ob_distance ob_distance_between(const ob_array *a, const ob_array *b);

// As a share of the size of `base`. Probabilities count by their own sizes too, since a softmax
// shrinks a change of its input to next to nothing in all but the largest.
double ob_relative_change(const ob_array *changed, const ob_array *base, bool weighs_probabilities);
