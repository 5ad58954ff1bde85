// LiteRT's CompiledModel interface, as today's wheels and Android packages have it: ports and runs.
#include <stdlib.h>
#include <string.h>

#include "compiled_model_build.h"

// The inputs or the outputs. LiteRT takes them in the signature's order.
typedef struct side {
  size_t count;
  port **ports;
  void **buffers;
  size_t *capacities;
  size_t *copy_sizes; // the room behind each output port's data
} side;

static litert_build build;
static size_t signature_index;
static side inputs, outputs;
// LiteRT looks up shapes and buffer needs by name, and runs a model without signatures by position.
static bool names_are_ambiguous;
static bool doubts_outputs; // until a run has been seen to write them all

static bool succeeded(int status) {
  return status == 0 ||
         fail(FAILURE_RUNTIME, "LiteRT failed to run the model (status %d)", status) ||
         fail_see_log();
}

// For a model without signatures LiteRT makes one up, from the first graph's tensor names.
static bool find_signature(const job *task, void *model, void **out_signature) {
  size_t count;
  if (!litert_accepted(litert.GetNumModelSignatures(model, &count))) return false;
  const char *wanted = task->signature || task->graph ? task->signature : "<placeholder signature>";
  for (signature_index = 0; wanted && signature_index < count; signature_index++) {
    const char *key;
    if (!litert_accepted(litert.GetModelSignature(model, signature_index, out_signature)) ||
        !litert_accepted(litert.GetSignatureKey(*out_signature, &key)))
      return false;
    if (strcmp(key, wanted) == 0) return true;
  }
  return fail(FAILURE_UNSUPPORTED, "LiteRT finds no signature for the graph");
}

static bool match_ports(void *signature, int (*get_count)(void *, size_t *),
                        int (*get_name)(void *, size_t, const char **), port *ports, size_t count,
                        side *out_side) {
  if (!litert_accepted(get_count(signature, &out_side->count))) return false;
  out_side->ports = allocate(out_side->count, sizeof(port *));
  out_side->buffers = allocate(out_side->count, sizeof(void *));
  out_side->capacities = allocate(out_side->count, sizeof(size_t));
  out_side->copy_sizes = allocate(out_side->count, sizeof(size_t));
  named_port *sorted = sort_ports(ports, count, false);
  bool is_one_to_one =
      out_side->count == count && (names_are_ambiguous || !repeats_a_name(sorted, count));
  for (size_t slot = 0; slot < count && is_one_to_one; slot++) {
    out_side->ports[slot] = &ports[slot];
    if (names_are_ambiguous) continue;
    const char *name;
    const named_port *match =
        get_name(signature, slot, &name) == 0 ? find_port(sorted, count, name) : NULL;
    is_one_to_one = match != NULL;
    if (match) out_side->ports[slot] = &ports[match->position];
  }
  free(sorted);
  return is_one_to_one || fail(FAILURE_UNSUPPORTED,
                               "LiteRT's signature does not name each of the graph's ports once");
}

static bool share_a_name(const port *ports, size_t count) {
  named_port *sorted = sort_ports(ports, count, false);
  bool repeats = repeats_a_name(sorted, count);
  free(sorted);
  return repeats;
}

static bool read_layout(const litert_layout *layout, shape *out_shape) {
  if (layout->rank > MAX_RANK) return fail(FAILURE_UNSUPPORTED, "a tensor has too many dimensions");
  out_shape->rank = layout->rank;
  memcpy(out_shape->dims, layout->dims, sizeof out_shape->dims);
  return true;
}

static litert_tensor_type type_of(const port *tensor) {
  litert_tensor_type type = {tensor->type->tflite_code, {.rank = (unsigned)tensor->shape.rank}};
  memcpy(type.layout.dims, tensor->shape.dims, sizeof type.layout.dims);
  return type;
}

// Releases a slot's buffer, and returns the place for its next one.
static void **vacate(side *ports, size_t slot) {
  if (ports->buffers[slot]) litert.DestroyTensorBuffer(ports->buffers[slot]);
  ports->buffers[slot] = NULL;
  return &ports->buffers[slot];
}

