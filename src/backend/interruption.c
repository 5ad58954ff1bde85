#include "backend/interruption.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // callers ask outside their turns

ob_error *ob_copy_error(const ob_error *error) {
  ob_error *copy = ob_error_log(ob_fail(error->code, "%s", error->message), error->log);
  return error->hint ? ob_error_hint(copy, "%s", error->hint) : copy;
}

static void keep(const ob_error *error, ob_interruption *kept) {
  const char *log = error->log ? error->log : "";
  if (strlen(log) >= sizeof kept->log) log += strlen(log) - (sizeof kept->log - 1);
  snprintf(kept->message, sizeof kept->message, "%s", error->message);
  snprintf(kept->hint, sizeof kept->hint, "%s", error->hint ? error->hint : "");
  snprintf(kept->log, sizeof kept->log, "%s", log);
}

ob_error *ob_interruption_note(const ob_backend_spec *spec, ob_error *error) {
  if (!error || error->code != OB_ERROR_IO) return error;
  pthread_mutex_lock(&lock);
  if (!*spec->interruption->message) keep(error, spec->interruption);
  pthread_mutex_unlock(&lock);
  return error;
}

ob_error *ob_backend_interruption(const ob_backend_spec *spec) {
  ob_interruption *kept = spec->interruption;
  pthread_mutex_lock(&lock);
  bool is_interrupted = kept && *kept->message;
  pthread_mutex_unlock(&lock);
  if (!is_interrupted) return NULL;
  return ob_copy_error(
      &(ob_error){OB_ERROR_IO, kept->message, *kept->hint ? kept->hint : NULL, kept->log});
}
