// LiteRT's CompiledModel interface, as today's wheels and Android packages have it.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiled_model_abi.h"
#include "driver.h"

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
#define SYMBOL(result, name, ...) {"LiteRt" #name, &litert.name},

// Arguments have changed under unchanged names, so only this major version is called.
static const char known_abi[] = "1.";

typedef struct variant {
  const char *name;
  int hardware;
  const char *kernel_mode;
  bool delegates;
} variant;

static const variant variants[] = {
    {"ref", LITERT_CPU, "reference", false},
    {"cpu", LITERT_CPU, "builtin", false},
    {"xnnpack", LITERT_CPU, "delegate", true},
};

// The inputs or the outputs. LiteRT takes them in the signature's order.
typedef struct side {
  size_t count;
  port **ports;
  void **buffers;
} side;

static struct { LITERT_FUNCTIONS(DECLARE) } litert;

static char folder[PATH_MAX];
static void *environment, *compiled;
static size_t signature_index;
static side inputs, outputs;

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

static bool open_library(void *library, const char *path, const char **out_version) {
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

static bool accepted(int status) {
  return status == 0 || fail(FAILURE_UNSUPPORTED, "LiteRT refuses the model (status %d)", status) ||
         fail_see_log();
}

static bool succeeded(int status) {
  return status == 0 ||
         fail(FAILURE_RUNTIME, "LiteRT failed to run the model (status %d)", status) ||
         fail_see_log();
}

static void keep_payload(void *payload) {
  (void)payload;
}

static bool compile(const job *task, const variant *chosen, void **out_model) {
  const litert_environment_option settings[] = {
      {LITERT_OPTION_LIBRARY_FOLDER, {LITERT_VALUE_TEXT, {.text = folder}}},
      {LITERT_OPTION_ACCELERATORS, {LITERT_VALUE_INTEGER, {.integer = chosen->hardware}}},
  };
  static char toml[128];
  snprintf(toml, sizeof toml, "kernel_mode = \"%s\"\nnum_threads = %d\n", chosen->kernel_mode,
           task->threads);
  void *options, *cpu_options;
  return accepted(litert.CreateEnvironment(COUNT(settings), settings, &environment)) &&
         accepted(
             litert.CreateModelFromBuffer(environment, task->model, task->model_size, out_model)) &&
         accepted(litert.CreateOptions(&options)) &&
         accepted(litert.SetOptionsHardwareAccelerators(options, chosen->hardware)) &&
         accepted(litert.CreateOpaqueOptions("cpu_options", toml, keep_payload, &cpu_options)) &&
         accepted(litert.AddOpaqueOptions(options, cpu_options)) &&
         accepted(litert.CreateCompiledModel(environment, *out_model, options, &compiled));
}

static bool read_placement(int hardware, placement *where) {
  void *metrics;
  int32_t nodes;
  size_t count;
  if (!accepted(litert.CompiledModelGetDelegationMetrics(compiled, &metrics)) ||
      !accepted(litert.GetDelegationMetricsTotalNodeCount(metrics, &nodes)) ||
      !accepted(litert.GetNumDelegationMetricsAccelerators(metrics, &count)))
    return false;
  where->nodes = nodes;
  for (size_t i = 0; i < count; i++) {
    void *accelerator;
    int kind;
    int32_t delegated, partitions;
    if (!accepted(litert.GetDelegationMetricsAccelerator(metrics, i, &accelerator)) ||
        !accepted(litert.GetAcceleratorDelegationMetricsHardwareType(accelerator, &kind)) ||
        !accepted(
            litert.GetAcceleratorDelegationMetricsDelegatedNodeCount(accelerator, &delegated)) ||
        !accepted(litert.GetAcceleratorDelegationMetricsPartitionCount(accelerator, &partitions)))
      return false;
    if (!(kind & hardware)) continue;
    where->delegated += delegated;
    where->partitions += partitions;
  }
  return true;
}

// For a model without signatures LiteRT makes one up, from the first graph's tensor names.
static bool find_signature(const job *task, void *model, void **out_signature) {
  size_t count;
  if (!accepted(litert.GetNumModelSignatures(model, &count))) return false;
  const char *wanted = task->signature || task->graph ? task->signature : "<placeholder signature>";
  for (signature_index = 0; wanted && signature_index < count; signature_index++) {
    const char *key;
    if (!accepted(litert.GetModelSignature(model, signature_index, out_signature)) ||
        !accepted(litert.GetSignatureKey(*out_signature, &key)))
      return false;
    if (strcmp(key, wanted) == 0) return true;
  }
  return fail(FAILURE_UNSUPPORTED, "LiteRT finds no signature for the graph");
}

static bool match_ports(void *signature, int (*get_count)(void *, size_t *),
                        int (*get_name)(void *, size_t, const char **), port *ports, size_t count,
                        side *out_side) {
  if (!accepted(get_count(signature, &out_side->count))) return false;
  out_side->ports = allocate(out_side->count, sizeof(port *));
  out_side->buffers = allocate(out_side->count, sizeof(void *));
  bool is_one_to_one = out_side->count == count;
  for (size_t slot = 0; slot < count && is_one_to_one; slot++) {
    const char *name;
    if (!accepted(get_name(signature, slot, &name))) return false;
    size_t matches = 0;
    for (size_t i = 0; i < count; i++) {
      if (strcmp(ports[i].name, name) != 0) continue;
      out_side->ports[slot] = &ports[i];
      matches++;
    }
    is_one_to_one = matches == 1;
  }
  return is_one_to_one || fail(FAILURE_UNSUPPORTED,
                               "LiteRT's signature does not name each of the graph's ports once");
}

static bool read_layout(const litert_layout *layout, shape *out_shape) {
  if (layout->rank > MAX_RANK) return fail(FAILURE_UNSUPPORTED, "a tensor has too many dimensions");
  out_shape->rank = layout->rank;
  memcpy(out_shape->dims, layout->dims, sizeof out_shape->dims);
  return true;
}

static bool create_buffers(side *ports, int (*get_requirements)(void *, size_t, size_t, void **)) {
  for (size_t i = 0; i < ports->count; i++) {
    const port *tensor = ports->ports[i];
    litert_tensor_type type = {tensor->type->tflite_code, {.rank = (unsigned)tensor->shape.rank}};
    memcpy(type.layout.dims, tensor->shape.dims, sizeof type.layout.dims);
    if (ports->buffers[i]) litert.DestroyTensorBuffer(ports->buffers[i]);
    ports->buffers[i] = NULL;
    void *requirements;
    if (!accepted(get_requirements(compiled, signature_index, i, &requirements)) ||
        !accepted(litert.CreateManagedTensorBufferFromRequirements(environment, &type, requirements,
                                                                   &ports->buffers[i])))
      return false;
  }
  return true;
}

// The model's own tensors keep the file's shapes; only the compiled model has the real ones.
static bool size_outputs(void) {
  litert_layout *layouts = allocate(outputs.count, sizeof *layouts);
  bool is_sized = accepted(litert.GetCompiledModelOutputTensorLayouts(
      compiled, signature_index, outputs.count, layouts, true));
  for (size_t i = 0; i < outputs.count && is_sized; i++) {
    port *output = outputs.ports[i];
    is_sized = read_layout(&layouts[i], &output->shape);
    free((void *)output->data);
    output->data = is_sized ? allocate(port_size(output), 1) : NULL;
  }
  free(layouts);
  return is_sized;
}

static bool resize(job *task) {
  (void)task;
  for (size_t i = 0; i < inputs.count; i++) {
    const shape *wanted = &inputs.ports[i]->shape;
    litert_layout layout = {0};
    shape current = {0};
    if (!accepted(
            litert.GetCompiledModelInputTensorLayout(compiled, signature_index, i, &layout)) ||
        !read_layout(&layout, &current))
      return false;
    if (!shape_equal(&current, wanted) &&
        !accepted(litert.CompiledModelResizeInputTensorNonStrict(
            compiled, signature_index, i, wanted->dims, (size_t)wanted->rank)))
      return false;
  }
  return size_outputs() &&
         create_buffers(&inputs, litert.GetCompiledModelInputBufferRequirements) &&
         create_buffers(&outputs, litert.GetCompiledModelOutputBufferRequirements);
}

static bool load(job *task, placement *out_placement) {
  const variant *chosen = NULL;
  for (size_t i = 0; i < COUNT(variants); i++)
    if (strcmp(variants[i].name, task->variant) == 0) chosen = &variants[i];
  if (!chosen) return fail(FAILURE_MISSING, "CompiledModel has no '%s'", task->variant);
  void *model = NULL, *signature = NULL;
  if (!compile(task, chosen, &model) || !read_placement(chosen->hardware, out_placement))
    return false;
  // Options under an identifier that LiteRT does not know are ignored without a word.
  if (!chosen->delegates && out_placement->delegated)
    return fail(FAILURE_MISSING, "this LiteRT ignored kernel_mode and applied XNNPACK") ||
           fail_hint("use via=python");
  return find_signature(task, model, &signature) &&
         match_ports(signature, litert.GetNumSignatureInputs, litert.GetSignatureInputName,
                     task->inputs, task->input_count, &inputs) &&
         match_ports(signature, litert.GetNumSignatureOutputs, litert.GetSignatureOutputName,
                     task->outputs, task->output_count, &outputs) &&
         resize(task);
}

static bool transfer(const side *ports, int mode) {
  for (size_t i = 0; i < ports->count; i++) {
    const port *tensor = ports->ports[i];
    void *memory;
    if (!succeeded(litert.LockTensorBuffer(ports->buffers[i], &memory, mode))) return false;
    if (mode == LITERT_LOCK_WRITE)
      memcpy(memory, tensor->data, port_size(tensor));
    else
      memcpy((void *)tensor->data, memory, port_size(tensor));
    if (!succeeded(litert.UnlockTensorBuffer(ports->buffers[i]))) return false;
  }
  return true;
}

static bool feed(const job *task) {
  (void)task;
  return transfer(&inputs, LITERT_LOCK_WRITE);
}

static bool invoke(void) {
  return succeeded(litert.RunCompiledModel(compiled, signature_index, inputs.count, inputs.buffers,
                                           outputs.count, outputs.buffers));
}

static bool fetch(job *task) {
  (void)task;
  return transfer(&outputs, LITERT_LOCK_READ);
}

const driver compiled_model_driver = {
    "compiled-model", "LiteRT", "LiteRtCreateCompiledModel", open_library, load, resize, feed,
    invoke,           fetch};
