// Weights of 8 bits less their zero points, packed for simd.h once for each node.
#pragma once

#include "oracle/cache.h"
#include "oracle/linear/geometry.h"

typedef struct ob_byte_weights {
  ob_prepared prepared;
  ob_contraction shape; // these four are what it was made from
  const void *source;
  const int64_t *zero_points;
  size_t zero_point_count;

  const int16_t *packed;
  size_t group_size; // of `packed`; a depthwise op has no groups there
  const int32_t *totals,
      *sizes; // per channel: the sum of the weights, and of their absolute values
} ob_byte_weights;

// For an op that ob_taps_suit, whose batches share their weights. They last as long as the call.
const ob_byte_weights *ob_byte_weights_of(const ob_call *call, const ob_geometry *op);

// Where a channel's weights are in `packed`. Its terms count the taps, and the inputs within each.
typedef struct ob_packed_filter {
  size_t first;
  size_t next, pair; // from an even term to the odd one after it, and to the even one after that
} ob_packed_filter;

ob_packed_filter ob_byte_weights_filter(const ob_byte_weights *weights, size_t channel);

static inline size_t ob_packed_place(ob_packed_filter filter, size_t term) {
  return filter.first + term / 2 * filter.pair + term % 2 * filter.next;
}
