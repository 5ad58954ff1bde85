// Ops of a float model as a vendor's tool has quantised them: the op's mathematics on the real
// values of any operands, stored on the result's grid, and a bound for what the tool did unseen.
//
// A node is such an op if it has the attribute "simulated". These others widen its bound:
//   "weight_doubt"    per output channel: real units per unit of the root of the inputs' squares
//   "channel_doubt"   per output channel, or one for all: real units
//   "relative_doubt"  a share of the value
//   "saturation_low", "saturation_high"   real values, inside its type's range, where it may stop
// Its "activation" applies whatever its kind.
#pragma once

#include "oracle/kernel.h"

bool ob_node_is_simulated(const ob_node *node);

// In place of the op's own `compute`. It offers no rules.
OB_MUST_USE ob_error *ob_simulate(ob_call *call);

// What the attributes add to the radius of one element, in real units.
double ob_simulated_doubt(const ob_node *node, size_t channel, double input_norm, double value);

// For a call of an op with weights on float32 operands: per element of the result, the root of the
// sum of its inputs' squares. It is in the call's arena; NULL if the op does not allow it.
double *ob_input_norms(const ob_call *call);
