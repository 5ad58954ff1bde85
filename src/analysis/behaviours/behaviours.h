// Faults that are not in an op's arithmetic but in how the backend runs it.
#pragma once

#include "analysis/experiment.h"

// Each gives a diagnosis with no cause if its behaviour is not what the ledger shows.
ob_diagnosis ob_test_output_order(const ob_experiment *experiment, const ob_judge *judge,
                                  const ob_ledger *ledger);
ob_diagnosis ob_test_stale_output(const ob_experiment *experiment, const ob_judge *judge,
                                  const ob_ledger *ledger);

// Tells `nondeterministic` from `state-leak`, by repeats in fresh and in used sessions.
ob_diagnosis ob_test_repeats(const ob_experiment *experiment, const ob_ledger *ledger,
                             bool *out_is_right_alone);
