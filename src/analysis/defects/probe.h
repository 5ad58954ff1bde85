// New inputs for the backend itself, to tell hypotheses apart and to strengthen a weak fit.
#pragma once

#include "analysis/defects/inquiry.h"

// Whether the unit, run alone, still gives what it gave inside the model.
bool ob_probe_shows_fault(ob_inquiry *inquiry);

// Adds generated inputs on which the unit is wrong to the inquiry's scenes. Returns how many.
size_t ob_probe_more_scenes(ob_inquiry *inquiry);

// Whether two candidates give different results on generated input number `round`, which is below
// OB_MAX_PROBES. It needs no backend.
bool ob_probe_separates(ob_inquiry *inquiry, unsigned round, const ob_candidate *a,
                        const ob_candidate *b);

// Runs the unit on generated input number `round`. Candidates that fit gain its evidence, and the
// others are refuted, unless none fits: a defect may show on some inputs only.
void ob_probe_candidates(ob_inquiry *inquiry, unsigned round);
