// The pointwise kernels that are not plain unary or binary functions.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_compute_add_n(ob_call *call);
ob_error *ob_compute_mean_n(ob_call *call);
ob_error *ob_compute_extreme_n(ob_call *call); // its data is ob_binary_maximum or ob_binary_minimum

// The whole part of a power of a plain integer, with an exponent of any type.
ob_error *ob_compute_integer_power(ob_call *call);

// A comparison's data is the set of outcomes for which it is true.
enum { OB_LESS = 1 << 0, OB_EQUAL = 1 << 1, OB_GREATER = 1 << 2, OB_UNORDERED = 1 << 3 };
ob_error *ob_compute_comparison(ob_call *call);
ob_error *ob_compute_is_nan(ob_call *call);
ob_error *ob_compute_is_inf(ob_call *call);

ob_error *ob_compute_select(ob_call *call);    // a vector of conditions picks along the first axis
ob_error *ob_compute_select_v2(ob_call *call); // all three inputs broadcast

ob_error *ob_compute_cast(ob_call *call);
bool ob_cast_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_compute_quantize(ob_call *call);
ob_error *ob_compute_dequantize(ob_call *call);
ob_error *ob_compute_fake_quant(ob_call *call);

// The outputs are the bytes, their scale and their zero point.
ob_error *ob_compute_dynamic_quantize(ob_call *call);
bool ob_dynamic_quantize_accepts(const ob_call *call, const ob_array *actual);

// To tiny floats, and from them. Operands: the values, the scales, perhaps the zero points.
ob_error *ob_compute_quantize_float(ob_call *call);
bool ob_quantize_float_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_compute_dequantize_float(ob_call *call);

ob_error *ob_compute_softmax(ob_call *call);
ob_error *ob_compute_log_softmax(ob_call *call);
ob_error *ob_compute_hardmax(ob_call *call);

ob_error *ob_compute_likelihood_loss(ob_call *call);
ob_error *ob_compute_cross_entropy_loss(ob_call *call); // output 1, if any, is the log_softmax

ob_error *ob_compute_pack_codes(ob_call *call);
ob_error *ob_compute_unpack_codes(ob_call *call); // operand 1 is the count of codes in a row
ob_error *ob_compute_dequantize_blocks(ob_call *call);
