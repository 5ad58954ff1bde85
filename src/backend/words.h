// Commands as words. A launcher's is split as a shell would split it, but with nothing expanded.
#pragma once

#include "base/memory.h"

// The words end with NULL, and there is at least one.
OB_MUST_USE ob_error *ob_words_split(ob_arena *arena, const char *text,
                                     const char *const **out_words);

// A text that splits into these words again, and that can be a value in a backend's spec.
const char *ob_words_join(ob_arena *arena, const char *const *words);

// Those of `exec:TEXT`: all of it if it names a file, else what lies between its spaces.
const char **ob_words_of_program(ob_arena *arena, const char *text, bool is_file);

size_t ob_words_count(const char *const *words); // accepts NULL

// `first` may be NULL.
const char *const *ob_words_concat(ob_arena *arena, const char *const *first,
                                   const char *const *second);
