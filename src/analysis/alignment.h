// What the report says of a dump whose layers had to be aligned with the model.
#pragma once

#include "analysis/findings.h"

// Records each layer's match, and adds a note for each gap, which leaves its op unchecked.
void ob_report_alignment(ob_comparison *comparison, const ob_side *side);
