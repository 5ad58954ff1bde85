// The lowerings behind the rows of table.c, by file.
#pragma once

#include "formats/onnx/lower.h"

// An input, or the attribute that stood for it in earlier opsets.
ob_link ob_link_list(ob_lowering *lowering, int input, const char *attribute);
ob_link ob_link_axis(ob_lowering *lowering, int64_t fallback); // moves `axis` to an operand

// shapes.c
void ob_lower_constant_of_shape(ob_lowering *lowering);
void ob_lower_dropout(ob_lowering *lowering);
void ob_lower_to_int64(ob_lowering *lowering);
void ob_lower_reshape(ob_lowering *lowering);
void ob_lower_with_axes(ob_lowering *lowering);
void ob_lower_transpose(ob_lowering *lowering);
void ob_lower_expand(ob_lowering *lowering);
void ob_lower_non_zero(ob_lowering *lowering);
void ob_lower_one_hot(ob_lowering *lowering);
void ob_lower_range(ob_lowering *lowering);
void ob_lower_blocks(ob_lowering *lowering);
void ob_lower_reverse_sequence(ob_lowering *lowering);

// pieces.c
void ob_lower_concat(ob_lowering *lowering);
void ob_lower_split(ob_lowering *lowering);
void ob_lower_slice(ob_lowering *lowering);
void ob_lower_pad(ob_lowering *lowering);
void ob_lower_center_crop_pad(ob_lowering *lowering);
void ob_lower_indexed(ob_lowering *lowering);
void ob_lower_gather_blocks(ob_lowering *lowering);
void ob_lower_quantized_concat(ob_lowering *lowering);

// reductions.c
void ob_lower_reduction(ob_lowering *lowering);
void ob_lower_quantized_mean(ob_lowering *lowering);
void ob_lower_scan(ob_lowering *lowering);
void ob_lower_arg_extreme(ob_lowering *lowering);
void ob_lower_top_k(ob_lowering *lowering);
void ob_lower_unique(ob_lowering *lowering);

// sampling.c
void ob_lower_resize(ob_lowering *lowering);
void ob_lower_upsample(ob_lowering *lowering);
void ob_lower_grid_sample(ob_lowering *lowering);
void ob_lower_roi_align(ob_lowering *lowering);
