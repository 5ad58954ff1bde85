// A real external delegate in plain C. It takes every float32 NEG, and computes offset - x.
//   offset=NUMBER   0 unless given, so that it is right
//   take=nothing    it takes no op
//   take=small      it takes only those of up to 8 values
//   take=crash      it takes them, and crashes when it runs
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../runner/classic_abi.h"

enum { BUILTIN_DELEGATE = 51, BUILTIN_NEG = 59, TYPE_FLOAT32 = 1 };

typedef struct tensor {
  int type;
  float *data;
  tflite_integers *dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  void *allocation, *name, *delegate;
  int buffer_handle;
  char is_stale, is_variable;
  void *quantization[2], *sparsity, *signature;
} tensor;

typedef struct settings {
  tflite_delegate delegate;
  float offset;
  size_t max_bytes;
  int crashes;
} settings;

static tensor *only_tensor(tflite_context *context, const tflite_integers *indices) {
  return (tensor *)context->tensors + indices->data[0];
}

static int invoke(tflite_context *context, tflite_node *node) {
  const settings *chosen = node->delegate->data;
  if (chosen->crashes) raise(SIGSEGV);
  const tensor *input = only_tensor(context, node->inputs);
  float *output = only_tensor(context, node->outputs)->data;
  for (size_t i = 0; i < input->bytes / sizeof(float); i++)
    output[i] = chosen->offset ? chosen->offset - input->data[i] : -input->data[i];
  printf("the delegate prints to stdout\n");
  return fflush(stdout);
}

static int prepare(tflite_context *context, tflite_delegate *delegate) {
  const settings *chosen = delegate->data;
  tflite_integers *plan;
  if (context->get_plan(context, &plan) != 0) return 1;
  tflite_integers *taken = calloc(1, sizeof *taken + (size_t)plan->size * sizeof *taken->data);
  if (!taken) return 1;
  for (int i = 0; i < plan->size; i++) {
    tflite_node *node;
    tflite_registration *op;
    if (context->get_node(context, plan->data[i], &node, &op) != 0 ||
        op->builtin_code != BUILTIN_NEG)
      continue;
    const tensor *input = only_tensor(context, node->inputs);
    if (input->type == TYPE_FLOAT32 && input->bytes <= chosen->max_bytes)
      taken->data[taken->size++] = plan->data[i];
  }
  // One at a time, so that each partition is one op.
  tflite_registration kernel = {
      .invoke = invoke, .builtin_code = BUILTIN_DELEGATE, .custom_name = "Negator", .version = 1};
  int status = 0, count = taken->size;
  taken->size = 1;
  for (int i = 0; i < count && status == 0; i++) {
    taken->data[0] = taken->data[i];
    status = context->replace_nodes(context, kernel, taken, delegate);
  }
  free(taken);
  return status;
}

tflite_delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                               void (*report_error)(const char *));
void tflite_plugin_destroy_delegate(tflite_delegate *delegate);

tflite_delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                               void (*report_error)(const char *)) {
  static settings chosen;
  chosen = (settings){{.data = &chosen, .prepare = prepare}, .max_bytes = SIZE_MAX};
  for (size_t i = 0; i < count; i++) {
    if (strcmp(keys[i], "offset") == 0) {
      chosen.offset = strtof(values[i], NULL);
    } else if (strcmp(keys[i], "take") == 0) {
      if (strcmp(values[i], "nothing") == 0) chosen.max_bytes = 0;
      if (strcmp(values[i], "small") == 0) chosen.max_bytes = 8 * sizeof(float);
      chosen.crashes = strcmp(values[i], "crash") == 0;
    } else {
      report_error("the negator knows no such option");
      return NULL;
    }
  }
  return &chosen.delegate;
}

void tflite_plugin_destroy_delegate(tflite_delegate *delegate) {
  (void)delegate;
}
