// Looking can change the result. This answers for the outputs of the untouched model when they
// are not those of the run that was judged op by op.
#pragma once

#include "analysis/comparison.h"

// `captured` is the exposed run of the same sample, or NULL if there was none.
void ob_check_untouched(const ob_comparison *comparison, ob_side *side, ob_sample *sample,
                        const ob_array *captured);
