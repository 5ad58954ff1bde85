#include "base/error.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/memory.h"

ob_error *ob_fail(ob_error_code code, const char *format, ...) {
  ob_error *error = ob_alloc(1, sizeof *error);
  va_list arguments;
  va_start(arguments, format);
  error->code = code;
  error->message = ob_vformat(format, arguments);
  va_end(arguments);
  return error;
}

void ob_error_destroy(ob_error *error) {
  if (!error) return;
  free(error->message);
  free(error->hint);
  free(error->log);
  free(error);
}

ob_error *ob_error_context(ob_error *error, const char *format, ...) {
  if (!error) return NULL;
  va_list arguments;
  va_start(arguments, format);
  char *context = ob_vformat(format, arguments);
  va_end(arguments);
  char *message = ob_format("%s: %s", context, error->message);
  free(context);
  free(error->message);
  error->message = message;
  return error;
}

ob_error *ob_error_hint(ob_error *error, const char *format, ...) {
  if (!error) return NULL;
  va_list arguments;
  va_start(arguments, format);
  char *hint = ob_vformat(format, arguments);
  va_end(arguments);
  free(error->hint);
  error->hint = hint;
  return error;
}

ob_error *ob_error_log(ob_error *error, const char *log) {
  if (!error || !log || !*log) return error;
  free(error->log);
  error->log = ob_format("%s", log);
  return error;
}
