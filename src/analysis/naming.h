// Puts a faulty unit before the hypotheses, with the backend at hand for further experiments.
#pragma once

#include "analysis/comparison.h"

ob_diagnosis ob_name_defect(const ob_comparison *comparison, ob_side *side,
                            const ob_ledger *ledger);
