// Exposing tensors keeps a runtime from fusing or rewriting ops. When that changes the outputs,
// cut models find the smallest windows of ops that give other results when left alone.
#pragma once

#include "analysis/comparison.h"

// `captured` is the exposed run of a sample whose untouched outputs differ, a value per tensor.
// A window's results must change by more than the share `threshold`; with OB_ONLY_FAULTS they must
// be wrong. Adds a judge per window to the side, and sets `is_localised`. True if one is wrong.
bool ob_windows_search(const ob_comparison *comparison, ob_side *side, size_t sample,
                       const ob_array *captured, double threshold);
#define OB_ONLY_FAULTS (-1.0)
