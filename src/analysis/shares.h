// What each finding does to the outputs. The oracle finishes the model from the side's captured
// tensors, once from before the finding's ops and once from after them; the two differ by just
// what those ops did. Over all ops these steps add up to the whole difference.
#pragma once

#include "analysis/comparison.h"

// Fills the findings' `effect`: the faults', or else those of rounding. `ranking` is the screen's.
OB_MUST_USE ob_error *ob_measure_shares(ob_comparison *comparison, const size_t *ranking);
