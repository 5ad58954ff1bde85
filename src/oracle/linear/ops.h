// The family's kernels, for its table.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_weighted_compute(ob_call *call);
ob_error *ob_pool_compute(ob_call *call);
bool ob_max_pool_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_max_pool_with_winners(ob_call *call);
ob_error *ob_max_unpool(ob_call *call);
bool ob_max_unpool_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_unpool_by_index(ob_call *call);
ob_error *ob_columns_to_image(ob_call *call);
ob_error *ob_deformable_conv(ob_call *call);
ob_error *ob_causal_conv(ob_call *call);
ob_error *ob_grouped_matmul(ob_call *call);
ob_error *ob_packed_matmul(ob_call *call);
ob_error *ob_einsum(ob_call *call);
ob_error *ob_determinant(ob_call *call);

ob_error *ob_dft(ob_call *call);
ob_error *ob_stft(ob_call *call);
ob_error *ob_cosine_window(ob_call *call);
ob_error *ob_mel_filters(ob_call *call);
ob_error *ob_rfft2d(ob_call *call);
ob_error *ob_real_part(ob_call *call);
ob_error *ob_imaginary_part(ob_call *call);
ob_error *ob_complex_abs(ob_call *call);
