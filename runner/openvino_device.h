// Compiles a model for the device that the variant names: CPU, GPU.1, AUTO, HETERO:GPU,CPU.
#pragma once

#include "openvino_abi.h"

// If the device is not there the CPU stands in, and the placement says why.
bool ov_compile(const job *task, const void *model, void **out_compiled, placement *out_placement);
