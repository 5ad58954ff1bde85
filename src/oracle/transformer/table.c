#include "oracle/kernel.h"

const ob_op ob_transformer_ops[] = {
    {0},
};
