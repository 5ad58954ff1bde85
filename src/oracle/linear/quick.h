// The usual forms of ops with weights, computed tile by tile straight from their operands by the
// loops of simd.h. Their results are those of the general contraction, bit for bit.
#pragma once

#include "oracle/linear/geometry.h"
#include "oracle/requant_lean.h"

// For an op that has accumulators. NULL if its form is not usual or its sums can pass 32 bits.
const ob_summation *ob_quick_byte_sums(ob_call *call, const ob_geometry *op);

bool ob_quick_floats_suit(const ob_call *call, const ob_geometry *op);

// As ob_weighted_real on the op's own operands.
OB_MUST_USE ob_error *ob_quick_floats(ob_call *call, const ob_geometry *op);
