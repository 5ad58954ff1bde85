// TensorProto.DataType, by number.
#include "formats/onnx/lower.h"

static const struct {
  ob_dtype dtype;
  int bits;
} types[] = {
    [1] = {OB_FLOAT32},
    [2] = {OB_UINT8},
    [3] = {OB_INT8},
    [4] = {OB_UINT16},
    [5] = {OB_INT16},
    [6] = {OB_INT32},
    [7] = {OB_INT64},
    [9] = {OB_BOOL},
    [10] = {OB_FLOAT16},
    [11] = {OB_FLOAT64},
    [12] = {OB_UINT32},
    [13] = {OB_UINT64},
    [16] = {OB_BFLOAT16},
    [21] = {OB_UINT8, 4},
    [22] = {OB_INT8, 4},
    [25] = {OB_UINT8, 2},
    [26] = {OB_INT8, 2},
    [17] = {OB_FLOAT8_E4M3FN},
    [18] = {OB_FLOAT8_E4M3FNUZ},
    [19] = {OB_FLOAT8_E5M2},
    [20] = {OB_FLOAT8_E5M2FNUZ},
    [24] = {OB_FLOAT8_E8M0},
    [23] = {OB_FLOAT4_E2M1, 4},
    [27] = {OB_FLOAT6_E2M3, 6},
    [28] = {OB_FLOAT6_E3M2, 6},
};

ob_dtype ob_onnx_dtype(int64_t code, int *out_bits) {
  size_t row = code > 0 && (uint64_t)code < OB_COUNT(types) ? (size_t)code : 0;
  if (out_bits) *out_bits = types[row].bits;
  return types[row].dtype;
}
