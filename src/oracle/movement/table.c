#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/ops.h"

#define INPUT(index) (1U << (index))

// The last arguments are those of an ob_mover.
#define ROW(kind, inputs, cause, shaping, ...)                                                     \
  {                                                                                                \
    kind, ob_move, inputs, 1, cause, .shape_inputs = (shaping), .data = &(const ob_mover) {        \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }
// An op that only moves values differs from its definition only if a backend stores them in a
// shorter format.
#define MOVER(kind, compute, inputs, shaping)                                                      \
  ROW(kind, inputs, OB_REDUCED_PRECISION, shaping, compute)
#define FOLD(kind, compute, inputs, shaping, ...)                                                  \
  ROW(kind, inputs, OB_ACCUMULATION_ORDER, shaping, compute, __VA_ARGS__)

const ob_op ob_movement_ops[] = {
    MOVER("reshape", ob_reshape, 1, INPUT(1)),
    MOVER("squeeze", ob_squeeze, 1, INPUT(1)),
    MOVER("flatten", ob_flatten, 1, 0),
    MOVER("identity", ob_identity, 1, 0),
    {"dropout", ob_dropout, 1, 1, OB_REDUCED_PRECISION},
    MOVER("expand_dims", ob_expand_dims, 2, INPUT(1)),
    MOVER("densify", ob_identity, 1, 0),
    MOVER("bitcast", ob_bitcast, 1, 0),
    MOVER("broadcast_args", ob_broadcast_args, 2, 0),
    {"shape", ob_shape_of, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    {"size", ob_size_of, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    {"rank", ob_rank_of, 1, 1, .flags = OB_OP_SHAPE_ONLY},

    {"constant", ob_constant, 0, 1, OB_REDUCED_PRECISION},
    {"zeros_like", ob_zeros_like, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    MOVER("fill", ob_fill, 2, INPUT(0)),
    {"range", ob_range, 3, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = INPUT(0) | INPUT(1) | INPUT(2)},
    {"float_range", ob_float_range, 3, 1, OB_ACCUMULATION_ORDER, OB_OP_DATA_SHAPED,
     INPUT(0) | INPUT(1) | INPUT(2), ob_float_range_accepts},
    MOVER("one_hot", ob_one_hot, 3, INPUT(1)),
    {"where", ob_where, 1, 1, .flags = OB_OP_DATA_SHAPED, .shape_inputs = INPUT(0)},
    {"eye_like", ob_eye_like, 1, 1, .flags = OB_OP_SHAPE_ONLY},
    ROW("trilu", 1, OB_REDUCED_PRECISION, 0, ob_triangle, .skill = OB_NEEDS_REALS),
    MOVER("matrix_diag", ob_matrix_diag, 1, 0),
    MOVER("matrix_set_diag", ob_matrix_set_diag, 2, 0),

    MOVER("transpose", ob_transpose, 1, INPUT(1)),
    MOVER("broadcast_to", ob_broadcast_to, 2, INPUT(1)),
    MOVER("tile", ob_tile, 2, INPUT(1)),
    MOVER("reverse_v2", ob_reverse, 2, 0),
    MOVER("reverse_sequence", ob_reverse_sequence, 2, 0),
    MOVER("pad", ob_pad, 2, INPUT(1) | INPUT(3)),
    MOVER("mirror_pad", ob_mirror_pad, 2, INPUT(1) | INPUT(3)),
    MOVER("center_crop_pad", ob_center_crop_pad, 2, INPUT(1) | INPUT(2)),

    MOVER("space_to_depth", ob_space_to_depth, 1, 0),
    MOVER("depth_to_space", ob_depth_to_space, 1, 0),
    MOVER("space_to_batch_nd", ob_space_to_batch, 3, INPUT(1) | INPUT(2)),
    MOVER("batch_to_space_nd", ob_batch_to_space, 3, INPUT(1) | INPUT(2)),

    MOVER("slice", ob_slice, 3, INPUT(1) | INPUT(2)),
    MOVER("strided_slice", ob_strided_slice, 4, INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4)),
    MOVER("split", ob_split, 2, INPUT(1)),
    MOVER("split_v", ob_split_v, 3, INPUT(1) | INPUT(2)),
    MOVER("unpack", ob_unpack, 1, 0),
    MOVER("dynamic_update_slice", ob_dynamic_update_slice, 3, 0),
    FOLD("concatenation", ob_concatenation, 1, 0, .skill = OB_RESCALES),
    MOVER("pack", ob_pack, 1, 0),

    MOVER("gather", ob_gather, 2, 0),
    MOVER("gather_nd", ob_gather_nd, 2, 0),
    MOVER("gather_elements", ob_gather_elements, 2, 0),
    MOVER("compress", ob_compress, 2, INPUT(1)),
    MOVER("cache_update", ob_cache_update, 2, 0),
    FOLD("scatter_elements", ob_scatter_elements, 3, 0, .skill = OB_NEEDS_REALS),
    FOLD("scatter_slices", ob_scatter_slices, 3, 0, .skill = OB_NEEDS_REALS),
    {"gather_blocks", ob_gather_blocks, 3, 1, OB_ACCUMULATION_ORDER},
    {"embedding_lookup", ob_embedding_lookup, 2, 1, OB_ACCUMULATION_ORDER},
    MOVER("sparse_to_dense", ob_sparse_to_dense, 4, INPUT(1)),
    FOLD("scatter_nd", ob_scatter_nd, 3, INPUT(2), OB_SUM),
    FOLD("segment_sum", ob_segment_fold, 2, INPUT(1), OB_SUM),
    FOLD("unsorted_segment_sum", ob_segment_fold, 3, INPUT(2), OB_SUM),
    FOLD("unsorted_segment_prod", ob_segment_fold, 3, INPUT(2), OB_PRODUCT),
    FOLD("unsorted_segment_max", ob_segment_fold, 3, INPUT(2), OB_MAXIMUM),
    FOLD("unsorted_segment_min", ob_segment_fold, 3, INPUT(2), OB_MINIMUM),

    FOLD("mean", ob_reduce, 2, INPUT(1), OB_MEAN, .skill = OB_RESCALES),
    FOLD("sum", ob_reduce, 2, INPUT(1), OB_SUM, .skill = OB_RESCALES),
    FOLD("reduce_prod", ob_reduce, 2, INPUT(1), OB_PRODUCT, .skill = OB_NEEDS_REALS),
    FOLD("reduce_max", ob_reduce, 2, INPUT(1), OB_MAXIMUM),
    FOLD("reduce_min", ob_reduce, 2, INPUT(1), OB_MINIMUM),
    FOLD("reduce_any", ob_reduce, 2, INPUT(1), OB_MAXIMUM),
    FOLD("reduce_all", ob_reduce, 2, INPUT(1), OB_MINIMUM),
    FOLD("reduce_l1", ob_reduce_norm, 2, INPUT(1), OB_NORM_L1, .skill = OB_NEEDS_REALS),
    FOLD("reduce_l2", ob_reduce_norm, 2, INPUT(1), OB_NORM_L2, .skill = OB_NEEDS_REALS),
    FOLD("reduce_sum_square", ob_reduce_norm, 2, INPUT(1), OB_SUM_OF_SQUARES,
         .skill = OB_NEEDS_REALS),
    FOLD("reduce_log_sum", ob_reduce_norm, 2, INPUT(1), OB_LOG_OF_SUM, .skill = OB_NEEDS_REALS),
    FOLD("reduce_log_sum_exp", ob_reduce_norm, 2, INPUT(1), OB_LOG_SUM_EXP,
         .skill = OB_NEEDS_REALS),
    FOLD("cumsum", ob_cumsum, 2, 0, .skill = OB_RESCALES),
    FOLD("cumprod", ob_cumprod, 2, 0, .skill = OB_NEEDS_REALS),
    FOLD("log_cumsum_exp", ob_log_cumsum_exp, 2, 0, .skill = OB_NEEDS_REALS),

    {"arg_max", ob_arg_max, 2, 1, OB_SELECTION_TIE, 0, INPUT(1), ob_arg_extreme_accepts},
    {"arg_min", ob_arg_min, 2, 1, OB_SELECTION_TIE, 0, INPUT(1), ob_arg_extreme_accepts},
    {"topk_v2", ob_move, 2, 2, OB_SELECTION_TIE, 0, INPUT(1), ob_top_k_accepts,
     &(const ob_mover){ob_top_k}},
    {"unique", ob_move, 1, 1, .flags = OB_OP_DATA_SHAPED, .shape_inputs = INPUT(0),
     .data = &(const ob_mover){ob_unique}},

    {"resize_nearest_neighbor", ob_resize_nearest, 2, 1, OB_SELECTION_TIE, 0, INPUT(1),
     ob_resize_nearest_accepts},
    {"resize_bilinear", ob_resize_bilinear, 2, 1, OB_ACCUMULATION_ORDER, 0, INPUT(1)},
    {"resize", ob_move, 1, 1, OB_ACCUMULATION_ORDER, 0, INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4),
     ob_resize_axes_accepts, &(const ob_mover){ob_resize_axes}},
    FOLD("grid_sample", ob_grid_sample, 2, 0, .skill = OB_NEEDS_REALS),
    FOLD("affine_grid", ob_affine_grid, 2, INPUT(1), .skill = OB_NEEDS_REALS),
    FOLD("roi_align", ob_roi_align, 3, 0, .skill = OB_NEEDS_REALS),
    {0},
};
