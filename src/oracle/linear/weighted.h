// An op with weights, once decoded: activation(contraction of input and weights + bias).
#pragma once

#include "oracle/activation.h"
#include "oracle/linear/contraction.h"

// Runtimes round by the kernel that they pick, and they pick by this.
typedef enum ob_weighted_form {
  OB_FORM_CONVOLUTION,
  OB_FORM_DEPTHWISE,
  OB_FORM_TRANSPOSED,
  OB_FORM_FULLY_CONNECTED,
  OB_FORM_MATMUL,
} ob_weighted_form;

typedef struct ob_weighted {
  ob_weighted_form form;
  const ob_operand *input, *weights;
  const ob_operand *bias; // may be NULL
  int channel_axis;       // the weights' axis of output channels
  ob_contraction contraction;
  ob_shape output_shape;
  ob_activation activation; // set by ob_weighted_compute
} ob_weighted;

// Computes output 0 in whichever arithmetic the operands' types call for, and offers its rules.
OB_MUST_USE ob_error *ob_weighted_compute(ob_call *call, ob_weighted *op);

// The rest are its parts.

OB_MUST_USE ob_error *ob_weighted_integer(ob_call *call, const ob_weighted *op);
OB_MUST_USE ob_error *ob_weighted_dynamic_range(ob_call *call, const ob_weighted *op);

// Sets output 0 from real operands. An element's error scale is the sum of |weight| * magnitude,
// and its slack that of |weight| * doubt. NULL means |input| and 0.
typedef struct ob_real_operands {
  const double *input, *weights;
  const double *magnitudes, *doubts; // one per element of the input
} ob_real_operands;

OB_MUST_USE ob_error *ob_weighted_real(ob_call *call, const ob_weighted *op,
                                       const ob_real_operands *operands);

// For a dense layer on bytes: the input is dequantised and then quantised afresh, in groups.
// The accumulators' `source` is the ob_weighted.
extern const ob_rule ob_rule_regrouped_input;

// Marks the requantiser that each profile uses on these operands.
void ob_weighted_use_requantisers(ob_call *call, const ob_weighted *op);

// Whether XNNPACK runs the op, if it has quantised weights.
bool ob_weighted_suits_xnnpack(const ob_call *call, const ob_weighted *op);
