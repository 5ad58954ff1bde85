// From exact integer accumulators to a quantised output: the definition, and every requantiser.
#pragma once

#include "oracle/activation.h"
#include "oracle/kernel.h"

// Output 0 is values[i] * input_scale * weight_scale / output scale, where the weight scale is
// weight_scales[i / channel_run % scale_count].
typedef struct ob_accumulators {
  const int64_t *values;
  ob_shape shape;
  float input_scale;
  const float *weight_scales;
  size_t scale_count;
  ob_activation activation;
  // Optional, for backends that compute an integer op in float: each value is a sum of `terms`
  // terms whose absolute values add up to magnitudes[i].
  const int64_t *magnitudes;
  size_t terms;
  const void *source; // free for the kernel's own rules, since the call's memo is taken
  size_t channel_run; // 0 or 1 if channels are the last axis
  const struct ob_summation *summation; // in place of `values` and `magnitudes`: requant_lean.h
} ob_accumulators;

// The `source` of the accumulators that define the call.
const void *ob_requant_source(const ob_call *call);

// Sets output 0 to the definition, takes call->memo for the accumulators, and offers every
// requantiser. The kernel then offers again those that profiles use, with ob_requant_use.
OB_MUST_USE ob_error *ob_requant_define(ob_call *call, const ob_accumulators *accumulators);

// The offers alone.
void ob_requant_offer(ob_call *call, const ob_accumulators *sums);

// The suffix tells how the multiplier is formed: PD all in double, PM with the scales' product in
// float, PF all in float.
typedef enum ob_requantiser {
  OB_DR_PD, // double rounding
  OB_DR_PM,
  OB_DR_PF,
  OB_DU_PD, // double rounding, ties up
  OB_DU_PM,
  OB_DU_PF,
  OB_SR_PD, // single rounding
  OB_SR_PM,
  OB_SR_PF,
  OB_F32, // XNNPACK's: float32, ties to even
  OB_F64, // double, ties away
  OB_F64_EVEN,
  OB_F32_AWAY,
  OB_W_PD, // a 16-bit multiplier
  OB_W_PM,
  OB_W_PF,
  OB_RNDNU16,    // XNNPACK's on small Arm cores; its rndnu is OB_SR_PF
  OB_DU8_DR_PD,  // DU on whole groups of 8 channels, DR on the leftovers
  OB_DU16_DR_PD, // DU on whole groups of 16 elements, DR on the leftovers
  OB_DU16_DR_PM,
  // The other way to round an activation's clamp; offered only where that moves the clamp.
  OB_F32_CLAMP_AWAY,
  OB_DR_PD_CLAMP_EVEN,
  OB_SR_PF_CLAMP_EVEN,
  // Truncates, then rounds. It is SR below a multiplier of one half and a plain floor from there
  // on, so it is offered only through ob_requant_use.
  OB_TU_PD,
  OB_TU_PF,
  OB_REQUANTISER_COUNT,
} ob_requantiser;

void ob_requant_use(ob_call *call, ob_requantiser requantiser, unsigned profiles);

const ob_rule *ob_requant_rule(ob_requantiser requantiser);

// Whether the two conventions of ob_activation_range give different clamps.
bool ob_clamp_roundings_differ(const ob_activation *activation, const ob_tensor *output);
