// Traces a crash, a hang or a reported error to the ops that cause it, with cut models.
#pragma once

#include "analysis/comparison.h"

// The smallest span that fails as the whole model did on this sample; no nodes if no cut does.
ob_unit ob_bisect_failure(const ob_comparison *comparison, ob_side *side, ob_sample *sample,
                          bool *out_is_unread);
