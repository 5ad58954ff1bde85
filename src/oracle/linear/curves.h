// Activations other than clamps that a fused op applies last: a node's `curve`, with its
// `curve_parameters`.
#pragma once

#include "oracle/kernel.h"

bool ob_has_curve(const ob_node *node);

// Changes the reals and the bound of output 0, if the node has a curve.
OB_MUST_USE ob_error *ob_apply_curve(ob_call *call);
