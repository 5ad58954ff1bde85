#include "formats/onnx/linear/lowerings.h"

enum { NONE = OB_ABSENT };

static const ob_quantized_inputs qlinear = {{0, 1, 2}, {3, 4, 5}, 8, 6, 7};
static const ob_quantized_inputs qgemm = {{0, 1, 2}, {3, 4, 5}, 6, 7, 8, OB_FLOAT32};
static const ob_quantized_inputs integer = {{0, NONE, 2}, {1, NONE, 3}, NONE, NONE, NONE, OB_INT32};
static const ob_quantized_inputs to_float = {{0, 2, 4}, {1, 3, 5}, 6, NONE, NONE, OB_FLOAT32};
static const ob_quantized_inputs dynamic = {{0, NONE, NONE}, {1, 2, 3}, 4, NONE, NONE, OB_FLOAT32};

const ob_onnx_op ob_onnx_linear_ops[] = {
    {"Conv", "conv_2d", ob_lower_conv},
    {"ConvTranspose", "transpose_conv", ob_lower_conv_transpose},
    {"QLinearConv", "conv_2d", ob_lower_quantized_conv, &qlinear},
    {"ConvInteger", "conv_2d", ob_lower_quantized_conv, &integer},
    {"DeformConv", "deformable_conv", ob_lower_deform_conv},
    {"CausalConvWithState", "causal_conv", ob_lower_causal_conv},
    {"Col2Im", "columns_to_image", ob_lower_pool},
    {"com.microsoft:QLinearConv", "conv_2d", ob_lower_quantized_conv, &qlinear},
    {"com.microsoft:FusedConv", "conv_2d", ob_lower_fused_conv},

    {"MaxPool", "max_pool_2d", ob_lower_pool},
    {"AveragePool", "average_pool_2d", ob_lower_pool},
    {"LpPool", "norm_pool", ob_lower_pool},
    {"GlobalMaxPool", "max_pool_2d", ob_lower_pool},
    {"GlobalAveragePool", "average_pool_2d", ob_lower_pool},
    {"GlobalLpPool", "norm_pool", ob_lower_pool},
    {"MaxUnpool", "unpool_by_index", ob_lower_pool},
    {"com.microsoft:NhwcMaxPool", "max_pool_2d", ob_lower_nhwc_pool},
    {"com.microsoft:QLinearAveragePool", "average_pool_2d", ob_lower_quantized_pool},
    {"com.microsoft:QLinearGlobalAveragePool", "average_pool_2d", ob_lower_quantized_pool},

    {"Gemm", "batch_matmul", ob_lower_gemm},
    {"MatMul", "batch_matmul", ob_lower_gemm},
    {"QLinearMatMul", "batch_matmul", ob_lower_quantized_product, &qlinear},
    {"MatMulInteger", "batch_matmul", ob_lower_quantized_product, &integer},
    {"GroupedMatMul", "grouped_matmul", ob_lower_gemm},
    {"Einsum", "einsum"},
    {"Det", "determinant"},
    {"com.microsoft:FusedMatMul", "batch_matmul", ob_lower_gemm},
    {"com.microsoft:TransposeMatMul", "batch_matmul", ob_lower_gemm},
    {"com.microsoft:FusedGemm", "batch_matmul", ob_lower_fused_gemm},
    {"com.microsoft:QGemm", "batch_matmul", ob_lower_quantized_product, &qgemm},
    {"com.microsoft:MatMulIntegerToFloat", "batch_matmul", ob_lower_quantized_product, &to_float},
    {"com.microsoft:DynamicQuantizeMatMul", "batch_matmul", ob_lower_dynamic_product, &dynamic},
    {"com.microsoft:MatMulNBits", "packed_matmul", ob_lower_packed_product},

    {"DFT", "dft", ob_lower_dft},
    {"STFT", "stft"},
    {"HannWindow", "cosine_window", ob_lower_hann_window},
    {"HammingWindow", "cosine_window", ob_lower_hamming_window},
    {"BlackmanWindow", "cosine_window", ob_lower_blackman_window},
    {"MelWeightMatrix", "mel_filters", ob_lower_filter_bank},
    {0},
};
