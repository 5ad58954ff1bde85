#include "graph/dtype.h"

#include <string.h>

#define TINY(name, layout)                                                                         \
  { name, 1, .format = &(layout).format, .tiny = &(layout) }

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
    [OB_FLOAT8_E4M3FN] = TINY("float8_e4m3fn", ob_e4m3fn),
    [OB_FLOAT8_E4M3FNUZ] = TINY("float8_e4m3fnuz", ob_e4m3fnuz),
    [OB_FLOAT8_E5M2] = TINY("float8_e5m2", ob_e5m2),
    [OB_FLOAT8_E5M2FNUZ] = TINY("float8_e5m2fnuz", ob_e5m2fnuz),
    [OB_FLOAT8_E8M0] = TINY("float8_e8m0fnu", ob_e8m0),
    [OB_FLOAT6_E2M3] = TINY("float6_e2m3fn", ob_e2m3),
    [OB_FLOAT6_E3M2] = TINY("float6_e3m2fn", ob_e3m2),
    [OB_FLOAT4_E2M1] = TINY("float4_e2m1fn", ob_e2m1),
    [OB_RESOURCE] = {"resource", 4, 0, INT32_MAX},
    [OB_COMPLEX64] = {"complex64", 8},
    [OB_WINNERS] = {"winners", 8},
};

int64_t ob_dtype_max(ob_dtype dtype, int bits) {
  int unused = 8 * (int)ob_dtypes[dtype].size - bits;
  return bits > 0 && unused > 0 ? ob_dtypes[dtype].max >> unused : ob_dtypes[dtype].max;
}

int64_t ob_dtype_min(ob_dtype dtype, int bits) {
  return ob_dtypes[dtype].min < 0 ? -ob_dtype_max(dtype, bits) - 1 : 0;
}

ob_dtype ob_dtype_from_name(const char *name) {
  for (ob_dtype dtype = 0; dtype < OB_DTYPE_COUNT; dtype++)
    if (strcmp(ob_dtypes[dtype].name, name) == 0) return dtype;
  return OB_OPAQUE;
}
