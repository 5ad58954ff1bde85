// What the pools' definition shares with their rules.
#pragma once

#include "oracle/linear/geometry.h"

typedef struct ob_pool {
  ob_geometry geometry;
  double cells;          // the most in any window
  const double *centred; // the statistic of stored values less the zero point
} ob_pool;

// The cells of one window that lie in the input: along each axis, first + k * dilation.
typedef struct ob_cells {
  size_t first[OB_WINDOW_AXES], counts[OB_WINDOW_AXES];
  size_t count;
  double divisor; // of a mean
} ob_cells;

ob_cells ob_pool_cells(const ob_geometry *op, size_t output_pixel);

// The input pixel of a window's cell, in row-major order.
size_t ob_pool_pixel(const ob_geometry *op, const ob_cells *cells, size_t index);

// For a quantised result; the call's memo is the ob_pool. Returns whether there is only one right
// result, which ob_pool_store_maximum then gives.
bool ob_pool_offer_rules(ob_call *call);
OB_MUST_USE ob_error *ob_pool_store_maximum(ob_call *call);

// Output 1 of a max pool: where each maximum is in the whole input. With `storage_order` 1, the
// spatial axes count in column-major order.
OB_MUST_USE ob_error *ob_pool_indices(ob_call *call, const ob_pool *pool);

// The `accepts` of a max pool.
bool ob_max_pool_accepts(const ob_call *call, const ob_array *actual);
