#include "backend/reasons.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *ob_log_find_reason(ob_arena *arena, const char *log) {
  static const char *const routine[] = {"INFO",    "VERBOSE", "I0000", "W0000",
                                        "Warning", "WARNING", "    "};
  const char *warning = NULL;
  bool lists_declined_ops = false;
  for (char *lines = ob_arena_format(arena, "%s", log); lines;) {
    const char *line = strsep(&lines, "\n");
    lists_declined_ops |= strstr(line, "Following operations are not supported") != NULL;
    bool is_routine = lists_declined_ops || !line[strspn(line, " ")];
    lists_declined_ops &= !strstr(line, "run on the CPU");
    for (size_t i = 0; i < OB_COUNT(routine); i++) is_routine |= starts_with(line, routine[i]);
    if (!is_routine) return starts_with(line, "ERROR: ") ? line + strlen("ERROR: ") : line;
    if (starts_with(line, "WARNING")) warning = line;
  }
  return warning;
}

bool ob_sounds_like_refusal(const char *text) {
  static const char *const phrases[] = {"unsupported",
                                        "not implemented",
                                        "only support",
                                        "stub operation",
                                        "only currently support",
                                        "not currently support",
                                        "not support",
                                        "n't support",
                                        "not yet support",
                                        "is supported",
                                        "are supported"};
  for (size_t i = 0; i < OB_COUNT(phrases); i++)
    if (strcasestr(text, phrases[i])) return true;
  return false;
}
