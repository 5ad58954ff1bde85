// Usage errors that list the names that were possible, and the one nearest to what was typed.
#pragma once

#include "base/memory.h"

typedef struct ob_choices {
  const char *typed;
  const char *nearest;
  size_t distance;
  ob_buffer list;
} ob_choices;

// Both may suggest it; only the second lists it.
void ob_choices_consider(ob_choices *known, const char *name, const char *suggestion);
void ob_choices_offer(ob_choices *known, const char *name, const char *suggestion);

OB_MUST_USE ob_error *ob_choices_fail(const char *what, ob_choices *known); // and frees the list

// `names` ends with NULL.
OB_MUST_USE ob_error *ob_choices_find(const char *what, const char *typed, const char *const *names,
                                      size_t *out_index);
