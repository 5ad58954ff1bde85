// An optimiser can rewrite ops even while their tensors are exposed, and then an op does not read
// the tensor that we see. Such an op is wrong in the exposed run and right alone. It is judged from
// then on with the ops before it, as the smallest group that is either sound or wrong by itself.
#pragma once

#include "analysis/comparison.h"

// Looks at the ops that the side's judge has found wrong for the first time, on this exposed run.
void ob_regroup(const ob_comparison *comparison, ob_side *side, size_t sample,
                const ob_array *captured);