static int create_host_buffer(side *ports, size_t slot) {
  litert_tensor_type type = type_of(ports->ports[slot]);
  ports->capacities[slot] = port_size(ports->ports[slot]);
  return litert.CreateManagedTensorBuffer(build.environment, LITERT_HOST_MEMORY, &type,
                                          ports->capacities[slot], vacate(ports, slot));
}

static bool create_buffers(side *ports, int (*get_requirements)(void *, size_t, size_t, void **)) {
  for (size_t i = 0; i < ports->count; i++) {
    if (build.wants_host_buffers || names_are_ambiguous) {
      if (!litert_accepted(create_host_buffer(ports, i))) return false;
      continue;
    }
    litert_tensor_type type = type_of(ports->ports[i]);
    void *requirements;
    if (!litert_accepted(get_requirements(build.compiled, signature_index, i, &requirements)) ||
        !litert_accepted(litert.CreateManagedTensorBufferFromRequirements(
            build.environment, &type, requirements, vacate(ports, i))))
      return false;
    ports->capacities[i] = port_size(ports->ports[i]);
  }
  return true;
}

// The model's own tensors keep the file's shapes; only the compiled model has the real ones.
static bool read_output_shapes(bool allocate_tensors) {
  if (names_are_ambiguous) return true;
  litert_layout *layouts = allocate(outputs.count, sizeof *layouts);
  bool is_read = litert_accepted(litert.GetCompiledModelOutputTensorLayouts(
      build.compiled, signature_index, outputs.count, layouts, allocate_tensors));
  for (size_t i = 0; i < outputs.count && is_read; i++)
    is_read = read_layout(&layouts[i], &outputs.ports[i]->shape);
  free(layouts);
  return is_read;
}

static bool resize(job *task) {
  (void)task;
  if (names_are_ambiguous && outputs.count && outputs.buffers[0])
    return fail(FAILURE_UNSUPPORTED, "CompiledModel can't resize ports that share a name");
  for (size_t i = 0; i < inputs.count && !names_are_ambiguous; i++) {
    const shape *wanted = &inputs.ports[i]->shape;
    litert_layout layout = {0};
    shape current = {0};
    if (!litert_accepted(litert.GetCompiledModelInputTensorLayout(build.compiled, signature_index,
                                                                  i, &layout)) ||
        !read_layout(&layout, &current))
      return false;
    if (!shape_equal(&current, wanted) &&
        !litert_accepted(litert.CompiledModelResizeInputTensorNonStrict(
            build.compiled, signature_index, i, wanted->dims, (size_t)wanted->rank)))
      return false;
  }
  return read_output_shapes(true) &&
         create_buffers(&inputs, litert.GetCompiledModelInputBufferRequirements) &&
         create_buffers(&outputs, litert.GetCompiledModelOutputBufferRequirements);
}

static bool load(job *task, placement *out_placement) {
  if (!litert_compile(task, &build, out_placement)) return false;
  doubts_outputs = !build.is_accelerated;
  // The outputs then keep the file's shapes. On the CPU another binding does better.
  names_are_ambiguous = build.is_accelerated && !task->signature && !task->is_resized &&
                        (share_a_name(task->inputs, task->input_count) ||
                         share_a_name(task->outputs, task->output_count));
  void *signature = NULL;
  return find_signature(task, build.model, &signature) &&
         match_ports(signature, litert.GetNumSignatureInputs, litert.GetSignatureInputName,
                     task->inputs, task->input_count, &inputs) &&
         match_ports(signature, litert.GetNumSignatureOutputs, litert.GetSignatureOutputName,
                     task->outputs, task->output_count, &outputs) &&
         resize(task);
}

static bool feed(const job *task) {
  (void)task;
  for (size_t i = 0; i < inputs.count; i++) {
    void *memory;
    if (!succeeded(litert.LockTensorBuffer(inputs.buffers[i], &memory, LITERT_LOCK_WRITE)))
      return false;
    memcpy(memory, inputs.ports[i]->data, port_size(inputs.ports[i]));
    if (!succeeded(litert.UnlockTensorBuffer(inputs.buffers[i]))) return false;
  }
  return true;
}

