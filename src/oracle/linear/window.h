// The geometry of a window that slides over the spatial axes of a tensor. Its attributes:
//   channels_first        the tensor is [batch][channel][spatial...], not channels-last
//   strides, dilations    one per spatial axis
//   padding               valid; same or same_lower, with an odd cell after or before; or explicit
//   pads                  for explicit: all amounts before, then all after
//   ceil_mode             a last window may overhang the padding, if it starts before the input
//   ends output_padding        a transposed window's further outputs after the end
#pragma once

#include "oracle/kernel.h"

enum { OB_WINDOW_AXES = 3 };

// Tap k of output o reads input o * stride + k * dilation - pad. In a transposed window the two
// sides trade places: tap k of input i adds to output i * stride + k * dilation - pad.
typedef struct ob_window_axis {
  int64_t input, output; // lengths
  int64_t size, stride, dilation;
  int64_t pad, pad_after; // before the first element, and after the last
} ob_window_axis;

typedef struct ob_window {
  ob_window_axis axes[OB_WINDOW_AXES]; // outermost first; leading ones of length 1 fill up
  bool is_transposed;
  bool channels_first;
} ob_window;

// One tap at each of `length` positions: the rows of a matrix.
ob_window ob_window_of_rows(int64_t length);

// For an input of rank 3 to 5. `sizes` has one entry per spatial axis.
OB_MUST_USE ob_error *ob_window_decode(const ob_node *node, const ob_shape *input,
                                       const int64_t *sizes, ob_window *out_window);

// The same for a transposed window. With `lengths` NULL the output is as long as the padding makes
// it or, without `output_padding`, as `stored` says if that also fits.
OB_MUST_USE ob_error *ob_window_decode_spread(const ob_node *node, const ob_shape *input,
                                              const int64_t *sizes, const int64_t *lengths,
                                              const ob_shape *stored, ob_window *out_window);

// The input's batch and rank, the window's outputs, and `channels`.
ob_shape ob_window_output_shape(const ob_window *window, const ob_shape *input, int64_t channels);

size_t ob_window_input_count(const ob_window *window);
size_t ob_window_output_count(const ob_window *window);

// How far the last window reaches past the padding; negative if it leaves input over.
int64_t ob_window_excess(const ob_window_axis *axis);

// Where a tap of an output pixel lies along each axis of the input; not for a transposed window.
void ob_window_tap(const ob_window *window, size_t output, size_t tap, int64_t *out_places);

// The input pixel at those places. False in the padding.
bool ob_window_pixel(const ob_window *window, const int64_t *places, size_t *out_pixel);
