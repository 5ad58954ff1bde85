// How far rounding in a short format moves the result of an op with weights.
#pragma once

#include "oracle/linear/weighted.h"

// Gives output 0 its `noise`. `input` and `weights` are real values that last as long as the call,
// or NULL to dequantise the operands when needed.
void ob_weighted_set_noise(ob_call *call, const ob_geometry *op, const double *input,
                           const double *weights);
