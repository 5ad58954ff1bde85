// Replays every screened sample with the rules found so far, and judges those that they miss.
#pragma once

#include "analysis/round.h"

// `judge` is given such a sample, after both sides have run it again, while the budget lasts.
OB_MUST_USE ob_error *ob_attribute_samples(ob_comparison *comparison, const size_t *ranking,
                                           ob_sample_step *judge);
