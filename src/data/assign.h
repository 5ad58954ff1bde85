// Decides which input each -i and --shape, and each file below an -i, is meant for.
#pragma once

#include "data/feed.h"

// `feeds` has one for each input of the graph. What they refer to is put in `arena`.
OB_MUST_USE ob_error *ob_assign_inputs(const ob_model *model, size_t graph,
                                       const ob_sample_options *options, ob_arena *arena,
                                       ob_feed *feeds);
