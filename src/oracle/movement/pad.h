// The amounts by which `pad` and `mirror_pad` extend each axis.
#pragma once

#include "oracle/kernel.h"

// Operand 1 has a pair per axis. With `amounts` = `begins_then_ends` it has all the amounts before,
// then all those after, for the axes in operand 3 if there is one. This gives pairs in either case:
// `out_pairs` has room for 2 * OB_MAX_RANK. It reads the call's node, inputs and arena.
OB_MUST_USE ob_error *ob_read_pad_pairs(const ob_call *call, int64_t *out_pairs);
