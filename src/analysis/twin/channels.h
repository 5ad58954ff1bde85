// The mark of a batch norm that was folded with other numbers: a gain and an offset per channel.
#pragma once

#include "analysis/diagnosis.h"

// No cause unless that gives `theirs` from `ours`, to within `share` of each value and of `rms`.
ob_diagnosis ob_diagnose_channels(const ob_array *ours, const ob_array *theirs, double share,
                                  double rms, ob_arena *arena);
