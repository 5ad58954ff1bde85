#include "compiled_model_build.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "folder.h"

#define SYMBOL(result, name, ...) {"LiteRt" #name, &litert.name},

// Arguments have changed under unchanged names, so only this major version is called.
static const char known_abi[] = "1.";

// An accelerator's options, which are TOML text under an identifier.
typedef struct tuning {
  const char *identifier, *toml;
  const char *precision; // a lower one that it computes float32 ops in, or NULL
  bool wants_host_buffers;
} tuning;

static const tuning gpu_fp16 = {"gpu_options", "precision = 1\n", "fp16"};
static const tuning gpu_fp32 = {"gpu_options", "precision = 2\n"};
// Intel's own buffers need the NPU's driver.
static const tuning intel_npu = {"intel_openvino", "graph.-1.graph_backend = 2\n", "fp16"};
static const tuning intel_gpu = {"intel_openvino", "graph.-1.graph_backend = 1\n", "fp16", true};
static const tuning intel_cpu = {"intel_openvino", "graph.-1.graph_backend = 0\n", NULL, true};

typedef struct variant {
  const char *name;
  const char *kernel_mode; // for the ops that stay on the CPU
  int hardware;
  const char *key, *value; // an option that picks the row; the first row is the default
  const tuning *tuning;
} variant;

static const variant variants[] = {
    {"ref", "reference", LITERT_CPU},
    {"cpu", "builtin", LITERT_CPU},
    {"xnnpack", "delegate", LITERT_CPU},
    {"gpu", "delegate", LITERT_GPU, "precision", "fp16", &gpu_fp16},
    {"gpu", "delegate", LITERT_GPU, "precision", "fp32", &gpu_fp32},
    {"npu", "delegate", LITERT_NPU, "device", "npu", &intel_npu},
    {"npu", "delegate", LITERT_NPU, "device", "gpu", &intel_gpu},
    {"npu", "delegate", LITERT_NPU, "device", "cpu", &intel_cpu},
};

struct litert_functions litert;
static char folder[PATH_MAX];

// The library knows only the version of its interface. A wheel has the release's beside it.
static void read_wheel_version(char version[MAX_NAME]) {
  char path[PATH_MAX + MAX_NAME];
  snprintf(path, sizeof path, "%s/__init__.py", folder);
  FILE *file = fopen(path, "re");
  if (!file) return;
  for (char line[256]; fgets(line, sizeof line, file);)
    if (sscanf(line, "__version__ = \"%63[^\"]", version) == 1) break;
  fclose(file);
}

bool litert_open(void *library, const char *path, const char **out_version) {
  static const symbol symbols[] = {LITERT_FUNCTIONS(SYMBOL)};
  const char *absent = bind_symbols(library, symbols, COUNT(symbols));
  if (absent)
    return fail(FAILURE_MISSING, "can't identify the version of %s, which lacks %s", path, absent);
  const char *abi = "unknown";
  if (litert.GetRuntimeAbiVersion(&abi) != 0 || strncmp(abi, known_abi, strlen(known_abi)) != 0)
    return fail(FAILURE_MISSING, "%s has interface version %s, and this runner knows only %sx",
                path, abi, known_abi);
  const char *slash = strrchr(path, '/');
  snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - path) : 0, path);
  static char version[MAX_NAME];
  snprintf(version, sizeof version, "ABI %s", abi);
  read_wheel_version(version);
  *out_version = version;
  return true;
}

bool litert_accepted(int status) {
  return status == 0 || fail(FAILURE_UNSUPPORTED, "LiteRT refuses the model (status %d)", status) ||
         fail_see_log();
}

static const variant *find_variant(const job *task) {
  for (const variant *row = variants; row < variants + COUNT(variants); row++) {
    bool fits = strcmp(row->name, task->variant) == 0;
    for (size_t i = 0; i < task->option_count && row->key; i++)
      if (strcmp(task->option_keys[i], row->key) == 0)
        fits &= strcmp(task->option_values[i], row->value) == 0;
    if (fits) return row;
  }
  return NULL;
}

