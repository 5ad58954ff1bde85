// Exposing tensors keeps a runtime from fusing or rewriting ops. When that changes the outputs,
// cut models find the smallest windows of ops that give other results when left alone.
#pragma once

#include "analysis/comparison.h"

// `captured` is the exposed run of a sample whose untouched outputs differ, a value per tensor.
// With `only_faults` a window must be wrong, not just different. Adds a judge per window to the
// side, and sets `is_localised`.
void ob_windows_search(const ob_comparison *comparison, ob_side *side, size_t sample,
                       const ob_array *captured, bool only_faults);
