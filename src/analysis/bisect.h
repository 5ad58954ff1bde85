// Traces a crash, a hang or a reported error to the ops that cause it, with cut models.
#pragma once

#include "analysis/comparison.h"

// Sets the side's culprit to the smallest span that fails as the whole model did on this sample.
OB_MUST_USE ob_error *ob_bisect_failure(ob_comparison *comparison, ob_side *side,
                                        ob_sample *sample);
