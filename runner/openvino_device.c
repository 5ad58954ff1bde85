#include "openvino_device.h"

#include <string.h>

enum { MAX_PROPERTIES = 16, MAX_OPTIONS = MAX_PROPERTIES - 2 };

static const char precision_key[] = "INFERENCE_PRECISION_HINT";

typedef struct properties {
  const char *words[2 * MAX_PROPERTIES]; // keys and values in turn
  size_t count;
} properties;

static void add_property(properties *list, const char *key, const char *value) {
  list->words[list->count++] = key;
  list->words[list->count++] = value;
}

static int compile(const job *task, const void *model, const char *device, bool with_options,
                   void **out_compiled) {
  properties list = {0};
  // Otherwise the CPU stands in unseen: until the chosen device has compiled the model, or once it
  // fails.
  if (strncmp(device, "AUTO", 4) == 0) {
    add_property(&list, "ENABLE_STARTUP_FALLBACK", "NO");
    add_property(&list, "ENABLE_RUNTIME_FALLBACK", "NO");
  }
  if (strcmp(device, "CPU") == 0)
    add_property(&list, "INFERENCE_NUM_THREADS", format_line("%d", task->threads));
  for (size_t i = 0; i < task->option_count; i++)
    if (with_options || strcmp(task->option_keys[i], precision_key) == 0)
      add_property(&list, task->option_keys[i], task->option_values[i]);
      // The call takes them as arguments, and reads as many as it is told.
#define EIGHT(w) (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5], (w)[6], (w)[7]
  return ov.core_compile_model(ov.core, model, device, list.count, out_compiled, EIGHT(list.words),
                               EIGHT(list.words + 8), EIGHT(list.words + 16),
                               EIGHT(list.words + 24));
}

// Of HETERO:GPU,CPU it is the GPU.
static const char *first_choice(const char *device) {
  const char *colon = strchr(device, ':');
  if (colon) device = colon + 1;
  return format_line("%.*s", (int)strcspn(device, ",("), device);
}

// GPU and GPU.0 are one device.
static bool is_same_device(const char *wanted, const char *name) {
  return strcmp(wanted, name) == 0 || strcmp(format_line("%s.0", wanted), name) == 0 ||
         strcmp(wanted, format_line("%s.0", name)) == 0;
}

static const char *find_absence(const char *wanted, const char *problem) {
  ov_devices devices;
  if (strcmp(wanted, "AUTO") == 0 || ov.core_get_available_devices(ov.core, &devices) != 0)
    return NULL;
  const char *others = "";
  for (size_t i = 0; i < devices.count; i++) {
    if (is_same_device(wanted, devices.names[i])) return NULL;
    others = format_line("%s%s%s", others, i ? ", " : "", devices.names[i]);
  }
  return format_line("OpenVINO finds no %s here, only %s%s%s", wanted, others, problem ? ": " : "",
                     problem ? problem : "");
}

static const char *read_precision(const job *task, const void *compiled, const char *device) {
  char *told = NULL;
  const char *type = job_option(task, precision_key, NULL);
  // AUTO and HETERO don't tell, and leave the device at its default.
  if (ov.compiled_model_get_property(compiled, precision_key, &told) == 0 ||
      (!type && ov.core_get_property(ov.core, device, precision_key, &told) == 0))
    type = told;
  if (!type) return NULL;
  return strcmp(type, "bf16") == 0 ? "bf16" : strcmp(type, "f16") == 0 ? "fp16" : NULL;
}

static void read_placement(const job *task, const void *compiled, placement *where) {
  const char *wanted = first_choice(task->variant), *first = wanted;
  char *devices;
  size_t used = 0, others = 0;
  if (ov.compiled_model_get_property(compiled, "EXECUTION_DEVICES", &devices) != 0)
    devices = format_line("%s", where->fallback_reason ? "CPU" : wanted);
  for (const char *name; (name = strsep(&devices, " ,"));) {
    if (!*name) continue;
    if (!used && !others) first = name;
    bool is_wanted = strcmp(wanted, "AUTO") == 0 || is_same_device(wanted, name);
    *(is_wanted && strcmp(name, "CPU") != 0 ? &used : &others) += 1;
  }
  where->nodes = task->node_count;
  where->delegated = !used ? 0 : others ? -1 : task->node_count;
  where->partitions = !used ? 0 : others ? -1 : 1;
  where->precision = read_precision(task, compiled, used && others ? wanted : first);
  if (!used && !where->fallback_reason && strchr(task->variant, ':'))
    where->fallback_reason = find_absence(wanted, NULL);
}

bool ov_compile(const job *task, const void *model, void **out_compiled, placement *out_placement) {
  if (task->option_count > MAX_OPTIONS)
    return fail(FAILURE_MISSING, "from C, OpenVINO takes %d properties", MAX_OPTIONS) ||
           fail_hint("use via=python");
  if (compile(task, model, task->variant, true, out_compiled) != 0) {
    const char *problem = ov_problem();
    const char *absence = find_absence(first_choice(task->variant), problem);
    if (!absence && task->option_count && strcasestr(problem, "property"))
      return fail(FAILURE_MISSING, "OpenVINO refuses an option: %s", problem) ||
             fail_hint("check the backend's options against the device's properties");
    if (!absence) return fail(FAILURE_UNSUPPORTED, "OpenVINO refuses the model: %s", problem);
    out_placement->fallback_reason = absence;
    if (!ov_check(compile(task, model, "CPU", false, out_compiled), FAILURE_UNSUPPORTED,
                  "refuses the model"))
      return false;
  }
  read_placement(task, *out_compiled, out_placement);
  return true;
}
