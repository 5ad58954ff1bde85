#include "report/html/redact.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"

// Every way in which a message quotes a tensor's value; # is a number. A message that quotes one
// in another way needs a row.
static const struct {
  const char *pattern, *replacement;
} quotations[] = {
    {"; all are #", "; all are the same"},
    {"; they should be from # to #", ""},
    {"], is # for #, with # allowed", "], is not quoted"},
    {"unwritten, at #", "unwritten"},
    {"leaves the rest at #", "leaves the rest unwritten"},
    {"takes its constant, #, for #", "takes its constant for another"},
    {"value # at element", "value at element"},
    {" (# steps from zero)", ""},
    {"index # is outside", "an index is outside"},
    {"the label # is not", "a label is not"},
    {"integer to the power #", "integer to a negative power"},
    {"the range from # to # is", "the range is"},
};

// An allowance is nearly a multiple of its value, and a lead is the difference of two scores.
static const char *const value_keys[] = {"expected", "actual", "allowance", "lead"};

// Where the match ends, or NULL.
static const char *match(const char *pattern, const char *text) {
  for (; *pattern; pattern++) {
    if (*pattern != '#') {
      if (*text++ != *pattern) return NULL;
      continue;
    }
    char *end;
    (void)strtod(text, &end);
    if (end == text || isalnum((unsigned char)*end)) return NULL;
    text = end[-1] == '.' ? end - 1 : end; // that point ends a sentence
  }
  return text;
}

static void redact_text(json_t *json) {
  ob_buffer kept = {0};
  const char *text = json_string_value(json), *rest = text;
  for (const char *at = text; *at;) {
    const char *end = NULL;
    size_t row = 0;
    while (row < OB_COUNT(quotations) && !(end = match(quotations[row].pattern, at))) row++;
    if (end) {
      ob_buffer_printf(&kept, "%.*s%s", (int)(at - rest), rest, quotations[row].replacement);
      rest = end;
    }
    at = end ? end : at + 1;
  }
  if (rest != text) {
    ob_buffer_printf(&kept, "%s", rest);
    json_string_set(json, ob_buffer_text(&kept));
  }
  ob_buffer_clear(&kept);
}

static void redact(json_t *json) {
  if (json_is_string(json)) redact_text(json);
  for (size_t i = 0; i < OB_COUNT(value_keys); i++) json_object_del(json, value_keys[i]);
  for (size_t i = 0; i < json_array_size(json); i++) redact(json_array_get(json, i));
  for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
    redact(json_object_iter_value(at));
}

json_t *ob_report_redacted(const json_t *report) {
  json_t *copy = json_deep_copy(report);
  redact(copy);
  return copy;
}
