#include "report/json_value.h"

#include <math.h>

#include "base/text.h"

json_t *ob_json_text(const char *text) {
  if (!text) return json_null();
  ob_arena arena = {0};
  json_t *value = json_string(ob_text_utf8(&arena, text));
  ob_arena_clear(&arena);
  return value;
}

json_t *ob_json_real(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}
