#include "formats/onnx/lower.h"

const ob_onnx_op ob_onnx_pointwise_ops[] = {
    {0},
};
