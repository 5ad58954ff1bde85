#include "oracle/linear/ops.h"

enum { FFT_LENGTHS = 1 << 1, OUTPUT_SHAPE = 1 << 3 };

const ob_op ob_linear_ops[] = {
    {"conv_2d", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER},
    {"depthwise_conv_2d", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER},
    {"transpose_conv", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = OUTPUT_SHAPE},
    {"conv_3d", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER},
    {"conv_3d_transpose", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = OUTPUT_SHAPE},
    {"fully_connected", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER},
    {"batch_matmul", ob_weighted_compute, 2, 1, OB_ACCUMULATION_ORDER},
    {"average_pool_2d", ob_pool_compute, 1, 1, OB_ACCUMULATION_ORDER},
    {"max_pool_2d", ob_pool_compute, 1, 1, OB_ACCUMULATION_ORDER, .accepts = ob_max_pool_accepts},
    {"norm_pool", ob_pool_compute, 1, 1, OB_ACCUMULATION_ORDER},
    {"l2_pool_2d", ob_pool_compute, 1, 1, OB_ACCUMULATION_ORDER},
    {"max_pool_with_winners", ob_max_pool_with_winners, 1, 2, OB_REDUCED_PRECISION},
    {"max_unpool", ob_max_unpool, 2, 1, OB_SELECTION_TIE, .accepts = ob_max_unpool_accepts},
    {"rfft2d", ob_rfft2d, 2, 1, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE, FFT_LENGTHS},
    {"real", ob_real_part, 1, 1, OB_ACCUMULATION_ORDER},
    {"imag", ob_imaginary_part, 1, 1, OB_ACCUMULATION_ORDER},
    {"complex_abs", ob_complex_abs, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
