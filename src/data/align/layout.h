// Where a tensor's elements lie in a layer that has its channels elsewhere.
#pragma once

#include "data/align/align.h"

ob_shape ob_layout_shape(const ob_shape *shape, ob_layout layout); // as the layer would have it

ob_shape ob_shape_squeezed(const ob_shape *shape); // without its axes of size 1

// Whether it moves no element, as when there is one channel.
bool ob_layout_is_idle(const ob_shape *shape, ob_layout layout);

// Whether a layer's shape is the tensor's in this layout, but for axes of size 1.
bool ob_layout_explains(const ob_shape *shape, ob_layout layout, const ob_shape *stated);

// Each layout transposes a stack of matrices.
typedef struct ob_transposition {
  size_t rows, columns;
} ob_transposition;

ob_transposition ob_layout_transposition(const ob_shape *shape, ob_layout layout);

// The layer's index of one of the tensor's elements.
static inline size_t ob_transposed_index(ob_transposition moves, size_t index) {
  if (moves.rows == 1 || moves.columns == 1) return index;
  size_t within = index % (moves.rows * moves.columns);
  return index - within + within % moves.columns * moves.rows + within / moves.columns;
}

// A layer's values under the type of a reading.
ob_array ob_layer_view(const ob_dumped *layer, const ob_array *loaded, ob_dtype dtype);

ob_dtype ob_other_sign(ob_dtype dtype); // of 8 and 16 bits; any other type stays
