// JSON values that stay strict whatever they are made from.
#pragma once

#include <jansson.h>

json_t *ob_json_text(const char *text); // any bytes; null for NULL
json_t *ob_json_real(double value);     // null if it is not finite
