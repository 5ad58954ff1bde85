// Keeps outputs off the files that a command reads without their being a word of its command line.
#pragma once

#include "cli/command.h"

// Fails if `path` is in a folder of inputs or operands, or is named by one of `words`, which are
// backends or folders. `path` may be NULL.
OB_MUST_USE ob_error *ob_spare_sources(const ob_options *options, const char *const *words,
                                       size_t word_count, const char *path);

// Fails if the folder of `path` can't be written, ahead of long work. `path` may be NULL.
OB_MUST_USE ob_error *ob_output_check_folder(const char *path, ob_arena *arena);

// Fails if two outputs are one file, or both stdout. Either may be NULL.
OB_MUST_USE ob_error *ob_outputs_differ(const char *first, const char *second, ob_arena *arena);
