// Runs models for opblame on runtimes that it loads with dlopen. See docs/runner-protocol.md.
#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "scratch.h"

enum { PROTOCOL_VERSION = 1 };

driver_entry *drivers;

static struct {
  failure_kind kind;
  char message[2048];
  const char *hint;
  bool reason_is_in_log;
} failure;

bool fail(failure_kind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure.message, sizeof failure.message, format, arguments);
  va_end(arguments);
  failure.kind = kind;
  failure.hint = NULL;
  failure.reason_is_in_log = false;
  return false;
}

bool fail_hint(const char *hint) {
  failure.hint = hint;
  return false;
}

bool fail_see_log(void) {
  failure.reason_is_in_log = true;
  return false;
}

static void send_failure(void) {
  static const char *const kinds[] = {"missing", "unsupported", "failed"};
  message_begin("error");
  message_put_text("kind", "%s", kinds[failure.kind]);
  message_put_text("message", "%s", failure.message);
  if (failure.hint) message_put_text("hint", "%s", failure.hint);
  message_put_text("reason-in-log", "%d", failure.reason_is_in_log);
  message_end();
}

// "int8 1 49 40". The text is cut up.
static bool parse_type(char *text, port *tensor) {
  const char *name = strsep(&text, " ");
  tensor->type = find_element_type(name);
  for (tensor->shape.rank = 0; text && tensor->shape.rank < MAX_RANK;)
    tensor->shape.dims[tensor->shape.rank++] = (int32_t)strtol(strsep(&text, " "), NULL, 10);
  return (tensor->type && !text) || fail(FAILURE_UNSUPPORTED, "can't pass a tensor of %s", name);
}

static bool parse_job(const driver *runtime, const message *request, job *task) {
  const field *model = message_find(request, "model");
  if (!model) return fail(FAILURE_RUNTIME, "the request has no model");
  *task = (job){
      .model = model->value,
      .model_size = model->size,
      .format = message_text(request, "format", ""),
      .folder = message_text(request, "folder", NULL),
      .variant = message_text(request, "variant", runtime->default_variant),
      .signature = message_text(request, "signature", NULL),
      .threads = (int)strtol(message_text(request, "threads", "1"), NULL, 10),
      .has_state = message_find(request, "stateful") != NULL,
      .node_count = strtoll(message_text(request, "nodes", "0"), NULL, 10),
      .is_resized = message_find(request, "resized") != NULL,
      .graph = strtoul(message_text(request, "graph", "0"), NULL, 10),
      .callees = allocate(request->count, sizeof(size_t)),
      .option_keys = allocate(request->count, sizeof(char *)),
      .option_values = allocate(request->count, sizeof(char *)),
      .inputs = allocate(request->count, sizeof(port)),
      .outputs = allocate(request->count, sizeof(port)),
  };
  port *latest = NULL;
  for (size_t i = 0; i < request->count; i++) {
    const char *name = request->fields[i].name;
    char *value = request->fields[i].value;
    if (strcmp(name, "input") == 0 || strcmp(name, "output") == 0) {
      latest =
          *name == 'i' ? &task->inputs[task->input_count++] : &task->outputs[task->output_count++];
      latest->name = latest->tensor_name = "";
      if (!parse_type(value, latest)) return false;
    } else if (strcmp(name, "name") == 0 && latest) {
      latest->name = latest->tensor_name = value;
    } else if (strcmp(name, "tensor") == 0 && latest) {
      latest->tensor_name = value;
    } else if (strcmp(name, "callee") == 0) {
      task->callees[task->callee_count++] = strtoul(value, NULL, 10);
    } else if (strcmp(name, "option") == 0) {
      task->option_keys[task->option_count] = strsep(&value, "=");
      task->option_values[task->option_count++] = value ? value : "";
    }
  }
  return true;
}

static int64_t now_nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void put_count(const char *name, int64_t count) {
  if (count >= 0) message_put_text(name, "%" PRId64, count);
}

static void put_steps(const char *name, const step_list *list) {
  for (const step *item = list->items; item < list->items + list->count; item++)
    message_put_text(name, "%" PRId64 " %" PRId64 " %" PRId64 "\t%s\t%s\t%s", item->graph,
                     item->index, item->partition, item->executor ? item->executor : "",
                     item->op ? item->op : "", item->name ? item->name : "");
}

static bool load(const driver *runtime, message *request, job *task) {
  placement where = {-1, -1, -1};
  scratch_set_parent(message_text(request, "scratch", NULL));
  bool is_loaded = parse_job(runtime, request, task) && scratch_store_sidecars(request, task);
  int64_t start = now_nanoseconds();
  is_loaded = is_loaded && runtime->load(task, &where);
  int64_t elapsed = now_nanoseconds() - start;
  scratch_remove();
  if (!is_loaded) return false;
  if (runtime->copies_model) {
    message_drop(request, "model");
    task->model = NULL;
  }
  message_begin("loaded");
  put_count("nodes", where.nodes);
  put_count("delegated", where.delegated);
  put_count("partitions", where.partitions);
  put_count("nanoseconds", elapsed);
  if (where.precision) message_put_text("precision", "%s", where.precision);
  if (where.note) message_put_text("note", "%s", where.note);
  if (where.fallback_reason) message_put_text("fallback", "%s", where.fallback_reason);
  put_steps("node", &where.steps);
  message_end();
  return true;
}

