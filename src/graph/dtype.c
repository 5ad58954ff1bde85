#include "graph/dtype.h"

#include <string.h>

const ob_dtype_info ob_dtypes[OB_DTYPE_COUNT] = {
    [OB_OPAQUE] = {"opaque", 0},
    [OB_BOOL] = {"bool", 1, 0, 1},
    [OB_INT8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [OB_UINT8] = {"uint8", 1, 0, UINT8_MAX},
    [OB_INT16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [OB_UINT16] = {"uint16", 2, 0, UINT16_MAX},
    [OB_INT32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [OB_UINT32] = {"uint32", 4, 0, UINT32_MAX},
    [OB_INT64] = {"int64", 8, INT64_MIN, INT64_MAX},
    [OB_UINT64] = {"uint64", 8, 0, INT64_MAX},
    [OB_FLOAT16] = {"float16", 2, .format = &ob_fp16},
    [OB_BFLOAT16] = {"bfloat16", 2, .format = &ob_bf16},
    [OB_FLOAT32] = {"float32", 4, .format = &ob_fp32},
    [OB_FLOAT64] = {"float64", 8, .format = &ob_fp64},
    [OB_RESOURCE] = {"resource", 4, 0, INT32_MAX},
    [OB_COMPLEX64] = {"complex64", 8},
    [OB_WINNERS] = {"winners", 8},
};

ob_dtype ob_dtype_from_name(const char *name) {
  for (ob_dtype dtype = 0; dtype < OB_DTYPE_COUNT; dtype++)
    if (strcmp(ob_dtypes[dtype].name, name) == 0) return dtype;
  return OB_OPAQUE;
}
