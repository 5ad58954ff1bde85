// A layer's quantised weights, held against the float model's.
#pragma once

#include "analysis/quant/trials.h"

#define OB_SATURATED 0.01 // a larger share at the ends means that weights were clipped

typedef struct ob_weights_view {
  size_t channels, scales;
  double quartile_peak; // in steps: the largest weight of a channel among the smallest quarter
  size_t vanished;      // channels whose weights are all within a step of zero
  double saturated;     // the share of weights at the ends of their type
  bool is_rounded;      // they are the float weights, but for rounding
  bool is_retrained;    // they are further from the float weights than rounding explains
  ob_treatment cure;    // 8 bits per channel where the channels are known, otherwise float
} ob_weights_view;

// False if the layer has no integer weights.
bool ob_weights_examine(ob_study *study, size_t layer, ob_weights_view *out_view);

// Whether most layers' weights are the float model's, however coarsely rounded.
bool ob_weights_are_kin(ob_study *study);
