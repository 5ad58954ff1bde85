// A PyTorch module in the user's Python, as the reference for a model that was exported from it.
#pragma once

#include "graph/array.h"

// A value that a network computed, or was given.
typedef struct ob_layer {
  const char *name;
  const char *kind;       // "Conv2d(3, 8, kernel_size=(3, 3))"
  ob_array array;         // real values, not quantised ones
  const int32_t *sources; // the earlier layers that it reads
  size_t source_count;
} ob_layer;

typedef struct ob_layer_result {
  const char *name;
  int32_t layer;
} ob_layer_result;

// One run, in the order of execution. The first layers are the inputs.
typedef struct ob_layers {
  const ob_layer *items;
  size_t count, input_count;
  const ob_layer_result *results;
  size_t result_count;
} ob_layers;

typedef struct ob_torch ob_torch;

typedef struct ob_torch_info {
  const char *label; // "torch:FILE.py"
  const char *version, *location;
  const ob_float_format *precision; // of its weights, if that is shorter than float32
  bool is_quantised;
} ob_torch_info;

// Whether a backend's text is torch:FILE.py[:NAME][,python=PATH].
bool ob_torch_is_named(const char *text);

// What the user's code prints goes to stderr. `info` has its strings in `arena`.
OB_MUST_USE ob_error *ob_torch_open(const char *text, int threads, double timeout, ob_arena *arena,
                                    ob_torch_info *out_info, ob_torch **out_torch);
void ob_torch_close(ob_torch *torch); // accepts NULL

// OB_ERROR_BACKEND if the module raised, after which it can run again.
OB_MUST_USE ob_error *ob_torch_run(ob_torch *torch, const char *const *names,
                                   const ob_array *inputs, size_t count, ob_arena *arena,
                                   ob_layers *out_layers);
