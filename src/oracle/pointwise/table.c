#include "oracle/kernel.h"

const ob_op ob_pointwise_ops[] = {{0}};
