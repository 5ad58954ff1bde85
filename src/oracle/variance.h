// A model can spell a normalisation out, op by op. A runtime that fuses those ops may then take the
// variance as a normalisation kernel does, and the region's bound must allow for that.
#pragma once

#include "oracle/kernel.h"

// If the call is a mean of squared differences from a mean, adds the slack of that shortcut.
// `producers` and `values` have an entry per tensor.
void ob_variance_allow_shortcut(const ob_graph *graph, const int32_t *producers,
                                const ob_array *values, ob_call *call);
