// JSON values that stay strict whatever they are made from.
#pragma once

#include <jansson.h>
#include <stdint.h>

json_t *ob_json_text(const char *text); // any bytes; null for NULL
json_t *ob_json_real(double value);     // null if it is not finite
json_t *ob_json_count(int64_t count);   // null if it is negative, which means "not known"
json_t *ob_json_time(double time);      // likewise

// The keys that every command's report starts with, and then those of `body`, which it takes.
json_t *ob_json_report(const char *command, json_t *body);
