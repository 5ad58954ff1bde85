// Steps 2 and 3 for one sample: capture each side's inner tensors, and hand them to its judge.
#pragma once

#include "analysis/comparison.h"

// The sample has run on the untouched model.
void ob_capture_and_judge(ob_comparison *comparison, ob_sample *sample);