static bool parse_inputs(const message *request, job *task, bool *out_resized) {
  size_t count = 0;
  for (size_t i = 0; i + 1 < request->count && count < task->input_count; i++) {
    if (strcmp(request->fields[i].name, "input") != 0) continue;
    port *input = &task->inputs[count++];
    port sent = *input;
    sent.data = request->fields[i + 1].value;
    if (!parse_type(request->fields[i].value, &sent)) return false;
    if (sent.type != input->type || request->fields[i + 1].size != port_size(&sent))
      return fail(FAILURE_RUNTIME, "input %zu has the wrong type or size", count - 1);
    *out_resized |= !shape_equal(&sent.shape, &input->shape);
    *input = sent;
  }
  return count == task->input_count || fail(FAILURE_RUNTIME, "an input is missing");
}

static void put_output(const port *output) {
  char type[MAX_NAME + MAX_RANK * 12];
  int length = sprintf(type, "%s", output->type->name);
  for (int i = 0; i < output->shape.rank; i++)
    length += sprintf(type + length, " %" PRId32, output->shape.dims[i]);
  message_put_text("output", "%s", type);
  message_lend("data", output->data, port_size(output));
}

static bool run(const driver *runtime, const message *request, job *task) {
  static bool needs_resize; // stays set if a resize fails
  static bool has_run;
  static step_list kernels;
  if (!parse_inputs(request, task, &needs_resize)) return false;
  if (needs_resize && runtime->resize && !runtime->resize(task)) return false;
  needs_resize = false;
  if (runtime->feed && !runtime->feed(task)) return false;
  int64_t start = now_nanoseconds();
  if (!runtime->invoke(task)) return false;
  int64_t elapsed = now_nanoseconds() - start;
  if (!runtime->fetch(task)) return false;
  if (!has_run && runtime->list_kernels) runtime->list_kernels(&kernels);
  message_begin("outputs");
  for (size_t i = 0; i < task->output_count; i++) put_output(&task->outputs[i]);
  put_count("nanoseconds", elapsed);
  if (!has_run) put_steps("kernel", &kernels);
  has_run = true;
  message_end();
  return true;
}

static bool open_runtime(const driver *runtime, const char *name, const char **out_path,
                         const char **out_version) {
  void *library = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
  if (!library) return fail(FAILURE_MISSING, "can't load %s", dlerror());
  Dl_info origin;
  void *landmark = dlsym(library, runtime->landmark);
  if (!landmark || !dladdr(landmark, &origin))
    return fail(FAILURE_MISSING, "%s does not export %s", name, runtime->landmark);
  *out_path = origin.dli_fname;
  return runtime->open(library, *out_path, out_version);
}

static bool greet(const driver *runtime, const char *library) {
  const char *path = "", *version = "";
  bool is_open = open_runtime(runtime, library, &path, &version);
  message_begin("opblame-hello");
  message_put_text("protocol", "%d", PROTOCOL_VERSION);
  if (!is_open) message_put_text("missing", "%s", failure.message);
  message_put_text("runtime", "%s", runtime->runtime);
  message_put_text("version", "%s", version);
  message_put_text("location", "%s", path);
  message_end();
  return is_open;
}

static void serve(const driver *runtime) {
  static message loading;
  static job task;
  if (!message_read(&loading)) return;
  if (!load(runtime, &loading, &task)) {
    send_failure();
    return;
  }
  // An output may lie in its request, so that stays until the host has read the answer.
  for (message request, answered = {0}; message_read(&request); answered = request) {
    message_clear(&answered);
    bool is_done = strcmp(request.kind, "run") == 0
                       ? run(runtime, &request, &task)
                       : fail(FAILURE_RUNTIME, "unknown request '%s'", request.kind);
    if (!is_done) send_failure();
  }
}

int main(int argc, char **argv) {
  for (const driver_entry *entry = drivers; argc == 3 && entry; entry = entry->next) {
    if (strcmp(argv[1], entry->driver->name) != 0) continue;
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    message_claim_stdout();
    if (greet(entry->driver, argv[2])) serve(entry->driver);
    _exit(0); // a runtime's destructors would run while its threads still do
  }
  fprintf(stderr, "usage: opblame-runner INTERFACE LIBRARY\nopblame starts it. Interfaces:");
  for (const driver_entry *entry = drivers; entry; entry = entry->next)
    fprintf(stderr, " %s", entry->driver->name);
  fprintf(stderr, "\n");
  return 2;
}
