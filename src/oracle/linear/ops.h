// The family's kernels, for its table.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_weighted_compute(ob_call *call);
ob_error *ob_pool_compute(ob_call *call);
bool ob_max_pool_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_max_pool_with_winners(ob_call *call);
ob_error *ob_max_unpool(ob_call *call);
bool ob_max_unpool_accepts(const ob_call *call, const ob_array *actual);

ob_error *ob_rfft2d(ob_call *call);
ob_error *ob_real_part(ob_call *call);
ob_error *ob_imaginary_part(ob_call *call);
ob_error *ob_complex_abs(ob_call *call);
