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

    ROW("Concat", "concatenation", NULL),
    ROW("com.microsoft:QLinearConcat", "concatenation", ob_lower_quantized_concat),
    ROW("Split", "split", ob_lower_split),
    ROW("Slice", "strided_slice", ob_lower_slice),
    ROW("Pad", "pad", ob_lower_pad),
    ROW("CenterCropPad", "center_crop_pad", ob_lower_center_crop_pad),
    ROW("Gather", "gather", ob_lower_indexed),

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
    {0},
};
