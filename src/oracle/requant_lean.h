// Requantising to bytes without keeping the accumulators. Far from a tie all rules agree, so one
// pass in float32 settles most elements as their sums are formed, and a rule rounds only the rest.
#pragma once

#include "oracle/requant.h"
#include "oracle/simd/simd.h"

typedef struct ob_open_sum {
  uint32_t index, channel;
  int32_t value;
} ob_open_sum;

typedef struct ob_open_sums {
  const ob_open_sum *sums;
  size_t count;
} ob_open_sums;

// A kernel's way to form its accumulators, which fit 32 bits. It lasts as long as the call.
typedef struct ob_summation {
  size_t channels;
  // Forms them all and settles them. `how` has an entry per channel, repeated, and no biases yet.
  ob_open_sums (*settle)(const struct ob_summation *summation, ob_settling how, ob_arena *arena,
                         uint8_t *out_bytes);
  // The sum of the absolute values of one element's terms.
  int64_t (*magnitude)(const struct ob_summation *summation, size_t index);
} ob_summation;

// For an output of bytes with one scale: whether its scales and its clamp are ordinary enough.
bool ob_requant_can_be_lean(const ob_call *call, const ob_accumulators *sums);

// As ob_requant_define, for accumulators with a `summation`, once all rules have been offered.
OB_MUST_USE ob_error *ob_requant_define_lean(ob_call *call, const ob_accumulators *sums);
