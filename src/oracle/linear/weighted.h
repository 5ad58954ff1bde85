// The parts of an op with weights. Each sets output 0 in one arithmetic, and offers its rules.
#pragma once

#include "oracle/linear/geometry.h"

// Refuses operands that are not numbers, and an op that would take hours.
OB_MUST_USE ob_error *ob_weighted_check(const ob_geometry *op);

// Picks the arithmetic that the operands' types call for.
OB_MUST_USE ob_error *ob_weighted_run(ob_call *call, const ob_geometry *op);

// Whether one multiplier per channel leads from exact accumulators to the output.
bool ob_weighted_has_accumulators(const ob_call *call, const ob_geometry *op);

OB_MUST_USE ob_error *ob_weighted_plain_integers(ob_call *call, const ob_geometry *op);
OB_MUST_USE ob_error *ob_weighted_integer(ob_call *call, const ob_geometry *op);
OB_MUST_USE ob_error *ob_weighted_dynamic_range(ob_call *call, const ob_geometry *op);

// Flushing a float32 term to zero loses up to 2^-126, which is one rounding of this.
#define OB_UNDERFLOW_SCALE 0x1p-102

double ob_weighted_terms(const ob_geometry *op); // of a real result, without a residual

// The real weights, times `alpha`.
double *ob_weighted_weights(ob_arena *arena, const ob_geometry *op);

// Sets output 0 from real operands. An element's error scale is the sum of |weight| * magnitude,
// and its slack that of |weight| * doubt. NULL means |input| and 0.
typedef struct ob_real_operands {
  const double *input, *weights;
  const double *magnitudes, *doubts; // one per element of the input
  const double *weight_magnitudes;   // NULL means |weight|
} ob_real_operands;

OB_MUST_USE ob_error *ob_weighted_real(ob_call *call, const ob_geometry *op,
                                       const ob_real_operands *operands);

// For an op whose output 0 is defined: offers the rules that quantise each row of the input in
// blocks. ONNX Runtime uses those of `block_size`, unless that is 0. It takes the call's memo.
void ob_weighted_offer_blocks(ob_call *call, const ob_geometry *op,
                              const ob_real_operands *operands, size_t block_size);

// For a dense layer on bytes: the input is dequantised and then quantised afresh, in groups.
// The accumulators' `source` is the ob_geometry.
extern const ob_rule ob_rule_regrouped_input;

// Marks the requantiser that each profile uses on these operands.
void ob_weighted_use_requantisers(ob_call *call, const ob_geometry *op);

// Whether XNNPACK runs the op, if it has quantised weights.
bool ob_weighted_suits_xnnpack(const ob_call *call, const ob_geometry *op);