static bool grow_outputs(bool *out_grew) {
  *out_grew = false;
  for (size_t i = 0; i < outputs.count; i++) {
    if (port_size(outputs.ports[i]) <= outputs.capacities[i]) continue;
    if (!succeeded(create_host_buffer(&outputs, i))) return false;
    *out_grew = true;
  }
  return true;
}

// An output that follows a computed shape gets its size during the run, which stops there if the
// buffer is too small. A model without state can simply run again with a larger one.
static bool run_until_outputs_fit(const job *task) {
  for (;;) {
    int status = litert.RunCompiledModel(build.compiled, signature_index, inputs.count,
                                         inputs.buffers, outputs.count, outputs.buffers);
    bool grew = false;
    if (!read_output_shapes(false) || !grow_outputs(&grew)) return false;
    if (!grew) return succeeded(status);
    if (task->has_state) return fail(FAILURE_UNSUPPORTED, "an output outgrew its buffer");
  }
}

static bool mark_outputs(uint8_t mark) {
  for (size_t i = 0; i < outputs.count; i++) {
    void *memory;
    if (!succeeded(litert.LockTensorBuffer(outputs.buffers[i], &memory, LITERT_LOCK_WRITE)))
      return false;
    memset(memory, mark, outputs.capacities[i]);
    if (!succeeded(litert.UnlockTensorBuffer(outputs.buffers[i]))) return false;
  }
  return true;
}

static bool keeps_mark(size_t slot, uint8_t mark) {
  size_t size = port_size(outputs.ports[slot]), marked = 0;
  void *memory;
  if (litert.LockTensorBuffer(outputs.buffers[slot], &memory, LITERT_LOCK_READ) != 0) return false;
  while (marked < size && ((const uint8_t *)memory)[marked] == mark) marked++;
  litert.UnlockTensorBuffer(outputs.buffers[slot]);
  return size && marked == size;
}

// If a CPU kernel moves its output to memory of its own, CompiledModel reports success and leaves
// our buffer as it was. Those bytes must not pass for the kernel's result.
static bool run_and_check_writes(const job *task) {
  enum { FIRST_MARK = 0xa5, SECOND_MARK = 0x5a, SIZE_BEYOND_CHANCE = 4 };
  if (!mark_outputs(FIRST_MARK) || !run_until_outputs_fit(task)) return false;
  bool *is_suspect = allocate(outputs.count, sizeof *is_suspect), any = false;
  for (size_t i = 0; i < outputs.count; i++) any |= is_suspect[i] = keeps_mark(i, FIRST_MARK);
  // The mark can be a true result; a second run tells, where it changes no state.
  bool is_sound =
      !any || task->has_state || (mark_outputs(SECOND_MARK) && run_until_outputs_fit(task));
  for (size_t i = 0; i < outputs.count && is_sound; i++) {
    if (is_suspect[i] && (task->has_state ? port_size(outputs.ports[i]) >= SIZE_BEYOND_CHANCE
                                          : keeps_mark(i, SECOND_MARK)))
      is_sound = fail(FAILURE_UNSUPPORTED, "CompiledModel leaves the output '%s' unwritten",
                      outputs.ports[i]->name) ||
                 fail_hint("use via=python, which reads outputs where the kernels put them");
  }
  free(is_suspect);
  return is_sound;
}

static bool invoke(const job *task) {
  if (!doubts_outputs) return run_until_outputs_fit(task);
  doubts_outputs = !run_and_check_writes(task);
  return !doubts_outputs;
}

static bool fetch(job *task) {
  (void)task;
  for (size_t i = 0; i < outputs.count; i++) {
    port *output = outputs.ports[i];
    void *memory;
    if (!succeeded(litert.LockTensorBuffer(outputs.buffers[i], &memory, LITERT_LOCK_READ)))
      return false;
    size_t size = port_size(output);
    if (!output->data || size > outputs.copy_sizes[i]) {
      free((void *)output->data);
      output->data = allocate(outputs.copy_sizes[i] = size, 1);
    }
    memcpy((void *)output->data, memory, size);
    if (!succeeded(litert.UnlockTensorBuffer(outputs.buffers[i]))) return false;
  }
  return true;
}

DRIVER("compiled-model", "LiteRT", "LiteRtCreateCompiledModel", litert_open, load, resize, feed,
       invoke, fetch, .default_variant = "xnnpack");
