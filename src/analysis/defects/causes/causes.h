// The kernel defects: a file each, and a row in search.c.
#pragma once

#include "analysis/defects/inquiry.h"
#include "analysis/defects/norms.h"
#include "analysis/defects/sums.h"

extern const ob_defect ob_defect_activation, ob_defect_attribute, ob_defect_bias,
    ob_defect_broadcast, ob_defect_cancellation, ob_defect_fp16_overflow,
    ob_defect_integer_overflow, ob_defect_layout, ob_defect_non_finite, ob_defect_op_skipped,
    ob_defect_padding_value, ob_defect_partial_sum, ob_defect_partial_write,
    ob_defect_per_channel_scale, ob_defect_resize_convention, ob_defect_saturation, ob_defect_scale,
    ob_defect_signedness, ob_defect_truncation, ob_defect_window_geometry, ob_defect_zero_point;

// The remedy of a defect that no change to the model avoids.
#define OB_KEEP_OFF "keep this op off that backend, and send its maker this report"
#define OB_OR_KEEP_OFF "; or " OB_KEEP_OFF
