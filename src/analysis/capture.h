// Steps 2 and 3 for one sample: capture each side's inner tensors, and hand them to its judge.
#pragma once

#include "analysis/comparison.h"

// The sample has run on the untouched model, on the sides where that works.
void ob_capture_and_judge(ob_comparison *comparison, ob_sample *sample);

// Step 2 alone, on one side. The first call builds what it needs; see ob_capture_again.
ob_array *ob_capture(const ob_comparison *comparison, ob_side *side, ob_sample *sample);

// A value per tensor, with NULL data for those that the side does not show; NULL if its exposed
// model no longer runs. A live side runs once more, so this is for models without state.
ob_array *ob_capture_again(const ob_comparison *comparison, ob_side *side, ob_sample *sample);
