// ONNX Runtime's C interface.
#include <stdlib.h>
#include <string.h>

#include "ort_placement.h"
#include "ort_provider.h"
#include "scratch.h"

enum { LEVEL_NONE = 0, FIRST_RELEASE_WITH_FOLDER_KEY = 22 };

static const struct level {
  const char *name;
  int code;
} levels[] = {{"none", LEVEL_NONE}, {"basic", 1}, {"extended", 2}, {"all", 99}};

// y = Relu(x) on one float32, in opset 13.
static const char smallest_model[] =
    "\x08\x07\x42\x02\x10\x0d\x3a\x33"
    "\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x12\x01g"
    "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01"
    "\x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01";

static void *session, *host_memory;

// What a run is given or asked for. A name that the graph repeats is there once.
static struct side {
  const char **names;
  void **values;
  size_t count;
  size_t *slots; // one for each port
} inputs, outputs;

static struct side list_ports(const port *ports, size_t count) {
  struct side side = {allocate(count, sizeof(char *)), allocate(count, sizeof(void *)), 0,
                      allocate(count, sizeof(size_t))};
  named_port *sorted = sort_ports(ports, count, true);
  for (size_t i = 0; i < count; i++) {
    if (!i || strcmp(sorted[i - 1].name, sorted[i].name) != 0)
      side.names[side.count++] = sorted[i].name;
    side.slots[sorted[i].position] = side.count - 1;
  }
  free(sorted);
  return side;
}

static bool make_options(const job *task, int level, void **out_options) {
  ort_status *status = ort.CreateSessionOptions(out_options);
  void *options = *out_options;
  if (!status) status = ort.SetSessionGraphOptimizationLevel(options, level);
  if (!status) status = ort.SetIntraOpNumThreads(options, task->threads);
  if (!status) ort_ask_for_placement(options);
  if (!status && task->folder)
    status = ort.AddSessionConfigEntry(
        options, "session.model_external_initializers_file_folder_path", task->folder);
  for (size_t i = 0; !status && i < task->option_count; i++)
    if (ort_is_session_key(task->option_keys[i]))
      status = ort.AddSessionConfigEntry(options, task->option_keys[i], task->option_values[i]);
  const char *custom_ops = job_option(task, "custom_ops", NULL);
  if (custom_ops && !ort.RegisterCustomOpsLibrary_V2)
    return fail(FAILURE_MISSING, "custom_ops= needs ONNX Runtime 1.14 or later");
  if (!status && custom_ops) status = ort.RegisterCustomOpsLibrary_V2(options, custom_ops);
  return ort_check(status, FAILURE_MISSING, "refuses an option") ||
         fail_hint("check the backend's options");
}

typedef struct attempt {
  int level;
  const char *absence; // why the provider is left out, or NULL
  const char *problem; // why there is no session, or NULL
  void *session;
} attempt;

// False only for a failure that is not the model's or the provider's.
static bool try_session(const job *task, attempt *trial) {
  void *options = NULL;
  if (!make_options(task, trial->level, &options)) return false;
  if (!trial->absence && strcmp(task->variant, ORT_CPU_PROVIDER) != 0)
    trial->absence = ort_add_provider(task, options);
  if (ort.release < FIRST_RELEASE_WITH_FOLDER_KEY && !enter_folder(task->folder)) return false;
  trial->problem = ort_problem(ort.CreateSessionFromArray(
      ort.environment, task->model, task->model_size, options, &trial->session));
  return leave_folder();
}

// Some providers look for their device only when a session starts.
static const char *find_start_problem(const job *task) {
  job smallest = *task;
  smallest.model = smallest_model;
  smallest.model_size = sizeof smallest_model - 1;
  attempt trial = {LEVEL_NONE};
  if (!try_session(&smallest, &trial) || !trial.problem) return NULL;
  return format_line("%s does not start: %s", task->variant, trial.problem);
}

// A model that loads only without the optimiser shows a defect of that.
static bool explain_refusal(const job *task, const attempt *failed) {
  attempt plain = {LEVEL_NONE, failed->absence};
  if (failed->level != LEVEL_NONE && try_session(task, &plain) && !plain.problem)
    return fail(FAILURE_RUNTIME, "ONNX Runtime fails to optimise the model: %s", failed->problem) ||
           fail_hint("it loads with opt=none; try opt=basic and opt=extended too");
  return fail(FAILURE_UNSUPPORTED, "ONNX Runtime refuses the model: %s", failed->problem);
}

