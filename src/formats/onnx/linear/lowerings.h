// The family's lowerings, for its table.
#pragma once

#include "formats/onnx/lower.h"

// A row's data: the positions of a quantised op's inputs. The weights' scale and zero point follow
// the same pattern as the input's.
typedef struct ob_quantized_inputs {
  struct {
    int values, scale, zero_point;
  } input, weights;
  int bias;
  int result_scale, result_zero_point;
  ob_dtype result_type; // if the result has no scale
} ob_quantized_inputs;

// Marks a node as defined on dequantised values, as every ONNX op is.
void ob_lower_mark_dequantized(ob_lowering *lowering);

// Links the operands and the result of the row's ob_quantized_inputs.
void ob_lower_link_quantized(ob_lowering *lowering, int input_axis, int weight_axis);

// ONNX Runtime's `activation` and its parameters become a clamp or a curve.
void ob_lower_fused_activation(ob_lowering *lowering);

void ob_lower_conv(ob_lowering *lowering);
void ob_lower_conv_transpose(ob_lowering *lowering);
void ob_lower_quantized_conv(ob_lowering *lowering);
void ob_lower_fused_conv(ob_lowering *lowering);
void ob_lower_deform_conv(ob_lowering *lowering);
void ob_lower_causal_conv(ob_lowering *lowering);
void ob_lower_pool(ob_lowering *lowering);
void ob_lower_nhwc_pool(ob_lowering *lowering);
void ob_lower_quantized_pool(ob_lowering *lowering);

void ob_lower_gemm(ob_lowering *lowering);
void ob_lower_fused_gemm(ob_lowering *lowering);
void ob_lower_quantized_product(ob_lowering *lowering);
void ob_lower_dynamic_product(ob_lowering *lowering);
void ob_lower_packed_product(ob_lowering *lowering);

void ob_lower_dft(ob_lowering *lowering);
void ob_lower_filter_bank(ob_lowering *lowering);
void ob_lower_hann_window(ob_lowering *lowering);
void ob_lower_hamming_window(ob_lowering *lowering);
void ob_lower_blackman_window(ob_lowering *lowering);
