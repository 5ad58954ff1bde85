// Kernels that are known by their address, as ob_compute_unary and ob_compute_binary are.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_compute_comparison(ob_call *call);
ob_error *ob_compute_quantize(ob_call *call);
ob_error *ob_compute_dequantize(ob_call *call);