// A wheel keeps each vendor's plugins in folders of their own, and an app beside the library. The
// vendor to use is the one whose dispatch library is there.
static void find_plugins(char path[PATH_MAX + MAX_NAME], const char *kind) {
  snprintf(path, PATH_MAX + MAX_NAME, "%s/vendors", folder);
  char **vendors = list_folder(path, "*"), **vendor = vendors;
  for (; *vendor; vendor++) {
    snprintf(path, PATH_MAX + MAX_NAME, "%s/dispatch", *vendor);
    if (access(path, F_OK) == 0) break;
  }
  if (*vendor)
    snprintf(path, PATH_MAX + MAX_NAME, "%s/%s", *vendor, kind);
  else
    snprintf(path, PATH_MAX + MAX_NAME, "%s", folder);
  free(vendors);
}

static int create_environment(int hardware, void **out_environment) {
  static char compilers[PATH_MAX + MAX_NAME], dispatchers[PATH_MAX + MAX_NAME];
  find_plugins(compilers, "compiler");
  find_plugins(dispatchers, "dispatch");
  const litert_environment_option settings[] = {
      {LITERT_OPTION_LIBRARY_FOLDER, {LITERT_VALUE_TEXT, {.text = folder}}},
      {LITERT_OPTION_ACCELERATORS, {LITERT_VALUE_INTEGER, {.integer = hardware}}},
      {LITERT_OPTION_COMPILER_FOLDER, {LITERT_VALUE_TEXT, {.text = compilers}}},
      {LITERT_OPTION_DISPATCH_FOLDER, {LITERT_VALUE_TEXT, {.text = dispatchers}}},
  };
  enum { WITHOUT_PLUGINS = 2 };
  int count = hardware & LITERT_NPU ? (int)COUNT(settings) : WITHOUT_PLUGINS;
  return litert.CreateEnvironment(count, settings, out_environment);
}

static void keep_payload(void *payload) {
  (void)payload;
}

static int add_toml(void *options, const char *identifier, const char *toml) {
  void *opaque;
  int status = litert.CreateOpaqueOptions(identifier, (void *)toml, keep_payload, &opaque);
  return status ? status : litert.AddOpaqueOptions(options, opaque);
}

// Returns a status. The CPU takes what an accelerator leaves, as it does in an app.
static int compile(const job *task, const variant *chosen, litert_build *build) {
  static char toml[128];
  snprintf(toml, sizeof toml, "kernel_mode = \"%s\"\nnum_threads = %d\n", chosen->kernel_mode,
           task->threads);
  int hardware = chosen->hardware | LITERT_CPU;
  void *options = NULL;
  int status = create_environment(hardware, &build->environment);
  if (!status)
    status = litert.CreateModelFromBuffer(build->environment, task->model, task->model_size,
                                          &build->model);
  if (!status) status = litert.CreateOptions(&options);
  if (!status) status = litert.SetOptionsHardwareAccelerators(options, hardware);
  if (!status) status = add_toml(options, "cpu_options", toml);
  if (!status && chosen->tuning)
    status = add_toml(options, chosen->tuning->identifier, chosen->tuning->toml);
  if (!status)
    status =
        litert.CreateCompiledModel(build->environment, build->model, options, &build->compiled);
  return status;
}

// One status stands for a model that LiteRT refuses, an absent device and a broken compilation.
static bool blame_for_accelerator(const job *task, const variant *chosen, const litert_build *build,
                                  int status) {
  static const variant cpu_alone = {.kernel_mode = "delegate", .hardware = LITERT_CPU};
  if (!litert_accepted(compile(task, &cpu_alone, &(litert_build){0}))) return false;
  bool has_gpu = false;
  litert.EnvironmentHasGpuEnvironment(build->environment, &has_gpu);
  if (chosen->hardware == LITERT_GPU && !has_gpu)
    return fail(FAILURE_MISSING, "LiteRT can't start a GPU") || fail_see_log() ||
           fail_hint("install Vulkan's loader (apt install libvulkan1) and your GPU's driver; "
                     "tools/setup_gpu.sh sets up a software GPU instead");
  return fail(FAILURE_RUNTIME, "the accelerator failed to compile the model (status %d)", status) ||
         fail_see_log();
}

