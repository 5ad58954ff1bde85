// Step 4, explanation: a finding for each unit that is faulty, unchecked, or rounds differently.
#pragma once

#include "analysis/cause.h"
#include "analysis/comparison.h"

// Each of these also raises the statuses of the ops that it names.
void ob_find_failures(ob_comparison *comparison); // crashes, hangs and reported errors
void ob_find_faults(ob_comparison *comparison, ob_side *side);
void ob_find_unchecked(ob_comparison *comparison, const ob_side *side);
void ob_find_rounding(ob_comparison *comparison);

// Adds a finding about a unit's ops, leaving out those that only decode weights.
ob_finding *ob_finding_for_unit(ob_comparison *comparison, ob_severity severity, ob_role side,
                                const ob_unit *unit, ob_status status);

// The same for a judge's unit. A group that its runtime folds has the decoders of its weights too,
// and its main op is the one in the middle.
ob_finding *ob_finding_for_ledger(ob_comparison *comparison, ob_severity severity,
                                  const ob_side *side, const ob_ledger *ledger, ob_status status);

// Makes a node of the ledger's core the finding's main op.
void ob_finding_centre(const ob_comparison *comparison, const ob_ledger *ledger, int32_t node,
                       ob_finding *finding);

// These add a finding about no op in particular.
ob_finding *ob_add_fault_without_op(ob_comparison *comparison, const ob_side *side,
                                    const ob_cause *cause);
ob_finding *ob_add_note(ob_comparison *comparison, ob_role side, const char *message,
                        const char *remedy);

// A string in the record's arena.
#define OB_SAY(comparison, ...) ob_arena_format((comparison)->arena, __VA_ARGS__)
