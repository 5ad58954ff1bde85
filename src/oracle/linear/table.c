#include "oracle/kernel.h"

const ob_op ob_linear_ops[] = {{0}};
