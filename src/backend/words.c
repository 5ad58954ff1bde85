#include "backend/words.h"

#include <string.h>

static const char blanks[] = " \t\r\n";

// Moves `text` past one word, which it writes to `out_word`. False if a quote stays open.
static bool take_word(const char **text, char *out_word) {
  const char *next = *text;
  char quote = '\0';
  for (; *next && (quote || !strchr(blanks, *next)); next++) {
    bool escapes =
        *next == '\\' && next[1] && (!quote || (quote == '"' && strchr("\"\\$`", next[1])));
    if (escapes)
      *out_word++ = *++next;
    else if (*next == quote)
      quote = '\0';
    else if (!quote && strchr("'\"", *next))
      quote = *next;
    else
      *out_word++ = *next;
  }
  *text = next;
  return !quote;
}

ob_error *ob_words_split(ob_arena *arena, const char *text, const char *const **out_words) {
  const char **words = OB_NEW(arena, const char *, strlen(text) + 1);
  char *room = OB_NEW(arena, char, strlen(text) + 1);
  size_t count = 0;
  bool is_closed = true;
  for (text += strspn(text, blanks); *text; text += strspn(text, blanks)) {
    is_closed = take_word(&text, room);
    words[count++] = room;
    room += strlen(room) + 1;
  }
  *out_words = words;
  if (is_closed && count && *words[0]) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE, "the launcher has %s", is_closed ? "no command" : "an open quote"),
      "write it as in --launcher 'qemu-x86_64 -cpu Haswell'");
}

const char *ob_words_join(ob_arena *arena, const char *const *words) {
  ob_buffer text = {0};
  for (const char *const *word = words; *word; word++) {
    if (word != words) ob_buffer_printf(&text, " ");
    for (const char *next = *word; *next; next++) {
      bool is_special = strchr(blanks, *next) || strchr("'\"\\,@", *next);
      ob_buffer_printf(&text, "%s%c", is_special ? "\\" : "", *next);
    }
    // A backslash at the end would seem to escape the comma or the @ that follows in a spec.
    if (!**word || (*word)[strlen(*word) - 1] == '\\') ob_buffer_printf(&text, "''");
  }
  return ob_buffer_finish(&text, arena);
}

const char **ob_words_of_program(ob_arena *arena, const char *text, bool is_file) {
  const char **words = OB_NEW(arena, const char *, strlen(text) + 2), **next = words;
  *words = text;
  for (char *rest = ob_arena_format(arena, "%s", text); rest && !is_file;) {
    const char *word = strsep(&rest, " ");
    if (*word) *next++ = word;
  }
  return words;
}

size_t ob_words_count(const char *const *words) {
  size_t count = 0;
  while (words && words[count]) count++;
  return count;
}

const char *const *ob_words_concat(ob_arena *arena, const char *const *first,
                                   const char *const *second) {
  size_t head = ob_words_count(first), tail = ob_words_count(second);
  const char **words = OB_NEW(arena, const char *, head + tail + 1);
  for (size_t i = 0; i < head + tail; i++) words[i] = i < head ? first[i] : second[i - head];
  return words;
}
