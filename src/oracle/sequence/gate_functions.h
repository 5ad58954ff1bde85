// The functions that a recurrent layer may name for its gates.
#pragma once

#include "oracle/sequence/estimate.h"

typedef struct ob_gate_function {
  const struct ob_gate_curve *curve;
  double alpha, beta;
} ob_gate_function;

// Sets `count` functions for each direction from the node's `activations`, or from `defaults`.
// Those that have parameters take them in turn from `activation_alpha` and `activation_beta`.
OB_MUST_USE ob_error *ob_gate_functions_read(const ob_node *node, const char *const *defaults,
                                             size_t count, size_t directions,
                                             ob_gate_function *out_functions);

ob_estimate ob_gate_function_apply(const ob_estimator *estimator, const ob_gate_function *function,
                                   ob_estimate x);

bool ob_gate_function_squashes(const ob_gate_function *function); // to within -1 and 1
