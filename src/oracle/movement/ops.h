// The kernels behind the rows of table.c, by file.
#pragma once

#include "oracle/kernel.h"

// shapes.c
ob_error *ob_reshape(ob_call *call);
ob_error *ob_squeeze(ob_call *call);
ob_error *ob_expand_dims(ob_call *call);
ob_error *ob_flatten(ob_call *call);
ob_error *ob_identity(ob_call *call);
ob_error *ob_dropout(ob_call *call);
ob_error *ob_bitcast(ob_call *call);
ob_error *ob_shape_of(ob_call *call);
ob_error *ob_size_of(ob_call *call);
ob_error *ob_rank_of(ob_call *call);
ob_error *ob_broadcast_args(ob_call *call);

// generate.c
ob_error *ob_constant(ob_call *call);
ob_error *ob_fill(ob_call *call);
ob_error *ob_zeros_like(ob_call *call);
ob_error *ob_one_hot(ob_call *call);
ob_error *ob_where(ob_call *call);
ob_error *ob_matrix_diag(ob_call *call);
ob_error *ob_matrix_set_diag(ob_call *call);
ob_error *ob_eye_like(ob_call *call);
ob_error *ob_triangle(ob_call *call);

// range.c
ob_error *ob_range(ob_call *call);
ob_error *ob_float_range(ob_call *call);
bool ob_float_range_accepts(const ob_call *call, const ob_array *actual);

// rearrange.c
ob_error *ob_transpose(ob_call *call);
ob_error *ob_broadcast_to(ob_call *call);
ob_error *ob_tile(ob_call *call);
ob_error *ob_reverse(ob_call *call);
ob_error *ob_reverse_sequence(ob_call *call);

// pad.c
ob_error *ob_center_crop_pad(ob_call *call);
ob_error *ob_pad(ob_call *call);
ob_error *ob_mirror_pad(ob_call *call);

// blocks.c
ob_error *ob_space_to_depth(ob_call *call);
ob_error *ob_depth_to_space(ob_call *call);
ob_error *ob_space_to_batch(ob_call *call);
ob_error *ob_batch_to_space(ob_call *call);

// slice.c
ob_error *ob_slice(ob_call *call);
ob_error *ob_strided_slice(ob_call *call);
ob_error *ob_split(ob_call *call);
ob_error *ob_split_v(ob_call *call);
ob_error *ob_unpack(ob_call *call);
ob_error *ob_dynamic_update_slice(ob_call *call);

// join.c
ob_error *ob_concatenation(ob_call *call);
ob_error *ob_pack(ob_call *call);

// indexed.c
ob_error *ob_gather(ob_call *call);
ob_error *ob_gather_nd(ob_call *call);
ob_error *ob_embedding_lookup(ob_call *call);
ob_error *ob_scatter_nd(ob_call *call);
ob_error *ob_segment_fold(ob_call *call);
ob_error *ob_sparse_to_dense(ob_call *call);
ob_error *ob_scatter_slices(ob_call *call);

// updates.c
ob_error *ob_gather_elements(ob_call *call);
ob_error *ob_scatter_elements(ob_call *call);
ob_error *ob_cache_update(ob_call *call);
ob_error *ob_compress(ob_call *call);

// gather_blocks.c
ob_error *ob_gather_blocks(ob_call *call);

// reduce.c
ob_error *ob_reduce(ob_call *call);

// scan.c
ob_error *ob_cumsum(ob_call *call);
ob_error *ob_cumprod(ob_call *call);
ob_error *ob_log_cumsum_exp(ob_call *call);

// norms.c
ob_error *ob_reduce_norm(ob_call *call);

// ranking.c
ob_error *ob_arg_max(ob_call *call);
ob_error *ob_arg_min(ob_call *call);
bool ob_arg_extreme_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_top_k(ob_call *call);
bool ob_top_k_accepts(const ob_call *call, const ob_array *actual);

// unique.c
ob_error *ob_unique(ob_call *call);

// resize_nearest.c
ob_error *ob_resize_nearest(ob_call *call);
bool ob_resize_nearest_accepts(const ob_call *call, const ob_array *actual);

// resize_bilinear.c
ob_error *ob_resize_bilinear(ob_call *call);

// resample.c, resample_nearest.c
ob_error *ob_resize_axes(ob_call *call);
bool ob_resize_axes_accepts(const ob_call *call, const ob_array *actual);

// grid.c
ob_error *ob_grid_sample(ob_call *call);
ob_error *ob_affine_grid(ob_call *call);

// roi_align.c
ob_error *ob_roi_align(ob_call *call);
