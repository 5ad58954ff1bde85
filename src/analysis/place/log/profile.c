// The rows of --enable_op_profiling, as text or as its CSV.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/place/log/parser.h"

enum { MAX_TYPE = 96, MAX_NUMBERS = 256, MAX_NAME = 1 << 14 };

// TYPE, numbers with two percentages among them, and "[its tensors]:INDEX".
void ob_log_take_row(ob_log_parser *parser, const char *line) {
  if (!isalpha((unsigned char)*line)) return;
  const char *at = line;
  while (at - line < MAX_TYPE && *at && *at != '\n' &&
         !(strchr(" ,", at[0]) && isdigit((unsigned char)at[1])))
    at++;
  const char *type_end = at;
  int percentages = 0;
  for (; at - type_end < MAX_NUMBERS && *at && strchr("0123456789.%,e+-naif \n", *at); at++)
    percentages += *at == '%';
  if (percentages != 2 || *at != '[') return;
  for (const char *name = at; *at && *at != '%' && at - name < MAX_NAME; at++) {
    ob_log_match match;
    if (*at != ']' || !ob_log_matches("]:%n", at, &match)) continue;
    if (!strchr("\n", match.end[strspn(match.end, " ")])) continue;
    char *type = (char *)ob_log_words(line, type_end, parser->arena);
    type[strcspn(type, "/,")] = 0;
    ob_log_row row = {type, (int64_t)match.fields[0].number};
    if (row.index <= INT32_MAX) ob_buffer_append(&parser->rows, &row, sizeof row);
    return;
  }
}

static int by_index(const void *left, const void *right) {
  const ob_log_row *a = left, *b = right;
  return (a->index > b->index) - (a->index < b->index);
}

void ob_log_finish_rows(ob_log_parser *parser) {
  ob_log_run *run = &parser->run;
  size_t count = parser->rows.size / sizeof *run->rows;
  run->rows = (ob_log_row *)ob_buffer_finish(&parser->rows, parser->arena);
  qsort(run->rows, count, sizeof *run->rows, by_index);
  for (size_t i = 0; i < count; i++)
    if (!i || run->rows[i].index != run->rows[run->row_count - 1].index)
      run->rows[run->row_count++] = run->rows[i];
  run->has_all_rows = run->row_count && (int64_t)run->row_count == parser->rows_stated;

  int64_t kernels[OB_LOG_MAX_DELEGATES] = {0};
  for (size_t i = 0; i < run->row_count; i++) {
    const char *name = ob_log_delegate_of_type(run->rows[i].type);
    if (name) kernels[ob_log_find_delegate(parser, name) - run->delegates]++;
  }
  for (size_t i = 0; i < run->delegate_count && run->has_all_rows; i++)
    if (run->delegates[i].partitions < 0) run->delegates[i].partitions = kernels[i];
}
