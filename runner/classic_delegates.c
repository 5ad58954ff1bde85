#include "classic_delegates.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool create_none(const job *task, delegation *plan) {
  (void)task;
  plan->is_plain = true;
  return true;
}

static bool create_xnnpack(const job *task, delegation *plan) {
  // Larger than the real struct, which grows with each version and starts with the thread count.
  typedef struct xnnpack_options {
    int32_t threads;
    int64_t rest[63];
  } xnnpack_options;
  xnnpack_options (*default_options)(void);
  tflite_delegate *(*create)(const xnnpack_options *options);
  const symbol symbols[] = {{"TfLiteXNNPackDelegateOptionsDefault", &default_options},
                            {"TfLiteXNNPackDelegateCreate", &create}};
  if (bind_symbols(plan->library, symbols, COUNT(symbols)))
    return fail(FAILURE_MISSING, "this library was built without XNNPACK") ||
           fail_hint("use litert:cpu");
  xnnpack_options options = default_options();
  options.threads = task->threads;
  plan->delegate = create(&options);
  return plan->delegate || fail(FAILURE_MISSING, "XNNPACK does not start") || fail_see_log();
}

static void print_delegate_error(const char *text) {
  fprintf(stderr, "%s\n", text);
}

static bool create_external(const job *task, delegation *plan) {
  static const char hint[] =
      "check delegate= and its options; the library must be an external delegate";
  static const char **keys, **values; // a delegate may keep them
  keys = allocate(task->option_count, sizeof *keys);
  values = allocate(task->option_count, sizeof *values);
  const char *path = "";
  size_t count = 0;
  for (size_t i = 0; i < task->option_count; i++) {
    if (strcmp(task->option_keys[i], "delegate") == 0) {
      path = task->option_values[i];
    } else {
      keys[count] = task->option_keys[i];
      values[count++] = task->option_values[i];
    }
  }
  tflite_delegate *(*create)(const char **, const char **, size_t, void (*)(const char *));
  void *plugin = dlopen(path, RTLD_NOW);
  if (!plugin || bind_symbols(plugin, &(symbol){"tflite_plugin_create_delegate", &create}, 1))
    return fail(FAILURE_MISSING, "can't load the delegate: %s", dlerror()) || fail_hint(hint);
  plan->delegate = create(keys, values, count, print_delegate_error);
  return plan->delegate || fail(FAILURE_MISSING, "the delegate %s does not start", path) ||
         fail_hint(hint) || fail_see_log();
}

// Apps get it as a library of its own.
static bool bind_gpu(const delegation *plan, const symbol *symbols, size_t count) {
  static const char *const names[] = {"libtensorflowlite_gpu_delegate.so",
                                      "libtensorflowlite_gpu_jni.so"};
  const char *slash = strrchr(plan->library_path, '/');
  int folder_length = slash ? (int)(slash + 1 - plan->library_path) : 0;
  if (!bind_symbols(plan->library, symbols, count)) return true;
  for (size_t i = 0; i < COUNT(names); i++) {
    char path[MAX_TEXT];
    snprintf(path, sizeof path, "%.*s%s", folder_length, plan->library_path, names[i]);
    void *library = dlopen(path, RTLD_NOW);
    if (library && !bind_symbols(library, symbols, count)) return true;
    if (!library && access(path, F_OK) == 0)
      return fail(FAILURE_MISSING, "can't load the GPU delegate: %s", dlerror());
  }
  return fail(FAILURE_MISSING, "%s has no GPU delegate", plan->library_path) ||
         fail_hint(
             "put libtensorflowlite_gpu_delegate.so or libtensorflowlite_gpu_jni.so beside it, "
             "or leave out lib=");
}

static bool create_gpu(const job *task, delegation *plan) {
  typedef struct gpu_options {
    int32_t allows_precision_loss, usage, priorities[3];
    int64_t rest[61];
  } gpu_options;
  enum { AUTOMATIC, MOST_PRECISE, LEAST_LATENCY };
  gpu_options (*default_options)(void);
  tflite_delegate *(*create)(const gpu_options *options);
  const symbol symbols[] = {{"TfLiteGpuDelegateOptionsV2Default", &default_options},
                            {"TfLiteGpuDelegateV2Create", &create}};
  if (!bind_gpu(plan, symbols, COUNT(symbols))) return false;
  gpu_options options = default_options();
  bool is_fp16 = strcmp(job_option(task, "precision", "fp16"), "fp16") == 0;
  options.allows_precision_loss = is_fp16;
  options.priorities[0] = is_fp16 ? LEAST_LATENCY : MOST_PRECISE;
  options.priorities[1] = options.priorities[2] = AUTOMATIC;
  plan->precision = is_fp16 ? "fp16" : NULL;
  plan->delegate = create(&options);
  return plan->delegate || fail(FAILURE_MISSING, "the GPU delegate does not start") ||
         fail_see_log();
}

static const struct variant {
  const char *name;
  bool (*create)(const job *task, delegation *plan);
} variants[] = {
    {"cpu", create_none}, {"xnnpack", create_xnnpack}, {"external", create_external},
    {"gpu", create_gpu},  {"nnapi", create_nnapi},
};

bool create_delegate(const job *task, delegation *plan) {
  for (size_t i = 0; i < COUNT(variants); i++)
    if (strcmp(variants[i].name, task->variant) == 0) return variants[i].create(task, plan);
  return fail(FAILURE_MISSING, "a classic library has no '%s' kernels", task->variant) ||
         fail_hint("use litert:cpu with this library, or leave out lib= and install LiteRT as "
                   "`opblame backends` says");
}
