// The commonest pointwise definitions, in vector loops. On ordinary operands (blocks.h) they give
// what the estimates for one element at a time give, bit for bit.
#pragma once

#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/unary.h"

bool ob_quick_binary_suits(const ob_call *call, const ob_binary *op);
OB_MUST_USE ob_error *ob_quick_binary(ob_call *call, const ob_binary *op);

// The identity on floats, with any clamp.
bool ob_quick_clamp_suits(const ob_call *call, const ob_unary *op);
OB_MUST_USE ob_error *ob_quick_clamp(ob_call *call, const ob_unary *op);

// For an input of bytes and a quantised output with one scale: each byte's estimate is given.
OB_MUST_USE ob_error *ob_quick_lookup(ob_call *call, const ob_estimate *by_byte, double terms);
