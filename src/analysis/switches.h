// Tries a backend's own settings on a faulty unit: from which level of optimisation on it is wrong,
// and whether an option cures it.
#pragma once

#include "analysis/comparison.h"

// Adds what it finds to the finding, which must be the record's last.
void ob_switches_try(ob_comparison *comparison, ob_side *side, const ob_ledger *ledger,
                     ob_finding *finding);

// Says in the finding that `level`, one of the side's, is the lowest to show it.
void ob_switches_say_level(const ob_comparison *comparison, const ob_side *side,
                           const char *const *level, ob_finding *finding);

// The side with one option changed. False if the backend does not take it. Builds on the variant
// count for `side` once it is closed.
bool ob_side_vary(const ob_comparison *comparison, const ob_side *side, const char *key,
                  const char *value, ob_side *out_variant);
void ob_side_variant_close(const ob_side *variant, ob_side *side);
