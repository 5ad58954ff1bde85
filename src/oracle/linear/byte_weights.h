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

  bool are_quads; // int8_t for multiply_quads; otherwise int16_t
  const void *packed;
  size_t group_size; // in bytes
  const int32_t *totals,
      *sizes; // per channel: the sum of the weights, and of their absolute values
} ob_byte_weights;

// For an op that ob_taps_suit, whose batches share their weights. They last as long as the call.
const ob_byte_weights *ob_byte_weights_of(const ob_call *call, const ob_geometry *op);

// One channel's weights less their zero point, tap by tap.
void ob_byte_filter(const ob_geometry *op, size_t channel, int16_t *out_terms);
