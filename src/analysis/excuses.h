// Ops that look wrong in the exposed run, are right when built alone, and are not to blame.
#pragma once

#include "analysis/naming.h"

// If something else accounts for the unit's fault, adds a note that says what, and returns true.
// `has_culprit` tells whether another op of the side is wrong even alone.
bool ob_excuse(ob_comparison *comparison, const ob_side *side, const ob_ledger *ledger,
               const ob_naming *naming, bool has_culprit);

// Whether the unit's small errors may come from an accelerator that rounds its input anew.
bool ob_may_be_border_rounding(const ob_comparison *comparison, const ob_side *side,
                               const ob_ledger *ledger);