static bool load(job *task, placement *out_placement) {
  attempt trial = {-1, ort_register_plugin(task)};
  const char *level = job_option(task, "opt", "all");
  for (size_t i = 0; i < COUNT(levels); i++)
    if (strcmp(levels[i].name, level) == 0) trial.level = levels[i].code;
  if (trial.level < 0) return fail(FAILURE_MISSING, "ONNX Runtime has no level '%s'", level);
  if (!try_session(task, &trial)) return false;
  if (trial.problem && !trial.absence && strcmp(task->variant, ORT_CPU_PROVIDER) != 0) {
    trial.absence = find_start_problem(task);
    if (trial.absence && !try_session(task, &trial)) return false;
  }
  if (trial.problem) return explain_refusal(task, &trial);

  session = trial.session;
  ort_hold_profile();
  ort_read_placement(session, out_placement);
  if (trial.absence) out_placement->delegated = out_placement->partitions = 0;
  out_placement->fallback_reason = trial.absence;
  inputs = list_ports(task->inputs, task->input_count);
  outputs = list_ports(task->outputs, task->output_count);
  return ort_check(ort.CreateCpuMemoryInfo(0, 0, &host_memory), FAILURE_RUNTIME, "has no memory");
}

static void release_value(void **value) {
  if (*value) ort.ReleaseValue(*value);
  *value = NULL;
}

static bool feed(const job *task) {
  for (size_t i = 0; i < outputs.count; i++) release_value(&outputs.values[i]);
  for (size_t i = 0; i < task->input_count; i++) {
    const port *input = &task->inputs[i];
    void **value = &inputs.values[inputs.slots[i]];
    int64_t dims[MAX_RANK];
    widen_shape(&input->shape, dims);
    release_value(value);
    if (!ort_check(ort.CreateTensorWithDataAsOrtValue(host_memory, input->data, port_size(input),
                                                      dims, (size_t)input->shape.rank,
                                                      input->type->onnx_code, value),
                   FAILURE_UNSUPPORTED, "refuses an input"))
      return false;
  }
  return true;
}

static bool invoke(const job *task) {
  (void)task;
  return ort_check(ort.Run(session, NULL, inputs.names, inputs.values, inputs.count, outputs.names,
                           outputs.count, outputs.values),
                   FAILURE_RUNTIME, "failed to run the model");
}

static bool fetch_output(void *value, port *output) {
  void *info = NULL, *data = NULL;
  int code = 0;
  size_t rank = 0;
  int64_t dims[MAX_RANK];
  if (!value) return fail(FAILURE_UNSUPPORTED, "ONNX Runtime gives no '%s'", output->name);
  ort_status *status = ort.GetTensorTypeAndShape(value, &info);
  if (!status) status = ort.GetTensorElementType(info, &code);
  if (!status) status = ort.GetDimensionsCount(info, &rank);
  if (!status && rank <= MAX_RANK) status = ort.GetDimensions(info, dims, rank);
  if (!status) status = ort.GetTensorMutableData(value, &data);
  if (info) ort.ReleaseTensorTypeAndShapeInfo(info);
  if (!ort_check(status, FAILURE_UNSUPPORTED, "gives an output that is no tensor")) return false;
  if (code != output->type->onnx_code)
    return fail(FAILURE_UNSUPPORTED, "ONNX Runtime has no %s values for '%s'", output->type->name,
                output->name);
  output->data = data;
  return set_shape(output, dims, rank);
}

static bool fetch(job *task) {
  for (size_t i = 0; i < task->output_count; i++)
    if (!fetch_output(outputs.values[outputs.slots[i]], &task->outputs[i])) return false;
  return true;
}

static void list_kernels(step_list *out_kernels) {
  ort_read_kernels(session, out_kernels);
}

DRIVER("ort", "ONNX Runtime", "OrtGetApiBase", ort_open, load, NULL, feed, invoke, fetch,
       list_kernels, ORT_CPU_PROVIDER, .copies_model = true);
