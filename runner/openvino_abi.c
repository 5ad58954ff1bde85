#include "openvino_abi.h"

#include <string.h>

#define SYMBOL(result, name, ...) {"ov_" #name, &ov.name},

enum { MAX_TYPE_CODE = 32, STATUS_NOT_IMPLEMENTED = -2 };

struct ov_library ov;

// Releases have put types before and between these runs, so each is found by its sizes.
static struct type_run {
  const char *names[5];
  size_t count;
  int first_code;
} type_runs[] = {
    {{"bool", "bfloat16", "float16", "float32", "float64"}, 5},
    {{"int8", "int16", "int32", "int64"}, 4},
    {{"uint8", "uint16", "uint32", "uint64"}, 4},
};

static bool run_starts_at(const struct type_run *run, int code) {
  for (size_t i = 0; i < run->count; i++) {
    int64_t length = 8;
    void *tensor;
    size_t size = 0;
    if (ov.tensor_create(code + (int)i, (ov_shape){1, &length}, &tensor) != 0) return false;
    ov.tensor_get_byte_size(tensor, &size);
    ov.tensor_free(tensor);
    if (size != (size_t)length * find_element_type(run->names[i])->size) return false;
  }
  return true;
}

static bool learn_type_codes(void) {
  int code = 1;
  for (struct type_run *run = type_runs; run < type_runs + COUNT(type_runs); run++) {
    while (!run_starts_at(run, code))
      if (++code == MAX_TYPE_CODE) return false;
    run->first_code = code;
    code += (int)run->count;
  }
  return true;
}

int ov_type_code(const element_type *type) {
  for (const struct type_run *run = type_runs; run < type_runs + COUNT(type_runs); run++)
    for (size_t i = 0; i < run->count; i++)
      if (strcmp(run->names[i], type->name) == 0) return run->first_code + (int)i;
  return 0;
}

const element_type *ov_find_type(int code) {
  for (size_t i = 0; i < element_type_count; i++)
    if (ov_type_code(&element_types[i]) == code) return &element_types[i];
  return NULL;
}

const char *ov_problem(void) {
  static const char trail[] = "Exception from ";
  const char *text = ov.get_last_err_msg();
  if (!text) return "no reason given";
  while (strncmp(text, trail, strlen(trail)) == 0 && strchr(text, '\n'))
    text = strchr(text, '\n') + 1;
  // A frontend's summary comes last, and names the ops.
  const char *summary = strstr(text, "Summary:");
  return format_line("%s", summary ? summary + strlen("Summary:") : text);
}

bool ov_check(int status, failure_kind kind, const char *what) {
  if (status == STATUS_NOT_IMPLEMENTED && kind == FAILURE_RUNTIME) kind = FAILURE_UNSUPPORTED;
  return status == 0 || fail(kind, "OpenVINO %s: %s", what, ov_problem());
}

bool ov_open(void *library, const char *path, const char **out_version) {
  static const symbol symbols[] = {OV_FUNCTIONS(SYMBOL)};
  const char *absent = bind_symbols(library, symbols, COUNT(symbols));
  if (absent) return fail(FAILURE_MISSING, "%s does not export %s", path, absent);
  ov_version version;
  if (!ov_check(ov.get_openvino_version(&version), FAILURE_MISSING, "does not start")) return false;
  *out_version = format_line("%.*s", (int)strcspn(version.build, "-"), version.build);
  if (!learn_type_codes())
    return fail(FAILURE_MISSING, "%s numbers its types in an unknown way", path);
  return ov_check(ov.core_create(&ov.core), FAILURE_MISSING, "does not start");
}
