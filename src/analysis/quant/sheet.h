// A text file of rows and fields, as people save lists and tables.
#pragma once

#include "base/memory.h"

typedef struct ob_sheet_row {
  size_t line;
  const char *text; // the whole row, trimmed
  const char **fields;
  size_t field_count;
} ob_sheet_row;

typedef struct ob_sheet {
  ob_sheet_row *rows; // without empty ones and # comments
  size_t row_count;
} ob_sheet;

// Fields end at commas, semicolons, tabs or bars, or at spaces in a row that has none of those.
OB_MUST_USE ob_error *ob_sheet_read(ob_bytes bytes, ob_arena *arena, ob_sheet *out_sheet);

// Whether a field is a whole number, also written as 3.0 or 3e+00.
bool ob_sheet_number(const char *field, int64_t *out_number);
