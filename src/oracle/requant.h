// From exact integer accumulators to a quantised output: the definition, and every requantiser.
#pragma once

#include "oracle/activation.h"
#include "oracle/kernel.h"

// Output 0 is values[i] * input_scale * weight_scale / output scale, where the weight scale is
// weight_scales[i % scale_count]: channels are the last axis.
typedef struct ob_accumulators {
  const int64_t *values;
  ob_shape shape;
  float input_scale;
  const float *weight_scales;
  size_t scale_count;
  ob_activation activation;
} ob_accumulators;

// Sets output 0 to the definition, keeps the accumulators as call->memo, and offers every
// requantiser. The kernel then offers again those that profiles use, with ob_requant_use.
OB_MUST_USE ob_error *ob_requant_define(ob_call *call, const ob_accumulators *accumulators);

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
} ob_requantiser;

void ob_requant_use(ob_call *call, ob_requantiser requantiser, unsigned profiles);
