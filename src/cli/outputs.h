// Keeps outputs off the files that a command reads without their being a word of its command line.
#pragma once

#include "cli/command.h"

// Fails if `path` is in a folder of inputs, or is named in one of the backends.
// `path` may be NULL.
OB_MUST_USE ob_error *ob_spare_sources(const ob_options *options, const char *const *backends,
                                       size_t backend_count, const char *path);

// Fails if two outputs are one file, or both stdout. Either may be NULL.
OB_MUST_USE ob_error *ob_outputs_differ(const char *first, const char *second, ob_arena *arena);
