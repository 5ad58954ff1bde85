#include "oracle/kernel.h"

const ob_op ob_movement_ops[] = {{0}};
