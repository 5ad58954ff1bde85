#include "formats/onnx/movement/lowerings.h"

typedef struct row {
  void (*lower)(ob_lowering *lowering); // may be NULL
} row;

// These ops are defined on real values, so with quantisation linked to them they rescale.
static void lower_row(ob_lowering *lowering) {
  const row *own = lowering->data;
  ob_lower_set_text(lowering, "moves", "reals");
  if (own->lower) own->lower(lowering);
}

#define ROW(name, kind, lower)                                                                     \
  {                                                                                                \
    name, kind, lower_row, &(const row) {                                                          \
      lower                                                                                        \
    }                                                                                              \
  }

const ob_onnx_op ob_onnx_movement_ops[] = {
    {"Constant", "constant"},
    ROW("ConstantOfShape", "fill", ob_lower_constant_of_shape),
    ROW("Identity", "identity", NULL),
    ROW("Dropout", "dropout", ob_lower_dropout),
    ROW("Shape", "shape", ob_lower_to_int64),
    ROW("Size", "size", ob_lower_to_int64),
    ROW("Reshape", "reshape", ob_lower_reshape),
    ROW("Flatten", "flatten", NULL),
    ROW("Squeeze", "squeeze", ob_lower_with_axes),
    ROW("Unsqueeze", "expand_dims", ob_lower_with_axes),
    ROW("Transpose", "transpose", ob_lower_transpose),
    ROW("Expand", "broadcast_to", ob_lower_expand),
    ROW("Tile", "tile", NULL),
    ROW("ReverseSequence", "reverse_sequence", ob_lower_reverse_sequence),
    ROW("DepthToSpace", "depth_to_space", ob_lower_blocks),
    ROW("SpaceToDepth", "space_to_depth", ob_lower_blocks),
    ROW("NonZero", "where", ob_lower_non_zero),
    ROW("OneHot", "one_hot", ob_lower_one_hot),
    ROW("Range", "range", ob_lower_range),
    ROW("EyeLike", "eye_like", ob_lower_typed),
    ROW("Trilu", "trilu", NULL),
    ROW("com.microsoft:Trilu", "trilu", NULL),

    ROW("Concat", "concatenation", ob_lower_concat),
    ROW("com.microsoft:QLinearConcat", "concatenation", ob_lower_quantized_concat),
    ROW("Split", "split", ob_lower_split),
    ROW("Slice", "strided_slice", ob_lower_slice),
    ROW("Pad", "pad", ob_lower_pad),
    ROW("CenterCropPad", "center_crop_pad", ob_lower_center_crop_pad),
    ROW("Gather", "gather", ob_lower_indexed),
    ROW("GatherElements", "gather_elements", ob_lower_indexed),
    ROW("GatherND", "gather_nd", ob_lower_indexed),
    ROW("com.microsoft:GatherND", "gather_nd", ob_lower_indexed),
    ROW("com.microsoft:GatherBlockQuantized", "gather_blocks", ob_lower_gather_blocks),
    ROW("Scatter", "scatter_elements", ob_lower_indexed),
    ROW("ScatterElements", "scatter_elements", ob_lower_indexed),
    ROW("ScatterND", "scatter_slices", ob_lower_indexed),
    ROW("TensorScatter", "cache_update", NULL),
    ROW("Compress", "compress", NULL),

    ROW("ReduceMean", "mean", ob_lower_reduction),
    ROW("ReduceSum", "sum", ob_lower_reduction),
    ROW("ReduceProd", "reduce_prod", ob_lower_reduction),
    ROW("ReduceMax", "reduce_max", ob_lower_reduction),
    ROW("ReduceMin", "reduce_min", ob_lower_reduction),
    ROW("ReduceL1", "reduce_l1", ob_lower_reduction),
    ROW("ReduceL2", "reduce_l2", ob_lower_reduction),
    ROW("ReduceSumSquare", "reduce_sum_square", ob_lower_reduction),
    ROW("ReduceLogSum", "reduce_log_sum", ob_lower_reduction),
    ROW("ReduceLogSumExp", "reduce_log_sum_exp", ob_lower_reduction),
    ROW("com.microsoft:QLinearReduceMean", "mean", ob_lower_quantized_mean),
    ROW("CumSum", "cumsum", NULL),
    ROW("CumProd", "cumprod", NULL),
    ROW("LogCumSumExp", "log_cumsum_exp", ob_lower_scan),
    ROW("ArgMax", "arg_max", ob_lower_arg_extreme),
    ROW("ArgMin", "arg_min", ob_lower_arg_extreme),
    ROW("TopK", "topk_v2", ob_lower_top_k),
    ROW("Unique", "unique", ob_lower_unique),

    ROW("Resize", "resize", ob_lower_resize),
    ROW("Upsample", "resize", ob_lower_upsample),
    ROW("GridSample", "grid_sample", ob_lower_grid_sample),
    ROW("com.microsoft:GridSample", "grid_sample", ob_lower_grid_sample),
    ROW("AffineGrid", "affine_grid", NULL),
    ROW("RoiAlign", "roi_align", ob_lower_roi_align),
    {0},
};
