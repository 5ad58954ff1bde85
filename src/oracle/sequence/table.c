#include "oracle/kernel.h"

const ob_op ob_sequence_ops[] = {{0}};
