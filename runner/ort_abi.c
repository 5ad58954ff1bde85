#include "ort_abi.h"

#include <stdlib.h>
#include <string.h>

struct ort_library ort;
static void *const *table;

bool ort_bind(size_t slot, int since, void *out_function) {
  if (ort.release >= since) memcpy(out_function, &table[slot], sizeof *table);
  return ort.release >= since;
}

const char *ort_problem(ort_status *status) {
  if (!status) return NULL;
  const char *problem = format_line("%s", ort.GetErrorMessage(status));
  ort.ReleaseStatus(status);
  return problem;
}

bool ort_check(ort_status *status, failure_kind kind, const char *what) {
  if (!status) return true;
  if (ort.GetErrorCode(status) == ORT_NOT_IMPLEMENTED && kind == FAILURE_RUNTIME)
    kind = FAILURE_UNSUPPORTED;
  return fail(kind, "ONNX Runtime %s: %s", what, ort_problem(status));
}

bool ort_open(void *library, const char *path, const char **out_version) {
  const struct {
    void *const *(*get_table)(uint32_t release);
    const char *(*get_version)(void);
  } * (*get_base)(void) = NULL;
  bind_symbols(library, &(symbol){"OrtGetApiBase", &get_base}, 1);
  *out_version = get_base()->get_version();
  long release = strncmp(*out_version, "1.", 2) == 0 ? strtol(*out_version + 2, NULL, 10) : 0;
  ort.handle = library;
  ort.release = release && release < ORT_NEWEST_RELEASE ? (int)release : ORT_NEWEST_RELEASE;
  if (ort.release >= ORT_OLDEST_RELEASE) table = get_base()->get_table((uint32_t)ort.release);
  if (!table)
    return fail(FAILURE_MISSING, "%s is ONNX Runtime %s, whose interface this runner does not know",
                path, *out_version);
#define BIND(slot, since, result, name, ...) ort_bind(slot, since, &ort.name);
  ORT_FUNCTIONS(BIND)
  return ort_check(ort.CreateEnv(ORT_LOG_WARNINGS, "opblame", &ort.environment), FAILURE_MISSING,
                   "does not start") &&
         ort_check(ort.DisableTelemetryEvents(ort.environment), FAILURE_MISSING,
                   "can't switch its telemetry off");
}
