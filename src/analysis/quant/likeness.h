// How alike two tensors are, over a few samples.
#pragma once

#include "analysis/quant/reals.h"

// Start it as {0}.
typedef struct ob_likeness {
  double count, sums[2], squares[2], gaps;
} ob_likeness;

// Takes a bounded number of the values. `a` is turned, and put on `grid` unless that is NULL.
void ob_likeness_add(ob_likeness *likeness, const ob_array *a, ob_turn turn, const ob_grid *grid,
                     const ob_array *b);

// The squared difference as a share of both variances: 0 if equal, and about 1 if unrelated.
double ob_likeness_error(const ob_likeness *likeness);
bool ob_likeness_is_flat(const ob_likeness *likeness); // one side has a single value

// Whether a converter could have made one name of the other.
bool ob_names_are_akin(const char *quantised, const char *original);
