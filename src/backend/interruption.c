#include "backend/interruption.h"

#include <stdio.h>
#include <string.h>

ob_error *ob_copy_error(const ob_error *error) {
  ob_error *copy = ob_error_log(ob_fail(error->code, "%s", error->message), error->log);
  return error->hint ? ob_error_hint(copy, "%s", error->hint) : copy;
}

ob_error *ob_interruption_note(const ob_backend_spec *spec, ob_error *error) {
  ob_interruption *kept = spec->interruption;
  if (!error || error->code != OB_ERROR_IO || *kept->message) return error;
  const char *log = error->log ? error->log : "";
  if (strlen(log) >= sizeof kept->log) log += strlen(log) - (sizeof kept->log - 1);
  snprintf(kept->message, sizeof kept->message, "%s", error->message);
  snprintf(kept->hint, sizeof kept->hint, "%s", error->hint ? error->hint : "");
  snprintf(kept->log, sizeof kept->log, "%s", log);
  return error;
}

ob_error *ob_backend_interruption(const ob_backend_spec *spec) {
  ob_interruption *kept = spec->interruption;
  if (!kept || !*kept->message) return NULL;
  return ob_copy_error(
      &(ob_error){OB_ERROR_IO, kept->message, *kept->hint ? kept->hint : NULL, kept->log});
}
