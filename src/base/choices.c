#include "base/choices.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static size_t edit_distance(const char *typed, const char *name) {
  size_t length = strlen(name);
  size_t *row = ob_alloc(length + 1, sizeof *row);
  for (size_t i = 0; i <= length; i++) row[i] = i;
  for (; *typed; typed++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= length; i++) {
      size_t replaced =
          diagonal + (tolower((unsigned char)*typed) != tolower((unsigned char)name[i - 1]));
      size_t shifted = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
      diagonal = row[i];
      row[i] = replaced < shifted ? replaced : shifted;
    }
  }
  size_t distance = row[length];
  free(row);
  return distance;
}

// The commonest slip, which counts as two edits and so would be too far from a short name.
static bool swaps_two_letters(const char *typed, const char *name) {
  while (*typed && *typed == *name) typed++, name++;
  return typed[0] && typed[1] == name[0] && name[0] && typed[0] == name[1] &&
         strcmp(typed + 2, name + 2) == 0;
}

void ob_choices_consider(ob_choices *known, const char *name, const char *suggestion) {
  bool extends = strlen(name) > 2 && strcasestr(known->typed, name);
  size_t distance =
      extends || swaps_two_letters(known->typed, name) ? 1 : edit_distance(known->typed, name);
  if (distance > (strlen(name) + 2) / 3 || (known->nearest && distance >= known->distance)) return;
  known->nearest = suggestion;
  known->distance = distance;
}

void ob_choices_offer(ob_choices *known, const char *name, const char *suggestion) {
  ob_choices_consider(known, name, suggestion);
  ob_buffer_printf(&known->list, "%s%s", known->list.size ? ", " : "", suggestion);
}

ob_error *ob_choices_fail(const char *what, ob_choices *known) {
  ob_error *error = ob_fail(OB_ERROR_USAGE, "unknown %s '%s'", what, known->typed);
  const char *list = ob_buffer_text(&known->list);
  if (known->nearest)
    error = ob_error_hint(error, "did you mean %s? The choices are %s", known->nearest, list);
  else
    error = ob_error_hint(error, "the choices are %s", list);
  ob_buffer_clear(&known->list);
  return error;
}

ob_error *ob_choices_find(const char *what, const char *typed, const char *const *names,
                          size_t *out_index) {
  for (*out_index = 0; names[*out_index]; ++*out_index)
    if (strcmp(names[*out_index], typed) == 0) return NULL;
  ob_choices known = {.typed = typed};
  for (; *names; names++) ob_choices_offer(&known, *names, *names);
  return ob_choices_fail(what, &known);
}
