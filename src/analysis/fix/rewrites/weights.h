// The 8-bit weights of a product.
#pragma once

#include "analysis/fix/patch.h"

typedef struct ob_weights {
  int32_t holder; // the node that reads them: the product itself, or one that dequantises them
  int32_t tensor;
  const ob_link *link; // the holder's; or NULL
  int position;        // among the holder's inputs
} ob_weights;

// False unless the node's second operand is an int8 constant, or is dequantised from one.
bool ob_find_signed_weights(const ob_patch *patch, ob_weights *out_weights);

// Whether two of its products could pass 16 bits. Depthwise kernels add no such pairs.
bool ob_may_saturate(const ob_patch *patch);