static bool read_placement(void *compiled, int hardware, placement *where) {
  void *metrics;
  int32_t nodes;
  size_t count;
  if (!litert_accepted(litert.CompiledModelGetDelegationMetrics(compiled, &metrics)) ||
      !litert_accepted(litert.GetDelegationMetricsTotalNodeCount(metrics, &nodes)) ||
      !litert_accepted(litert.GetNumDelegationMetricsAccelerators(metrics, &count)))
    return false;
  *where = (placement){nodes};
  for (size_t i = 0; i < count; i++) {
    void *entry;
    int kind;
    int32_t delegated, partitions;
    if (!litert_accepted(litert.GetDelegationMetricsAccelerator(metrics, i, &entry)) ||
        !litert_accepted(litert.GetAcceleratorDelegationMetricsHardwareType(entry, &kind)) ||
        !litert_accepted(
            litert.GetAcceleratorDelegationMetricsDelegatedNodeCount(entry, &delegated)) ||
        !litert_accepted(litert.GetAcceleratorDelegationMetricsPartitionCount(entry, &partitions)))
      return false;
    if (!(kind & hardware)) continue;
    where->delegated += delegated;
    where->partitions += partitions;
  }
  return true;
}

// LiteRT goes on without a plugin that does not load, so this tries it again to learn why.
static const char *find_plugin_problem(const char *kind, const char *prefix) {
  char place[PATH_MAX + MAX_NAME], pattern[MAX_NAME];
  find_plugins(place, kind);
  snprintf(pattern, sizeof pattern, "%s*.so", prefix);
  char **plugins = list_folder(place, pattern);
  const char *problem = format_line("the NPU's plugin did not load: %s has no %s", place, pattern);
  for (char **plugin = plugins; *plugin && problem; plugin++)
    problem = dlopen(*plugin, RTLD_LAZY)
                  ? NULL
                  : format_line("the NPU's plugin did not load: %s", dlerror());
  free(plugins);
  return problem;
}

// A compiler plugin has turned each of its partitions into one op before LiteRT counts.
static void count_compiled_ops(const job *task, placement *where) {
  if (!where->delegated) {
    where->fallback_reason = find_plugin_problem("compiler", "libLiteRtCompilerPlugin");
    if (!where->fallback_reason)
      where->fallback_reason = find_plugin_problem("dispatch", "libLiteRtDispatch");
    where->note = where->fallback_reason
                      ? "Intel's plugin needs the OpenVINO release that LiteRT was built with"
                      : "the NPU's plugin loads, and took no op or found no device; --verbose "
                        "tells which. Intel's runs without an NPU with device=cpu";
  } else if (task->node_count > where->nodes) {
    where->delegated += task->node_count - where->nodes;
    where->nodes = task->node_count;
  }
}

bool litert_compile(const job *task, litert_build *out_build, placement *out_placement) {
  const variant *chosen = find_variant(task);
  if (!chosen) return fail(FAILURE_MISSING, "CompiledModel has no such '%s'", task->variant);
  *out_build =
      (litert_build){.is_accelerated = chosen->hardware != LITERT_CPU,
                     .wants_host_buffers = chosen->tuning && chosen->tuning->wants_host_buffers};
  // On a CPU that has bfloat16 OpenVINO uses it unasked, and the plugin loses any precision hint.
  if (chosen->tuning == &intel_cpu) setenv("OV_CPU_MAX_ISA", "AVX512_CORE_VNNI", 0);
  int status = compile(task, chosen, out_build);
  if (status && out_build->is_accelerated && out_build->model)
    return blame_for_accelerator(task, chosen, out_build, status);
  if (!litert_accepted(status) ||
      !read_placement(out_build->compiled, chosen->hardware, out_placement))
    return false;
  // Options under an identifier that LiteRT does not know are ignored without a word.
  if (strcmp(chosen->kernel_mode, "delegate") != 0 && out_placement->delegated)
    return fail(FAILURE_MISSING, "this LiteRT ignored kernel_mode and applied XNNPACK") ||
           fail_hint("use via=python");
  if (chosen->hardware == LITERT_NPU) count_compiled_ops(task, out_placement);
  if (chosen->tuning && out_placement->delegated)
    out_placement->precision = chosen->tuning->precision;
  return true;
}
