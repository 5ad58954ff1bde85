// OpenVINO's C interface, for ONNX and TFLite models.
#include <stdlib.h>
#include <string.h>

#include "openvino_device.h"
#include "scratch.h"

static const size_t dropped = SIZE_MAX;

static void *model, *compiled, *request;
static size_t *input_slots; // each input's place among OpenVINO's, or `dropped`
static bool outputs_go_by_name;
static void **results;

static bool accepted(int status) {
  return ov_check(status, FAILURE_UNSUPPORTED, "refuses the model");
}

static bool read_model(const job *task) {
  // The TFLite frontend reads only files, and knows them by their ending.
  if (strcmp(task->format, "tflite") == 0) {
    const char *path = scratch_write("model.tflite", task->model, task->model_size);
    return path && accepted(ov.core_read_model(ov.core, path, NULL, &model));
  }
  if (!enter_folder(task->folder)) return false;
  bool is_read = accepted(
      ov.core_read_model_from_memory_buffer(ov.core, task->model, task->model_size, NULL, &model));
  return leave_folder() && is_read;
}

static const char *port_label(void *handle) {
  char *name = NULL;
  ov.port_get_any_name(handle, &name);
  ov.output_const_port_free(handle);
  return name ? name : "";
}

// OpenVINO moves and merges names, so order decides wherever it has kept all ports.
static bool match_inputs(const job *task) {
  size_t count;
  if (!accepted(ov.model_inputs_size(model, &count))) return false;
  input_slots = allocate(task->input_count, sizeof *input_slots);
  for (size_t i = 0; i < task->input_count; i++)
    input_slots[i] = count == task->input_count ? i : dropped;
  for (size_t slot = 0; slot < count && count != task->input_count; slot++) {
    void *handle;
    if (!accepted(ov.model_const_input_by_index(model, slot, &handle))) return false;
    const char *label = port_label(handle);
    size_t i = 0;
    while (i < task->input_count &&
           (ov.model_const_input_by_name(model, task->inputs[i].tensor_name, &handle) != 0 ||
            strcmp(port_label(handle), label) != 0))
      i++;
    if (i == task->input_count)
      return fail(FAILURE_UNSUPPORTED, "OpenVINO wants an input '%s' that the model lacks", label);
    input_slots[i] = slot;
  }
  return true;
}

static bool match_outputs(const job *task) {
  size_t count;
  if (!accepted(ov.model_outputs_size(model, &count))) return false;
  outputs_go_by_name = count != task->output_count;
  results = allocate(task->output_count, sizeof *results);
  for (size_t i = 0; i < task->output_count && outputs_go_by_name; i++) {
    void *handle;
    if (ov.model_const_output_by_name(model, task->outputs[i].tensor_name, &handle) != 0)
      return fail(FAILURE_UNSUPPORTED, "OpenVINO drops the output '%s'", task->outputs[i].name);
    ov.output_const_port_free(handle);
  }
  return true;
}

static bool is_within(ov_range range, int64_t value) {
  return value >= range.min && (range.max < 0 || value <= range.max);
}

static bool takes_shape(size_t slot, const shape *wanted) {
  void *handle;
  ov_partial_shape open;
  if (ov.model_const_input_by_index(model, slot, &handle) != 0) return false;
  int status = ov.port_get_partial_shape(handle, &open);
  ov.output_const_port_free(handle);
  if (status != 0) return false;
  bool fits = is_within(open.rank, wanted->rank);
  for (int i = 0; fits && open.rank.min == open.rank.max && i < wanted->rank; i++)
    fits = is_within(open.dims[i], wanted->dims[i]);
  ov.partial_shape_free(&open);
  return fits;
}

static bool takes_shapes(const job *task) {
  for (size_t i = 0; i < task->input_count; i++)
    if (input_slots[i] != dropped && !takes_shape(input_slots[i], &task->inputs[i].shape))
      return false;
  return true;
}

static bool fix_shapes(const job *task) {
  size_t count = 0, *slots = allocate(task->input_count, sizeof *slots);
  ov_partial_shape *shapes = allocate(task->input_count, sizeof *shapes);
  ov_range *ranges = allocate(task->input_count, MAX_RANK * sizeof *ranges);
  for (size_t i = 0; i < task->input_count; i++) {
    if (input_slots[i] == dropped) continue;
    const shape *wanted = &task->inputs[i].shape;
    ov_range *dims = ranges + i * MAX_RANK;
    for (int j = 0; j < wanted->rank; j++) dims[j] = (ov_range){wanted->dims[j], wanted->dims[j]};
    slots[count] = input_slots[i];
    shapes[count++] = (ov_partial_shape){{wanted->rank, wanted->rank}, dims};
  }
  bool is_done = !count || accepted(ov.model_reshape_by_port_indexes(model, slots, shapes, count));
  free(ranges);
  free(shapes);
  free(slots);
  return is_done;
}

