// Softmax and its kin. A row runs along the attribute "axis" (the last if absent) and, with
// "flattens", over all later axes too. An optional second operand is added to the first.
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
  size_t stride;         // between a row's elements
} ob_softmax;

// Sets `rows`, `depth` and `stride`.
OB_MUST_USE ob_error *ob_softmax_lay_out(const ob_node *node, const ob_shape *shape,
                                         ob_softmax *op);

// The index of a row's element.
static inline size_t ob_softmax_index(const ob_softmax *op, size_t row, size_t place) {
  if (op->stride == 1) return row * op->depth + place;
  return (row / op->stride * op->depth + place) * op->stride + row % op->stride;
}

ob_error *ob_compute_log_softmax(ob_call *call);

// For a quantised op that is call->memo.
void ob_softmax_offer(ob_call *call, const ob_softmax *op);
