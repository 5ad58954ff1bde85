// What would bring the sides together: other kernels or build flags of each side's runtime,
// tried in the oracle.
#pragma once

#include "analysis/comparison.h"

// Fills the record's alternatives and advice, and adds the advice to each rounding finding's
// remedy.
OB_MUST_USE ob_error *ob_weigh_alternatives(ob_comparison *comparison);
