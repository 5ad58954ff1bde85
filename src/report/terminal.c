#include "report/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { BAR_WIDTH = 24, LABEL_WIDTH = 12, LINE_WIDTH = 100, LOG_LINES = 4 };

static bool takes_escapes(FILE *stream) {
  const char *terminal = getenv("TERM");
  return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

ob_style ob_style_for(FILE *stream) {
  const char *no_colour = getenv("NO_COLOR");
  if (!takes_escapes(stream) || (no_colour && *no_colour)) return (ob_style){"", "", "", "", ""};
  return (ob_style){"\033[1;32m", "\033[1;33m", "\033[1;31m", "\033[2m", "\033[0m"};
}

// Breaks at spaces only, so that a name or a path stays in one piece.
void ob_print_wrapped(FILE *stream, const char *text, size_t column) {
  ob_arena arena = {0};
  for (const char *rest = ob_text_printable(&arena, text);; column = LABEL_WIDTH) {
    size_t length = strlen(rest), room = LINE_WIDTH - column;
    if (length > room) {
      const char *space = memrchr(rest, ' ', room + 1);
      length = space ? (size_t)(space - rest) : strcspn(rest, " ");
    }
    fprintf(stream, "%.*s\n", (int)length, rest);
    if (!rest[length]) break;
    rest += length + 1;
    fprintf(stream, "%*s", LABEL_WIDTH, "");
  }
  ob_arena_clear(&arena);
}

void ob_print_field(FILE *stream, const char *label, const char *text) {
  ob_style style = ob_style_for(stream);
  fprintf(stream, "  %s%-*s%s", style.dim, LABEL_WIDTH - 2, label, style.plain);
  ob_print_wrapped(stream, text, LABEL_WIDTH);
}

void ob_print_log(FILE *stream, const char *log) {
  ob_arena arena = {0};
  char *rest = ob_arena_format(&arena, "%s", log);
  const char *last[LOG_LINES];
  size_t count = 0;
  for (char *line; (line = strsep(&rest, "\r\n"));)
    if (*line) last[count++ % LOG_LINES] = line;
  for (size_t i = count > LOG_LINES ? count - LOG_LINES : 0; i < count; i++)
    fprintf(stream, "  | %s\n", ob_text_printable(&arena, last[i % LOG_LINES]));
  ob_arena_clear(&arena);
}

void ob_progress(const char *stage, size_t done, size_t total) {
  // Redrawing for every one of many quick samples would take longer than the work.
  if (stage && total > 200 && done % (total / 200) != 0) return;
  if (!takes_escapes(stderr)) return;
  fputs("\r\033[K", stderr);
  if (!stage) return;
  if (!total) {
    fprintf(stderr, "%s (%zu)", stage, done);
    return;
  }
  char bar[BAR_WIDTH + 1] = {0};
  memset(bar, '.', BAR_WIDTH);
  memset(bar, '#', done < total ? BAR_WIDTH * done / total : BAR_WIDTH);
  fprintf(stderr, "%-10s [%s] %zu/%zu", stage, bar, done, total);
}
