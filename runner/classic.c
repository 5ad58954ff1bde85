// TensorFlow Lite's classic C interface (TfLite*), as boards and older apps have it.
#include <string.h>

#include "classic_delegates.h"
#include "classic_probe.h"

#define FUNCTIONS(X)                                                                               \
  X(const char *, Version, void)                                                                   \
  X(void *, ModelCreate, const void *, size_t)                                                     \
  X(void *, InterpreterOptionsCreate, void)                                                        \
  X(void, InterpreterOptionsSetNumThreads, void *, int32_t)                                        \
  X(void, InterpreterOptionsAddDelegate, void *, tflite_delegate *)                                \
  X(void *, InterpreterCreate, const void *, const void *)                                         \
  X(int, InterpreterResizeInputTensor, void *, int32_t, const int32_t *, int32_t)                  \
  X(int, InterpreterAllocateTensors, void *)                                                       \
  X(int, InterpreterInvoke, void *)                                                                \
  X(void *, InterpreterGetInputTensor, const void *, int32_t)                                      \
  X(void *, InterpreterGetOutputTensor, const void *, int32_t)                                     \
  X(int, TensorType, const void *)                                                                 \
  X(int32_t, TensorNumDims, const void *)                                                          \
  X(int32_t, TensorDim, const void *, int32_t)                                                     \
  X(size_t, TensorByteSize, const void *)                                                          \
  X(void *, TensorData, const void *)

