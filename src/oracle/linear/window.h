// The geometry of a window that slides over the spatial axes of a channels-last tensor.
#pragma once

#include "oracle/kernel.h"

enum { OB_WINDOW_AXES = 3 };

// Tap k of output o reads input o * stride + k * dilation - pad. In a transposed window the two
// sides trade places: tap k of input i adds to output i * stride + k * dilation - pad.
typedef struct ob_window_axis {
  int64_t input, output; // lengths
  int64_t size, stride, dilation;
  int64_t pad; // before the first element
} ob_window_axis;

typedef struct ob_window {
  ob_window_axis axes[OB_WINDOW_AXES]; // outermost first; leading ones of length 1 fill up
  bool is_transposed;
} ob_window;

// One tap at each of `length` positions: the rows of a matrix.
ob_window ob_window_of_rows(int64_t length);

// Reads `padding`, `strides` and `dilations` for an input whose rank is 4 or 5. `sizes` has one
// entry per spatial axis.
OB_MUST_USE ob_error *ob_window_decode(const ob_node *node, const ob_shape *input,
                                       const int64_t *sizes, ob_window *out_window);

// The same for a transposed window. With `lengths` NULL the output is as long as the padding makes
// it, or as the output tensor says if that also fits.
OB_MUST_USE ob_error *ob_window_decode_transposed(const ob_call *call, const int64_t *sizes,
                                                  const int64_t *lengths, ob_window *out_window);

// The input's batch and rank, the window's outputs, and `channels`.
ob_shape ob_window_output_shape(const ob_window *window, const ob_shape *input, int64_t channels);

size_t ob_window_input_count(const ob_window *window);
size_t ob_window_output_count(const ob_window *window);

// Refuses an op that would take hours.
OB_MUST_USE ob_error *ob_check_term_count(double terms);
