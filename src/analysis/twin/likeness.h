// Whether two arrays hold the same values, whatever the order of their axes.
#pragma once

#include "data/align/layout.h"
#include "graph/quant.h"

// Take an array's elements as having the shape `view`, then put the axes in `order`.
// With rank 0 the elements stay as they are.
typedef struct ob_reorder {
  ob_shape view;
  int order[OB_MAX_RANK];
} ob_reorder;

ob_reorder ob_reorder_usual(const ob_shape *shape, ob_layout layout);
bool ob_reorder_next(ob_reorder *reorder); // the next order of the same view; false after the last
bool ob_reorder_moves(const ob_reorder *reorder);
ob_shape ob_reorder_shape(const ob_reorder *reorder);

// Real values, reordered, as a tensor of this type and shape holds them. `quant` may be NULL.
ob_array ob_reorder_into(const ob_reorder *reorder, const ob_array *reals, ob_dtype dtype,
                         const ob_quant *quant, const ob_shape *shape, ob_arena *arena);

// The array itself unless it is quantised. NULL data if its parameters don't fit its shape.
ob_array ob_array_as_reals(const ob_array *array, const ob_quant *quant, ob_arena *arena);

// An array's values, and statistics that no reordering changes. These leave out the huge negative
// numbers of attention masks, which would drown all else.
typedef struct ob_digest {
  ob_shape shape;
  const float *values; // NULL if the array is not known
  size_t count;
  double mean, deviation, rms;
} ob_digest;

ob_digest ob_digest_of(const ob_array *reals, ob_arena *arena);
bool ob_digests_agree(const ob_digest *a, const ob_digest *b, double tolerance);

// Distances are the rms of the differences, as a share of the deviation of `to`. Unrelated arrays
// are about 1.4 apart. Both need arrays of one size.
double ob_digest_distance(const ob_digest *from, const ob_reorder *reorder, const ob_digest *to);

// The order that brings `from` closest, and an estimate of that distance; infinite beyond `limit`.
double ob_digest_reorder(const ob_digest *from, const ob_digest *to, double limit,
                         ob_reorder *out_reorder);
