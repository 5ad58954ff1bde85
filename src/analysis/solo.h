// Ops that the oracle lacks. Each is run alone on the other side, on one side's own inputs: equal
// bytes clear it, but a difference can't be judged, so the op stays unchecked.
#pragma once

#include "analysis/cut.h"

typedef struct ob_solo {
  ob_cut cut;
  size_t samples_agreeing;
  const char *doubt; // why it is not cleared, once there is a reason
} ob_solo;

// `captured` has each side's tensors for the sample just judged, or NULL.
void ob_solos_compare(ob_comparison *comparison, const ob_array *const captured[OB_ROLES]);
void ob_solos_close(const ob_comparison *comparison, ob_side *side);

// NULL if the op was never compared this way.
const ob_solo *ob_solo_of(const ob_comparison *comparison, int32_t node);
