#include "formats/onnx/lower.h"

const ob_onnx_op ob_onnx_sequence_ops[] = {
    {0},
};
