// Any convolution, matrix product or pool, decoded from its node and operands: which input and
// weight meet in which result. Kernels and defect hypotheses share it, so neither knows layouts.
#pragma once

#include "oracle/activation.h"
#include "oracle/linear/contraction.h"

// Runtimes round by the kernel that they pick, and they pick by this.
typedef enum ob_form {
  OB_FORM_CONVOLUTION,
  OB_FORM_DEPTHWISE,
  OB_FORM_TRANSPOSED,
  OB_FORM_FULLY_CONNECTED,
  OB_FORM_MATMUL,
  OB_FORM_POOL,
} ob_form;

typedef enum ob_pooling {
  OB_POOL_MEAN,
  OB_POOL_MAXIMUM,
  OB_POOL_ROOT_MEAN_SQUARE,
  OB_POOL_NORM, // (sum of |x|^power)^(1 / power)
} ob_pooling;

enum { OB_NO_AXIS = -1 };

// With weights, the result is alpha * contraction + beta * bias + residual, before any activation.
// A pool has a group for each channel, with one input and one output.
typedef struct ob_geometry {
  ob_form form;
  const ob_operand *input;
  const ob_operand *weights, *bias, *residual; // each may be NULL; the last has the result's shape
  ob_contraction contraction;
  ob_shape output_shape;
  int spatial_rank;       // how many of the window's last axes are the tensors'; 0 in a product
  int first_spatial_axis; // of the input and the result
  int input_channel_axis; // the one that is summed over
  // The axes of output channels. A product with a vector for weights has OB_NO_AXIS.
  int output_channel_axis, weight_channel_axis;
  double alpha, beta;
  bool bias_varies_by_row; // a product's bias is broadcast to its result; others are per channel
  // Whether an integer bias means what its scale says. If not, it counts in accumulator units.
  bool bias_has_own_scale;
  // The op is defined on dequantised values, however its operands and its result are quantised.
  bool takes_any_quantization;
  ob_activation activation;

  ob_pooling pooling;
  double power;
  bool counts_padding; // toward a mean's divisor; never the overhang of `ceil_mode`
} ob_geometry;

bool ob_kind_has_geometry(const char *kind);
bool ob_kind_has_weights(const char *kind); // operands: input, weights, bias

// Needs the shapes of the operands and the values of an output shape; absent ones have NULL data.
// `stored_output` is the result's shape as the file states it, perhaps stale. The geometry points
// into `operands` and `arena`.
OB_MUST_USE ob_error *ob_geometry_decode(const ob_node *node, const ob_operand *operands,
                                         size_t operand_count, const ob_shape *stored_output,
                                         ob_arena *arena, ob_geometry *out_geometry);

// The same for a kernel.
OB_MUST_USE ob_error *ob_geometry_of_call(const ob_call *call, ob_geometry *out_geometry);

// For a kernel that rearranges its operands into those of another kind.
OB_MUST_USE ob_error *ob_geometry_as(const char *kind, const ob_call *call,
                                     const ob_operand *operands, size_t operand_count,
                                     ob_geometry *out_geometry);

// A matrix's rows are its pixels. Pixels and taps are numbered in row-major order.
typedef struct ob_place {
  size_t batch, pixel, channel;
} ob_place;

ob_place ob_geometry_locate(const ob_geometry *geometry, size_t result_index);

// Indices into the operands. `place` is in the input for the first, and in the result for the
// others; `input` counts within the channel's group.
size_t ob_geometry_input_index(const ob_geometry *geometry, ob_place place);
size_t ob_geometry_weight_index(const ob_geometry *geometry, ob_place place, size_t tap,
                                size_t input);
size_t ob_geometry_bias_index(const ob_geometry *geometry, ob_place place);
