// Fused activations: a node's "activation" attribute. With "clamp", its ends are the real
// attributes "activation_low" and "activation_high".
#pragma once

#include "graph/graph.h"

typedef struct ob_activation {
  double low, high; // a clamp in real units, perhaps infinite
  bool is_tanh;     // only recurrent ops apply this one; it has no clamp
} ob_activation;

OB_MUST_USE ob_error *ob_activation_of(const ob_node *node, ob_activation *out_activation);

// NaN passes through.
double ob_activation_apply(const ob_activation *activation, double value);

// The clamp as stored values of a quantised output, within its type's range. A bound b becomes
// zero + away(b / scale) or, with `ties_even` as in XNNPACK, even(b / scale + zero).
void ob_activation_range(const ob_activation *activation, const ob_tensor *output, bool ties_even,
                         int64_t *out_low, int64_t *out_high);
