// A dump without inputs may have been made from another preparation of the user's. Its first layers
// then look wrong, and are right for that one.
#pragma once

#include "analysis/comparison.h"
#include "analysis/preparation.h"

// Whether every unit of the side that reads this input is wrong, and one preparation brings them
// all near the dump's values on the first sample. `out_readers` is their number.
OB_MUST_USE ob_error *ob_unseen_input_find(ob_comparison *comparison, const ob_side *side,
                                           size_t input, ob_preparation *out_how,
                                           size_t *out_readers);

// Makes those units unchecked.
void ob_unseen_input_excuse(const ob_comparison *comparison, const ob_side *side, size_t input);
