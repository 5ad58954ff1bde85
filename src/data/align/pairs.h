// A layer's values beside those expected of a tensor: how alike they are, and on what scale.
#pragma once

#include "data/align/align.h"

typedef struct ob_pairs {
  double *found, *expected; // only where both are finite
  size_t count;
  size_t lopsided; // places where just one is
} ob_pairs;

// The root mean square of the differences under a reading, over the spread of the expected values.
double ob_pairs_misfit(const ob_pairs *pairs, double gain, double zero);

// The misfit under the best positive gain and any offset: 1 for unrelated values.
double ob_pairs_unlikeness(const ob_pairs *pairs);

// Whether enough values vary for a fit to be more than chance.
bool ob_pairs_are_telling(const ob_pairs *pairs, bool is_fitted);

// Sets the step, and a whole zero point if `has_offset`, from the bulk of the pairs: saturated and
// wrong values don't pull on it.
void ob_pairs_fit_step(const ob_pairs *pairs, bool has_offset, ob_reading *reading);

// Whether a good share of the values are exactly so many steps, as after an op that only selects.
bool ob_pairs_keep_step(const ob_pairs *pairs, const ob_reading *reading);
