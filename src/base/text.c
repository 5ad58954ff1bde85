#include "base/text.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static const char *escape(ob_arena *arena, const char *text, bool keep_controls) {
  static locale_t utf8;
  if (!utf8) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t previous = uselocale(utf8);
  ob_buffer escaped = {0};
  for (size_t left = strlen(text); left > 0;) {
    wchar_t character;
    size_t length = mbrtowc(&character, text, left, &(mbstate_t){0});
    if (length <= left && character <= 0x10ffff && (keep_controls || !iswcntrl(character))) {
      ob_buffer_append(&escaped, text, length);
    } else {
      ob_buffer_printf(&escaped, "\\x%02x", (unsigned char)*text);
      length = 1;
    }
    text += length;
    left -= length;
  }
  uselocale(previous);
  return ob_buffer_finish(&escaped, arena);
}

const char *ob_text_printable(ob_arena *arena, const char *text) {
  return escape(arena, text, false);
}

const char *ob_text_utf8(ob_arena *arena, const char *text) {
  return escape(arena, text, true);
}

const char *ob_text_shell_word(ob_arena *arena, const char *text) {
  static const char plain[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  if (*text && !text[strspn(text, plain)]) return text;
  ob_buffer word = {0};
  ob_buffer_printf(&word, "'");
  for (; *text; text++) {
    if (*text == '\'')
      ob_buffer_printf(&word, "'\\''");
    else
      ob_buffer_append(&word, text, 1);
  }
  ob_buffer_printf(&word, "'");
  return ob_buffer_finish(&word, arena);
}
