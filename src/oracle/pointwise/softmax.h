// SOFTMAX and LOG_SOFTMAX, along the last axis.
#pragma once

#include "oracle/pointwise/elements.h"

// An op, decoded.
typedef struct ob_softmax {
  size_t rows, depth;
  float beta;
  bool is_logarithm;
  ob_dtype dtype, output_dtype;
  ob_grid input, output; // meaningful if `is_quantised`
  bool is_quantised;     // the input and the output have one scale each
} ob_softmax;

// For a quantised op that is call->memo.
void ob_softmax_offer(ob_call *call, const ob_softmax *op);
