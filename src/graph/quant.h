// Affine quantisation: real = scale * (stored - zero point).
#pragma once

#include "graph/array.h"

// Readers guarantee: `count` is 0 unless the tensor is an integer one; scales are finite and not
// negative; with count > 1 and no blocks, `axis` is valid and its dimension equals `count`.
typedef struct ob_quant {
  size_t count; // of scales and of zero points; 0 if the tensor is not quantised
  const float *scales;
  const int64_t *zero_points;
  int axis;          // the one that has a scale per index, when count > 1
  size_t block_size; // if not 0, each run of this many elements has its own scale
} ob_quant;

// Which scale and zero point apply to an element.
size_t ob_quant_channel(const ob_quant *quant, const ob_shape *shape, size_t index);
bool ob_quant_equal(const ob_quant *a, const ob_quant *b);

// The real values of an array of any numeric type, quantised or not.
double *ob_dequantize(ob_arena *arena, const ob_array *array, const ob_quant *quant);
