// Names the cause of a faulty unit: a kernel defect, or a behaviour that experiments show.
#pragma once

#include "analysis/comparison.h"

typedef struct ob_naming {
  ob_diagnosis diagnosis;
  bool is_right_alone; // built alone on the backend, it gives sound results every time
} ob_naming;

// `judge` is the one that holds the ledger. `profile` is the side's, which takes a pass over all
// its ledgers to find.
ob_naming ob_name_fault(const ob_comparison *comparison, ob_side *side, const ob_judge *judge,
                        const ob_ledger *ledger, const ob_profile *profile);
