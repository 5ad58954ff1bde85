// A diff against another file of the same network (docs/two-models.md).
#pragma once

#include "analysis/diff.h"
#include "report/twin.h"

// `other` is a model file, which runs on the reference; or NULL if the reference is a `torch:`.
// Both records live in `arena`.
OB_MUST_USE ob_error *ob_twin_diff(const ob_diff_options *options, const char *other,
                                   ob_arena *arena, ob_record *out_record,
                                   ob_twin_record *out_twin);
