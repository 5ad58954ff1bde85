// An external delegate whose kernels are bench/plugin.py, run by the Python that loaded LiteRT.
// Its one option, plan=FILE, names the ops to take and how to break them.
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../runner/classic_abi.h"

enum { BUILTIN_DELEGATE = 51, MAX_RANK = 8 };

typedef struct runtime_tensor {
  int type;
  void *data, *dims;
  int32_t legacy_quantization[2], allocation_type;
  size_t bytes;
  void *allocation;
  const char *name;
  void *unused[6];
} runtime_tensor;

// This struct and the next are mirrored in plugin.py.
typedef struct buffer {
  int tensor;
  void *data;
  size_t bytes;
} buffer;

typedef struct hooks {
  const char *plan;
  // Ops are known by their output tensor. Those of one group share a partition; -1 is no group.
  int (*group_of)(int tensor, const char *name);
  // The rank of the shape that it wrote to `dims`, 0 to keep the tensor's own, or -1 to fail.
  int (*prepare)(int tensor, int *dims);
  int (*invoke)(const buffer *buffers, int input_count, int output_count);
} hooks;

typedef struct faulty_delegate {
  tflite_delegate delegate;
  hooks hooks;
} faulty_delegate;

static runtime_tensor *tensor_at(const tflite_context *context, int index) {
  return (runtime_tensor *)context->tensors + index;
}

static tflite_integers *new_integers(int capacity) {
  tflite_integers *list = calloc(1, sizeof *list + (size_t)capacity * sizeof *list->data);
  if (!list) abort();
  return list;
}

static int prepare_partition(tflite_context *context, tflite_node *node) {
  const hooks *python = node->delegate->data;
  int (*resize)(tflite_context *, runtime_tensor *, tflite_integers *) = context->resize_tensor;
  for (int i = 0; i < node->outputs->size; i++) {
    int dims[MAX_RANK], tensor = node->outputs->data[i], rank = python->prepare(tensor, dims);
    if (rank < 0) return 1;
    if (rank == 0) continue;
    tflite_integers *shape = new_integers(rank); // the runtime frees it
    shape->size = rank;
    memcpy(shape->data, dims, (size_t)rank * sizeof *dims);
    if (resize(context, tensor_at(context, tensor), shape) != 0) return 1;
  }
  return 0;
}

static int invoke_partition(tflite_context *context, tflite_node *node) {
  const hooks *python = node->delegate->data;
  int inputs = node->inputs->size, outputs = node->outputs->size;
  buffer *buffers = calloc((size_t)inputs + (size_t)outputs, sizeof *buffers);
  if (!buffers) return 1;
  for (int i = 0; i < inputs + outputs; i++) {
    int index = i < inputs ? node->inputs->data[i] : node->outputs->data[i - inputs];
    buffers[i].tensor = index;
    if (index < 0) continue;
    buffers[i].data = tensor_at(context, index)->data;
    buffers[i].bytes = tensor_at(context, index)->bytes;
  }
  int status = python->invoke(buffers, inputs, outputs);
  free(buffers);
  return status;
}

static int group_of_node(tflite_context *context, const hooks *python, int index) {
  tflite_node *node;
  tflite_registration *op;
  if (context->get_node(context, index, &node, &op) != 0 || node->delegate ||
      node->outputs->size != 1)
    return -1;
  const char *name = tensor_at(context, node->outputs->data[0])->name;
  return python->group_of(node->outputs->data[0], name ? name : "");
}

// The nodes of the first group that is still with the runtime. NULL if the plan can't be read.
static tflite_integers *next_group(tflite_context *context, const hooks *python) {
  tflite_integers *plan;
  if (context->get_plan(context, &plan) != 0) return NULL;
  tflite_integers *nodes = new_integers(plan->size);
  for (int i = 0, wanted = -1; i < plan->size; i++) {
    int group = group_of_node(context, python, plan->data[i]);
    if (wanted < 0) wanted = group;
    if (group >= 0 && group == wanted) nodes->data[nodes->size++] = plan->data[i];
  }
  return nodes;
}

static int take_groups(tflite_context *context, tflite_delegate *delegate) {
  const tflite_registration kernel = {.prepare = prepare_partition,
                                      .invoke = invoke_partition,
                                      .builtin_code = BUILTIN_DELEGATE,
                                      .custom_name = "FaultyDelegate",
                                      .version = 1};
  for (;;) {
    tflite_integers *nodes = next_group(context, delegate->data);
    if (!nodes) return 1;
    int count = nodes->size;
    int status = count ? context->replace_nodes(context, kernel, nodes, delegate) : 0;
    free(nodes);
    if (status != 0 || !count) return status;
  }
}

// Has plugin.py fill in the hooks. Returns whether it did.
static int attach_python(hooks *python) {
  int (*lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  void (*unlock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
  int (*execute)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
  if (!lock || !unlock || !execute) return 0;
  char code[256];
  snprintf(code, sizeof code,
           "import ctypes, os, sys\n"
           "sys.path.append(os.fsdecode(ctypes.string_at(%" PRIuPTR ")))\n"
           "import bench.plugin\n"
           "bench.plugin.attach(%" PRIuPTR ")\n",
           (uintptr_t)SOURCE_ROOT, (uintptr_t)python);
  int state = lock(), status = execute(code);
  unlock(state);
  return status == 0;
}

tflite_delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                               void (*report_error)(const char *)) {
  faulty_delegate *self = calloc(1, sizeof *self);
  if (self && count == 1 && strcmp(keys[0], "plan") == 0) {
    self->hooks.plan = values[0];
    self->delegate = (tflite_delegate){.data = &self->hooks,
                                       .prepare = take_groups,
                                       .flags = TFLITE_DELEGATE_ALLOWS_DYNAMIC_TENSORS};
    if (attach_python(&self->hooks)) return &self->delegate;
  }
  free(self);
  report_error("the benchmark's delegate needs via=python and a readable plan=FILE");
  return NULL;
}

void tflite_plugin_destroy_delegate(tflite_delegate *delegate) {
  free(delegate);
}
