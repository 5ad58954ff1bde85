// Sums are formed with the channels innermost. These move values between that and a tensor's
// layout.
#pragma once

#include "oracle/linear/contraction.h"

// `input` itself if its channels are last already. Elements are 1, 2, 4 or 8 bytes long.
const void *ob_input_channels_last(ob_arena *arena, const ob_contraction *contraction,
                                   const void *input, size_t size);
const double *ob_sums_channels_last(ob_arena *arena, const ob_contraction *contraction,
                                    const double *sums);

// From sums that have their channels last.
void ob_sums_in_layout(const ob_contraction *contraction, const void *sums, void *out_sums);
