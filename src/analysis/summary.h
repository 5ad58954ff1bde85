// The record's own sentences: the headline, the evidence and the coverage.
#pragma once

#include "analysis/comparison.h"

// The record has its verdict and findings.
void ob_summarise(ob_comparison *comparison);

// Samples whose screened outputs were never judged, although the rules that explain the others
// don't reproduce them, or they are much further off than those that were.
size_t ob_unexplained_samples(const ob_comparison *comparison);
