// The family's kernels, for its table.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_conv_2d(ob_call *call);
ob_error *ob_depthwise_conv_2d(ob_call *call);
ob_error *ob_transpose_conv(ob_call *call);
ob_error *ob_conv_3d(ob_call *call);
ob_error *ob_conv_3d_transpose(ob_call *call);
ob_error *ob_fully_connected(ob_call *call);
ob_error *ob_batch_matmul(ob_call *call);
ob_error *ob_average_pool_2d(ob_call *call);
ob_error *ob_max_pool_2d(ob_call *call);
ob_error *ob_l2_pool_2d(ob_call *call);
ob_error *ob_max_pool_with_winners(ob_call *call);
ob_error *ob_max_unpool(ob_call *call);
bool ob_max_unpool_accepts(const ob_call *call, const ob_array *actual);

ob_error *ob_rfft2d(ob_call *call);
ob_error *ob_real_part(ob_call *call);
ob_error *ob_imaginary_part(ob_call *call);
ob_error *ob_complex_abs(ob_call *call);
