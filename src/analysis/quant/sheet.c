#include "analysis/quant/sheet.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 256 << 20 };

static const char SEPARATORS[] = ",;\t|", PADDING[] = " \t\"'[]";

static char *trim(char *text, const char *padding) {
  text += strspn(text, padding);
  size_t length = strlen(text);
  while (length && strchr(padding, text[length - 1])) text[--length] = 0;
  return text;
}

static void split(ob_sheet_row *row, ob_arena *arena) {
  const char *separators = strpbrk(row->text, SEPARATORS) ? SEPARATORS : " ";
  char *start = ob_arena_format(arena, "%s", row->text);
  ob_buffer fields = {0};
  bool is_quoted = false;
  for (char *at = start, last = 1; last; at++) {
    is_quoted ^= *at == '"';
    last = *at;
    if (last && (is_quoted || !strchr(separators, last))) continue;
    *at = 0;
    const char *field = trim(start, PADDING);
    if (*field) ob_buffer_append(&fields, (const void *)&field, sizeof field);
    start = at + 1;
  }
  row->field_count = fields.size / sizeof *row->fields;
  if (fields.size) row->fields = (const char **)ob_arena_copy(arena, fields.data, fields.size);
  ob_buffer_clear(&fields);
}

ob_error *ob_sheet_read(ob_bytes bytes, ob_arena *arena, ob_sheet *out_sheet) {
  if (bytes.size > MOST_BYTES)
    return ob_fail(OB_ERROR_DATA, "it is past the limit of %d MiB", MOST_BYTES >> 20);
  if (bytes.size && memchr(bytes.data, 0, bytes.size))
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "it is neither UTF-8 text nor an .npy array"),
                         "save it as UTF-8, not as UTF-16 or a spreadsheet");
  char *rest = OB_NEW(arena, char, bytes.size + 1);
  if (bytes.size) memcpy(rest, bytes.data, bytes.size);
  if (strncmp(rest, "\xEF\xBB\xBF", 3) == 0) rest += 3;
  ob_buffer rows = {0};
  for (size_t line = 1; *rest; line++) {
    char *text = rest;
    size_t length = strcspn(text, "\r\n");
    rest += length + (text[length] != 0) + (strncmp(text + length, "\r\n", 2) == 0);
    text[length] = 0;
    ob_sheet_row row = {line, trim(text, " \t")};
    if (*row.text != '#') split(&row, arena);
    if (row.field_count) ob_buffer_append(&rows, &row, sizeof row);
  }
  *out_sheet = (ob_sheet){rows.size ? ob_arena_copy(arena, rows.data, rows.size) : NULL,
                          rows.size / sizeof(ob_sheet_row)};
  ob_buffer_clear(&rows);
  return NULL;
}

bool ob_sheet_number(const char *field, int64_t *out_number) {
  char *end;
  double value = strtod(field, &end);
  if (end == field || *end || !(fabs(value) < 1e15) || value != floor(value)) return false;
  *out_number = (int64_t)value;
  return true;
}