static bool build(const job *task, placement *out_placement) {
  return ov_compile(task, model, &compiled, out_placement) &&
         accepted(ov.compiled_model_create_infer_request(compiled, &request));
}

static bool load(job *task, placement *out_placement) {
  if (task->graph)
    return fail(FAILURE_UNSUPPORTED, "OpenVINO runs only a model's first graph") ||
           fail_hint("export this signature as a model of its own");
  if (!read_model(task) || !match_inputs(task) || !match_outputs(task)) return false;
  // Open dimensions stay open, as in a user's program, where the device can do with them.
  bool stays_open = takes_shapes(task) && !strstr(task->variant, "NPU");
  if (stays_open && build(task, out_placement)) return true;
  *out_placement = (placement){0};
  return fix_shapes(task) && build(task, out_placement);
}

static bool resize(job *task) {
  if (request && takes_shapes(task)) return true;
  if (request) ov.infer_request_free(request);
  if (compiled) ov.compiled_model_free(compiled);
  request = compiled = NULL;
  return fix_shapes(task) && build(task, &(placement){0});
}

// It may read an input that is also an output after the run, so it gets a tensor of its own.
static bool feed_input(const port *input, size_t slot) {
  int64_t dims[MAX_RANK];
  void *tensor = NULL, *data = NULL;
  widen_shape(&input->shape, dims);
  int status =
      ov.tensor_create(ov_type_code(input->type), (ov_shape){input->shape.rank, dims}, &tensor);
  if (!status && port_size(input)) status = ov.tensor_data(tensor, &data);
  if (data) memcpy(data, input->data, port_size(input));
  if (!status) status = ov.infer_request_set_input_tensor_by_index(request, slot, tensor);
  if (tensor) ov.tensor_free(tensor);
  return ov_check(status, FAILURE_UNSUPPORTED, "refuses an input");
}

static bool feed(const job *task) {
  for (size_t i = 0; i < task->output_count; i++) {
    if (results[i]) ov.tensor_free(results[i]);
    results[i] = NULL;
  }
  for (size_t i = 0; i < task->input_count; i++)
    if (input_slots[i] != dropped && !feed_input(&task->inputs[i], input_slots[i])) return false;
  return true;
}

static bool invoke(const job *task) {
  (void)task;
  return ov_check(ov.infer_request_infer(request), FAILURE_RUNTIME, "failed to run the model");
}

// The type is OpenVINO's, which need not be the file's.
static bool fetch_output(size_t index, port *output) {
  void **tensor = &results[index], *data = NULL;
  int code = 0;
  size_t count = 0;
  ov_shape real = {0};
  int status = outputs_go_by_name
                   ? ov.infer_request_get_tensor(request, output->tensor_name, tensor)
                   : ov.infer_request_get_output_tensor_by_index(request, index, tensor);
  if (!status) status = ov.tensor_get_element_type(*tensor, &code);
  if (!status) status = ov.tensor_get_size(*tensor, &count);
  // It can't describe a scalar's shape.
  if (!status && ov.tensor_get_shape(*tensor, &real) != 0 && count != 1) status = -1;
  if (!status) status = ov.tensor_data(*tensor, &data);
  if (!ov_check(status, FAILURE_RUNTIME, "gives no output")) return false;
  bool has_shape = set_shape(output, real.dims, (size_t)real.rank);
  if (real.dims) ov.shape_free(&real);
  if (!ov_find_type(code))
    return fail(FAILURE_UNSUPPORTED, "OpenVINO gives '%s' in a packed type", output->name);
  output->type = ov_find_type(code);
  output->data = data;
  return has_shape;
}

static bool fetch(job *task) {
  for (size_t i = 0; i < task->output_count; i++)
    if (!fetch_output(i, &task->outputs[i])) return false;
  return true;
}

static void list_kernels(step_list *out_kernels) {
  ov_profile profile;
  if (ov.infer_request_get_profiling_info(request, &profile) != 0) return;
  for (const struct ov_kernel *kernel = profile.kernels; kernel < profile.kernels + profile.count;
       kernel++) {
    // Nodes that were fused away, and ports, have no implementation.
    if (strncmp(kernel->implementation, "undef", 5) == 0 ||
        strncmp(kernel->implementation, "unknown", 7) == 0)
      continue;
    char *op = format_line("%s:%s", kernel->op, kernel->implementation);
    add_step(out_kernels, (step){-1, -1, -1, NULL, op, kernel->name});
    free(op);
  }
}

DRIVER("openvino", "OpenVINO", "ov_core_create", ov_open, load, resize, feed, invoke, fetch,
       list_kernels, "CPU");
