// Writes a trace (docs/traces.md) of one backend.
#pragma once

#include <jansson.h>

#include "analysis/diff.h"

// Captures the target of `options` on every sample, as diff does on some. Then analyses that, to
// add the cut models that the analysis asks for; `out_record` is its result. The file is written
// whole or not at all. The caller releases the manifest.
OB_MUST_USE ob_error *ob_record_trace(const ob_diff_options *options, const char *path,
                                      ob_arena *arena, ob_record *out_record,
                                      json_t **out_manifest);