// Old libraries lack these, and only a graph other than the first needs them.
#define SIGNATURE_FUNCTIONS(X)                                                                     \
  X(void *, InterpreterGetSignatureRunner, const void *, const char *)                             \
  X(int, SignatureRunnerResizeInputTensor, void *, const char *, const int32_t *, int32_t)         \
  X(int, SignatureRunnerAllocateTensors, void *)                                                   \
  X(int, SignatureRunnerInvoke, void *)                                                            \
  X(void *, SignatureRunnerGetInputTensor, void *, const char *)                                   \
  X(void *, SignatureRunnerGetOutputTensor, const void *, const char *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
#define SYMBOL(result, name, ...) {"TfLite" #name, &tflite.name},

static struct {
  FUNCTIONS(DECLARE)
  SIGNATURE_FUNCTIONS(DECLARE)
} tflite;

static void *library, *interpreter;
static const char *library_path;
static void *signature; // NULL for the first graph, which the interpreter runs itself

static bool open_library(void *handle, const char *path, const char **out_version) {
  static const symbol symbols[] = {FUNCTIONS(SYMBOL)};
  library = handle;
  library_path = path;
  const char *absent = bind_symbols(library, symbols, COUNT(symbols));
  if (absent) return fail(FAILURE_MISSING, "%s does not export %s", path, absent);
  *out_version = tflite.Version();
  return true;
}

static bool refuse(void) {
  return fail(FAILURE_UNSUPPORTED, "TensorFlow Lite refuses the model") || fail_see_log();
}

static void *input_tensor(const job *task, size_t index) {
  return signature ? tflite.SignatureRunnerGetInputTensor(signature, task->inputs[index].name)
                   : tflite.InterpreterGetInputTensor(interpreter, (int32_t)index);
}

static bool read_shape(const void *tensor, shape *out_shape) {
  if (!tensor) return fail(FAILURE_UNSUPPORTED, "no signature covers this graph's tensors");
  out_shape->rank = tflite.TensorNumDims(tensor);
  if (out_shape->rank < 0 || out_shape->rank > MAX_RANK)
    return fail(FAILURE_UNSUPPORTED, "a tensor has %d dimensions", out_shape->rank);
  for (int i = 0; i < out_shape->rank; i++) out_shape->dims[i] = tflite.TensorDim(tensor, i);
  return true;
}

static bool resize(job *task) {
  for (size_t i = 0; i < task->input_count; i++) {
    const port *input = &task->inputs[i];
    shape current = {0};
    if (!read_shape(input_tensor(task, i), &current)) return false;
    if (shape_equal(&current, &input->shape)) continue;
    int status = signature
                     ? tflite.SignatureRunnerResizeInputTensor(signature, input->name,
                                                               input->shape.dims, input->shape.rank)
                     : tflite.InterpreterResizeInputTensor(interpreter, (int32_t)i,
                                                           input->shape.dims, input->shape.rank);
    if (status != 0) return refuse();
  }
  int status = signature ? tflite.SignatureRunnerAllocateTensors(signature)
                         : tflite.InterpreterAllocateTensors(interpreter);
  return status == 0 || refuse();
}

static bool open_signature(const job *task) {
  static const symbol symbols[] = {SIGNATURE_FUNCTIONS(SYMBOL)};
  if (task->signature && !bind_symbols(library, symbols, COUNT(symbols)))
    signature = tflite.InterpreterGetSignatureRunner(interpreter, task->signature);
  return signature || fail(FAILURE_UNSUPPORTED, "this library finds no signature for the graph");
}

// Many builds add XNNPACK unasked, and have no switch for it. It comes with their op resolver, so
// the kernels are borrowed from a first interpreter and served by a resolver of our own.
static bool avoid_default_delegates(const void *model, void *options) {
  void (*set_resolver)(void *, const tflite_registration *(*)(void *, int, int),
                       const tflite_registration *(*)(void *, const char *, int), void *);
  if (bind_symbols(library, &(symbol){"TfLiteInterpreterOptionsSetOpResolver", &set_resolver}, 1))
    return true; // the placement will tell
  if (!tflite.InterpreterCreate(model, options)) return refuse();
  probe_keep_kernels();
  set_resolver(options, probe_find_builtin, probe_find_custom, NULL);
  return true;
}

static bool load(job *task, placement *out_placement) {
  delegation plan = {library, library_path};
  if (!create_delegate(task, &plan)) return false;
  tflite_delegate *delegate = plan.delegate;

  void *model = tflite.ModelCreate(task->model, task->model_size);
  if (!model) return refuse();
  void *options = tflite.InterpreterOptionsCreate();
  tflite.InterpreterOptionsSetNumThreads(options, task->threads);
  tflite.InterpreterOptionsAddDelegate(options, probe_delegate());
  if (delegate) tflite.InterpreterOptionsAddDelegate(options, delegate);
  if (plan.is_plain && !avoid_default_delegates(model, options)) return false;
  interpreter = tflite.InterpreterCreate(model, options);
  if (!interpreter) return refuse();

  // Delegates choose their ops anew for new shapes, and a default one only when tensors are
  // allocated.
  if ((task->graph && !open_signature(task)) || !resize(task)) return false;
  *out_placement = probe_placement(task, &plan);
  out_placement->note = plan.note;
  if (out_placement->delegated)
    out_placement->precision = plan.precision;
  else
    out_placement->fallback_reason = plan.absence;
  if (plan.is_plain && out_placement->delegated)
    return fail(FAILURE_MISSING, "this library applies XNNPACK unasked") ||
           fail_hint("use litert:xnnpack with it, or another library for litert:cpu");
  return true;
}

static bool check_tensor(const void *tensor, const port *expected) {
  size_t size = port_size(expected);
  if (tflite.TensorType(tensor) != expected->type->tflite_code ||
      tflite.TensorByteSize(tensor) < size || (size && !tflite.TensorData(tensor)))
    return fail(FAILURE_RUNTIME, "TensorFlow Lite has no %s values for '%s'", expected->type->name,
                expected->name);
  return true;
}

static bool feed(const job *task) {
  for (size_t i = 0; i < task->input_count; i++) {
    const port *input = &task->inputs[i];
    void *tensor = input_tensor(task, i);
    if (!check_tensor(tensor, input)) return false;
    if (port_size(input)) memcpy(tflite.TensorData(tensor), input->data, port_size(input));
  }
  return true;
}

static bool invoke(const job *task) {
  (void)task;
  int status =
      signature ? tflite.SignatureRunnerInvoke(signature) : tflite.InterpreterInvoke(interpreter);
  return status == 0 || fail(FAILURE_RUNTIME, "TensorFlow Lite failed to run the model") ||
         fail_see_log();
}

static bool fetch(job *task) {
  for (size_t i = 0; i < task->output_count; i++) {
    port *output = &task->outputs[i];
    const void *tensor = signature ? tflite.SignatureRunnerGetOutputTensor(signature, output->name)
                                   : tflite.InterpreterGetOutputTensor(interpreter, (int32_t)i);
    if (!read_shape(tensor, &output->shape) || !check_tensor(tensor, output)) return false;
    output->data = tflite.TensorData(tensor);
  }
  return true;
}

DRIVER("classic", "TensorFlow Lite", "TfLiteInterpreterCreate", open_library, load, resize, feed,
       invoke, fetch, .default_variant = "xnnpack");
