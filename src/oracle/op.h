// Finding an op's kernel, and getting results out of a computed call.
#pragma once

#include "oracle/kernel.h"

const ob_op *ob_op_find(const char *kind); // NULL if the oracle lacks it

// The ops that the unit tests feed random operands. NULL ends a list.
extern const ob_op *const ob_pointwise_tables[], *const ob_movement_tables[];

// How to round a node: by `rule` where the node offers it, else as `profile` does, else as defined.
typedef struct ob_choice {
  const ob_rule *rule;
  const ob_profile *profile;
} ob_choice;

const ob_rule *ob_call_choose(const ob_call *call, ob_choice choice);

// The call's outputs under one rule, each with its `array` filled. A rule's go into `arena`.
OB_MUST_USE ob_error *ob_call_results(ob_call *call, const ob_rule *rule, ob_arena *arena,
                                      ob_result **out_results);
