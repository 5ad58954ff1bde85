#include "ort_provider.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct provider {
  const char *name;       // "CUDAExecutionProvider"
  const char *short_name; // "CUDA"
  const char **keys, **values;
  size_t count;
} provider;

// Providers whose options are an object with functions of its own: their slots in the table.
static const struct with_object {
  const char *short_name;
  int since;
  size_t create, update, append;
} with_objects[] = {
    {"Tensorrt", 9, 171, 172, 170}, {"CUDA", 11, 205, 206, 204}, {"CANN", 13, 221, 222, 220},
    {"Dnnl", 15, 240, 241, 239},    {"ROCM", 16, 255, 256, 153},
};

// Android's provider takes its options as bits.
static const struct nnapi_flag {
  const char *key;
  uint32_t bit;
} nnapi_flags[] = {{"use_fp16", 1}, {"use_nchw", 2}, {"cpu_disabled", 4}, {"cpu_only", 8}};

bool ort_is_session_key(const char *key) {
  return strchr(key, '.') != NULL;
}

static provider describe_provider(const job *task) {
  const char *suffix = strstr(task->variant, "ExecutionProvider");
  size_t length = suffix ? (size_t)(suffix - task->variant) : strlen(task->variant);
  provider wanted = {task->variant, format_line("%.*s", (int)length, task->variant),
                     allocate(task->option_count, sizeof(char *)),
                     allocate(task->option_count, sizeof(char *))};
  for (size_t i = 0; i < task->option_count; i++) {
    const char *key = task->option_keys[i];
    if (ort_is_session_key(key) || strcmp(key, "opt") == 0 || strcmp(key, "plugin") == 0 ||
        strcmp(key, "custom_ops") == 0)
      continue;
    wanted.keys[wanted.count] = key;
    wanted.values[wanted.count++] = task->option_values[i];
  }
  return wanted;
}

const char *ort_register_plugin(const job *task) {
  const char *path = job_option(task, "plugin", NULL);
  if (!path) return NULL;
  if (!ort.RegisterExecutionProviderLibrary) return "plugins need ONNX Runtime 1.23 or later";
  const char *problem =
      ort_problem(ort.RegisterExecutionProviderLibrary(ort.environment, task->variant, path));
  return problem ? format_line("the plugin does not load: %s", problem) : NULL;
}

static const char *add_from_plugin(const provider *wanted, void *options) {
  const void *const *devices;
  size_t count;
  const char *problem = ort_problem(ort.GetEpDevices(ort.environment, &devices, &count));
  for (size_t i = 0; !problem && i < count; i++)
    if (strcasecmp(ort.EpDevice_EpName(devices[i]), wanted->name) == 0)
      return ort_problem(ort.AppendExecutionProvider_V2(
          options, ort.environment, &devices[i], 1, wanted->keys, wanted->values, wanted->count));
  return problem ? problem : "its plugin finds no device";
}

static const char *find_absence(const provider *wanted) {
  char **names;
  int count;
  const char *problem = ort_problem(ort.GetAvailableProviders(&names, &count));
  if (problem) return problem;
  const char *others = "";
  for (int i = 0; i < count; i++) {
    if (strcmp(names[i], wanted->name) == 0) return NULL;
    others = format_line("%s%s%s", others, i ? ", " : "", names[i]);
  }
  return format_line("this build of ONNX Runtime has no %s, only %s", wanted->name, others);
}

static const char *add_with_object(const provider *wanted, const struct with_object *slots,
                                   void *options) {
  ort_status *(*create)(void **);
  ort_status *(*update)(void *, ort_texts, ort_texts, size_t);
  ort_status *(*append)(void *, const void *);
  if (!ort_bind(slots->create, slots->since, &create) ||
      !ort_bind(slots->update, slots->since, &update) ||
      !ort_bind(slots->append, slots->since, &append))
    return "this ONNX Runtime is too old to add it from C; use via=python";
  void *object;
  ort_status *status = create(&object);
  if (!status && wanted->count)
    status = update(object, wanted->keys, wanted->values, wanted->count);
  return ort_problem(status ? status : append(options, object));
}

// The table's call knows some providers by their full name, some by a short one in any case.
static const char *add_by_name(const provider *wanted, void *options) {
  if (!ort.AppendExecutionProvider)
    return "this ONNX Runtime is too old to add it from C; use via=python";
  char *capitals = format_line("%s", wanted->short_name);
  for (char *letter = capitals; *letter; letter++) *letter = (char)toupper((unsigned char)*letter);
  const char *spellings[] = {wanted->name, wanted->short_name, capitals,
                             strcmp(capitals, "WEBGPU") == 0 ? "WebGPU" : capitals};
  const char *problem = NULL;
  for (size_t i = 0; i < COUNT(spellings); i++) {
    problem = ort_problem(ort.AppendExecutionProvider(options, spellings[i], wanted->keys,
                                                      wanted->values, wanted->count));
    if (!problem || !strstr(problem, "Unknown provider name")) break;
  }
  return problem;
}

// The oldest way: an exported function that takes one number, a device's or a set of flags.
static const char *add_by_export(const provider *wanted, ort_status *(*append)(void *, uint32_t),
                                 void *options) {
  uint32_t number = 0;
  for (size_t i = 0; i < wanted->count; i++) {
    const char *text = wanted->values[i];
    uint32_t value = strcasecmp(text, "true") == 0 ? 1 : (uint32_t)strtoul(text, NULL, 10);
    uint32_t factor = strcmp(wanted->keys[i], "device_id") == 0;
    for (size_t j = 0; j < COUNT(nnapi_flags) && strcmp(wanted->short_name, "Nnapi") == 0; j++)
      if (strcmp(wanted->keys[i], nnapi_flags[j].key) == 0) factor = nnapi_flags[j].bit;
    if (!factor) return format_line("from C it does not take the option %s", wanted->keys[i]);
    if (!value && *text != '0' && strcasecmp(text, "false") != 0)
      return format_line("its option %s takes a number, not '%s'", wanted->keys[i], text);
    number |= value * factor;
  }
  return ort_problem(append(options, number));
}

static const char *add_built_in(const provider *wanted, void *options) {
  for (size_t i = 0; i < COUNT(with_objects); i++)
    if (strcmp(with_objects[i].short_name, wanted->short_name) == 0)
      return add_with_object(wanted, &with_objects[i], options);
  const char *problem = add_by_name(wanted, options);
  ort_status *(*append)(void *, uint32_t);
  symbol export = {format_line("OrtSessionOptionsAppendExecutionProvider_%s", wanted->short_name),
                   &append};
  if (problem && strstr(problem, "Unknown provider name") && !bind_symbols(ort.handle, &export, 1))
    return add_by_export(wanted, append, options);
  return problem;
}

const char *ort_add_provider(const job *task, void *session_options) {
  provider wanted = describe_provider(task);
  bool is_plugin = job_option(task, "plugin", NULL) != NULL;
  const char *problem = is_plugin ? NULL : find_absence(&wanted);
  if (problem) return problem;
  problem = (is_plugin ? add_from_plugin : add_built_in)(&wanted, session_options);
  return problem ? format_line("%s does not start: %s", wanted.name, problem) : NULL;
}
