// Whose rounding changes the outputs: each op's rule is swapped alone, and the model replayed.
#pragma once

#include "analysis/comparison.h"

// Fills the rounding findings' `effect`, on the first samples of `ranking` that differ.
OB_MUST_USE ob_error *ob_measure_shares(ob_comparison *comparison, const size_t *ranking);
