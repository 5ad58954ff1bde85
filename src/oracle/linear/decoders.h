// The parts of ob_geometry_decode.
#pragma once

#include "oracle/linear/geometry.h"

typedef struct ob_weight_axes {
  int output, first_spatial, input;
} ob_weight_axes;

typedef struct ob_decoding {
  const ob_node *node;
  const ob_operand *wanted_output; // the operand that states the result's shape, or NULL
  const ob_shape *stored_output;
  ob_weight_axes weight_axes; // of a convolution, unless it has `taps_last`
  ob_arena *arena;
} ob_decoding;

// They complete a geometry that has its form, operands and factors.
ob_error *ob_decode_convolution(const ob_decoding *from, ob_geometry *op);
ob_error *ob_decode_pool(const ob_decoding *from, ob_geometry *op);
ob_error *ob_decode_fully_connected(const ob_decoding *from, ob_geometry *op);
ob_error *ob_decode_matmul(const ob_decoding *from, ob_geometry *op);
