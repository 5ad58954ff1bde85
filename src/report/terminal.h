// What only a terminal gets: colour and a progress bar.
#pragma once

#include <stdio.h>

// Escape sequences; all empty unless the stream is a terminal that wants colour.
typedef struct ob_style {
  const char *good, *doubtful, *bad, *dim, *plain;
} ob_style;

ob_style ob_style_for(FILE *stream);

// Text made harmless and wrapped, going on from `column`; or as an indented line with a label.
void ob_print_wrapped(FILE *stream, const char *text, size_t column);
void ob_print_field(FILE *stream, const char *label, const char *text);

// A runtime's last words, indented and made harmless.
void ob_print_log(FILE *stream, const char *log);

// Draws on stderr, if that is a terminal. A NULL `stage` erases the bar; `total` is 0 if
// it is not known.
void ob_progress(const char *stage, size_t done, size_t total);
