// The `lower` functions of the pointwise ops.
#pragma once

#include "formats/onnx/lower.h"

// Real attributes and their defaults; one without a name ends the list.
typedef struct ob_default {
  const char *name;
  double value;
} ob_default;

// In elementwise.c.
void ob_lower_defaults(ob_lowering *lowering); // its data is a list of ob_default
void ob_lower_binary(ob_lowering *lowering);
void ob_lower_prelu(ob_lowering *lowering);
void ob_lower_to_bool(ob_lowering *lowering);
void ob_lower_is_inf(ob_lowering *lowering);
void ob_lower_where(ob_lowering *lowering);
void ob_lower_variadic(ob_lowering *lowering); // its data is the kind for two inputs
void ob_lower_mod(ob_lowering *lowering);
void ob_lower_pow(ob_lowering *lowering);
void ob_lower_bit_shift(ob_lowering *lowering);
void ob_lower_clip(ob_lowering *lowering);
void ob_lower_gelu(ob_lowering *lowering);
void ob_lower_fast_gelu(ob_lowering *lowering);
void ob_lower_softmax(ob_lowering *lowering);
void ob_lower_bias_softmax(ob_lowering *lowering);

// The axis of a softmax as that version of ONNX has it.
void ob_lower_softmax_axis(ob_lowering *lowering, int64_t opset);

// In conversion.c.
void ob_lower_cast(ob_lowering *lowering);
void ob_lower_cast_like(ob_lowering *lowering);
void ob_lower_bit_cast(ob_lowering *lowering);
void ob_lower_quantize(ob_lowering *lowering);
void ob_lower_dequantize(ob_lowering *lowering);
void ob_lower_dynamic_quantize(ob_lowering *lowering);
void ob_lower_packing(ob_lowering *lowering);
void ob_lower_dequantize_packed(ob_lowering *lowering);
void ob_lower_qlinear_unary(ob_lowering *lowering); // its data is a list of ob_default, or NULL
void ob_lower_qlinear_binary(ob_lowering *lowering);
void ob_lower_qlinear_where(ob_lowering *lowering);
void ob_lower_qlinear_softmax(ob_lowering *lowering);
