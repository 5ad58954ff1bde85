// Users' text on its way into terminals and commands.
#pragma once

#include "base/memory.h"

static inline const char *ob_plural(size_t count) {
  return count == 1 ? "" : "s";
}

// Valid UTF-8 with every control character, line ends included, written as \xNN.
const char *ob_text_printable(ob_arena *arena, const char *text);

// Valid UTF-8: only stray bytes are written as \xNN.
const char *ob_text_utf8(ob_arena *arena, const char *text);

// One word of a POSIX shell command, quoted if it needs to be.
const char *ob_text_shell_word(ob_arena *arena, const char *text);
