#include "report/json_value.h"

#include <math.h>

#include "base/text.h"

enum { SCHEMA = 1 };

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

json_t *ob_json_count(int64_t count) {
  return count < 0 ? json_null() : json_integer(count);
}

json_t *ob_json_time(double time) {
  return time < 0 ? json_null() : ob_json_real(time);
}

json_t *ob_json_report(const char *command, json_t *body) {
  json_t *json =
      json_pack("{si ss ss}", "schema", SCHEMA, "command", command, "opblame", OB_VERSION);
  json_object_update_new(json, body);
  return json;
}
