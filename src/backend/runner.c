#include "backend/runner.h"

#include <stdlib.h>
#include <string.h>

#include "backend/load_request.h"
#include "backend/loss.h"
#include "backend/reasons.h"
#include "backend/scratch.h"
#include "backend/steps.h"
#include "backend/table.h"
#include "backend/turns.h"

enum { PROTOCOL_VERSION = 1, MAX_TEXT_FIELDS = 64 };

struct ob_runner {
  ob_job job;
  ob_wire wire;
  ob_arena arena;
  ob_session_info info;
  const ob_backend_spec *spec;
  const ob_model *model;
  size_t graph_index;
  const ob_graph *graph;
  double timeout;
  size_t run_count;
  bool is_lost;
};

// One message from the runner.
typedef struct answer {
  ob_wire_line kind;
  ob_arena *arena; // of the texts
  struct {
    const char *name, *text;
  } fields[MAX_TEXT_FIELDS];
  size_t field_count;
  ob_arena *output_arena;
  ob_array *outputs;
  size_t output_count, output_capacity;
  ob_steps nodes, kernels;
} answer;

static const char *text_of(const answer *message, const char *name, const char *fallback) {
  for (size_t i = 0; i < message->field_count; i++)
    if (strcmp(message->fields[i].name, name) == 0) return message->fields[i].text;
  return fallback;
}

static int64_t count_of(const answer *message, const char *name) {
  int64_t count;
  return ob_wire_parse_count(text_of(message, name, ""), &count) ? count : -1;
}

static bool read_fields(ob_wire *wire, answer *message) {
  for (ob_wire_line line; ob_wire_get_field(wire, &line);) {
    if (!*line.name) return true;
    const char *text;
    if (!ob_wire_get_text(wire, line.size, message->arena, &text)) return false;
    if (strcmp(line.name, "output") == 0) {
      if (message->output_count == message->output_capacity)
        return ob_wire_reject(wire, "it sent more outputs than the model has");
      ob_array *output = &message->outputs[message->output_count++];
      if (!ob_wire_get_array(wire, text, message->output_arena, output)) return false;
    } else if (strcmp(line.name, "node") == 0 || strcmp(line.name, "kernel") == 0) {
      if (!ob_steps_add(*line.name == 'n' ? &message->nodes : &message->kernels, message->arena,
                        text))
        return ob_wire_reject(wire, "its list of nodes or kernels is malformed or too long");
    } else {
      if (message->field_count == MAX_TEXT_FIELDS)
        return ob_wire_reject(wire, "a message has too many fields");
      message->fields[message->field_count].name = ob_arena_format(message->arena, "%s", line.name);
      message->fields[message->field_count++].text = text;
    }
  }
  return false;
}

static ob_error *fail_lost(ob_runner *runner, const char *activity) {
  runner->is_lost = true;
  return ob_explain_loss(&runner->job, runner->wire.violation, runner->timeout, activity);
}

// A delegate's own nodes are numbered after the model's. One that fails had accepted its ops.
static bool blames_delegate_node(const ob_runner *runner, const char *text) {
  static const char prefix[] = "Node number ";
  const char *number = strstr(text, prefix);
  return number && runner->graph &&
         strtoull(number + strlen(prefix), NULL, 10) >= runner->graph->node_count;
}

// The failure that a runner reported itself.
static ob_error *fail_reported(ob_runner *runner, const answer *message) {
  ob_process *process = runner->wire.process;
  const char *kind = text_of(message, "kind", "");
  const char *text = text_of(message, "message", "the runner reported a failure");
  if (count_of(message, "reason-in-log") > 0) {
    const char *reason = ob_log_find_reason(message->arena, ob_process_recent_log(process));
    if (reason) text = ob_arena_format(message->arena, "%s: %s", text, reason);
  }
  ob_error_code code = OB_ERROR_BACKEND;
  const char *hint = "--verbose shows all that the runtime printed; check the inputs, and whether "
                     "the model runs on another backend";
  if (strcmp(kind, "missing") == 0) {
    code = OB_ERROR_MISSING;
    hint = "`opblame backends` shows what is installed";
  } else if ((strcmp(kind, "unsupported") == 0 ||
              (runner->run_count == 1 && ob_sounds_like_refusal(text))) &&
             !(runner->spec && runner->spec->is_accelerator &&
               blames_delegate_node(runner, text))) {
    code = OB_ERROR_UNSUPPORTED;
    hint = strcasestr(text, "custom op") || strcasestr(text, "stub operation")
               ? "a custom op needs the delegate that implements it: try litert:xnnpack, or "
                 "litert:external,delegate=LIB"
               : "`opblame inspect` lists the model's ops and types; convert it anew without what "
                 "is refused, or pick another of `opblame backends`";
  }
  ob_error *error = ob_error_hint(ob_fail(code, "%s", text), "%s", text_of(message, "hint", hint));
  return ob_error_log(error, ob_process_log(process));
}

static bool is_error(const answer *message) {
  return strcmp(message->kind.name, "error") == 0;
}

static bool read_answer(ob_runner *runner, const char *kind, answer *message) {
  ob_wire *wire = &runner->wire;
  if (!ob_wire_get_kind(wire, &message->kind)) return false;
  if (is_error(message) || strcmp(message->kind.name, kind) == 0) return read_fields(wire, message);
  return ob_wire_reject(wire, ob_arena_format(&runner->arena, "it sent '%s' where '%s' was due",
                                              message->kind.name, kind));
}

static void begin_request(ob_runner *runner, const char *kind) {
  ob_turn_leave();
  ob_wire_begin(&runner->wire, kind, runner->timeout);
}

static ob_error *finish_request(ob_runner *runner, const char *answer_kind, const char *activity,
                                answer *message) {
  ob_wire_end(&runner->wire);
  bool is_whole = read_answer(runner, answer_kind, message);
  ob_turn_take();
  if (!is_whole) return fail_lost(runner, activity);
  return is_error(message) ? fail_reported(runner, message) : NULL;
}

static ob_error *greet(ob_runner *runner) {
  answer hello = {.arena = &runner->arena};
  ob_process_begin(runner->wire.process, runner->timeout);
  if (!ob_wire_find_greeting(&runner->wire, "opblame-hello") ||
      !read_fields(&runner->wire, &hello)) {
    ob_error *error = fail_lost(runner, "before its hello");
    if (error->code == OB_ERROR_IO) return error;
    return ob_error_hint(error,
                         "run it by hand to see why; a runner starts by writing the hello of "
                         "docs/runner-protocol.md");
  }
  if (count_of(&hello, "protocol") != PROTOCOL_VERSION)
    return ob_error_hint(ob_fail(OB_ERROR_MISSING, "the runner speaks protocol '%s', not %d",
                                 text_of(&hello, "protocol", ""), PROTOCOL_VERSION),
                         "use a runner that was made for this version of opblame");
  const char *lack = text_of(&hello, "missing", NULL);
  if (lack) {
    ob_error *error = ob_error_hint(ob_fail(OB_ERROR_MISSING, "%s", lack), "%s",
                                    text_of(&hello, "hint", "install what the runner needs"));
    return ob_error_log(error, ob_process_log(runner->wire.process));
  }
  runner->info = (ob_session_info){
      .runtime = text_of(&hello, "runtime", "unnamed runtime"),
      .version = text_of(&hello, "version", ""),
      .binding = text_of(&hello, "binding", "the runner protocol"),
      .location = text_of(&hello, "location", ""),
      .device.name = text_of(&hello, "device", NULL),
      .run_nanoseconds = -1,
      .log = "",
  };
  return NULL;
}

ob_error *ob_runner_start(ob_device *device, const char *const *command,
                          const char *library_folders, double timeout, bool verbose,
                          ob_runner **out_runner) {
  ob_runner *runner = ob_alloc(1, sizeof *runner);
  runner->timeout = timeout;
  ob_error *error = ob_job_start(device, command, library_folders, verbose, &runner->job);
  runner->wire.process = runner->job.process;
  if (!error) error = greet(runner);
  *out_runner = error ? NULL : runner;
  if (!error) return NULL;
  if (error->code != OB_ERROR_IO) error->code = OB_ERROR_MISSING;
  ob_runner_destroy(runner);
  return error;
}

ob_arena ob_runner_retire(ob_runner *runner) {
  ob_arena said = runner->arena;
  ob_job_destroy(&runner->job);
  free(runner);
  return said;
}

void ob_runner_destroy(ob_runner *runner) {
  if (!runner) return;
  ob_arena said = ob_runner_retire(runner);
  ob_arena_clear(&said);
}

ob_session_info *ob_runner_info(ob_runner *runner) {
  return &runner->info;
}

ob_error *ob_runner_load(ob_runner *runner, const ob_backend_spec *spec, const ob_model *model,
                         const ob_session_options *options) {
  runner->graph = &model->graphs[options->graph];
  runner->graph_index = options->graph;
  runner->model = model;
  runner->spec = spec;
  runner->timeout = options->timeout;
  begin_request(runner, "load");
  ob_put_load_request(&runner->wire, spec, model, options);
  const char *scratch = spec->backend->kind == OB_BACKEND_RUNTIME && !spec->place
                            ? ob_scratch_create(&runner->arena)
                            : NULL;
  if (scratch) ob_wire_put_text(&runner->wire, "scratch", "%s", scratch);
  answer loaded = {.arena = &runner->arena};
  ob_error *error = finish_request(runner, "loaded", "while loading the model", &loaded);
  if (scratch) ob_scratch_remove(scratch);
  runner->is_lost = error != NULL;
  if (error) return error;

  ob_session_info *info = &runner->info;
  info->note = text_of(&loaded, "note", NULL);
  info->nodes = count_of(&loaded, "nodes");
  info->delegated = count_of(&loaded, "delegated");
  info->partitions = count_of(&loaded, "partitions");
  info->load_nanoseconds = count_of(&loaded, "nanoseconds");
  info->fallback_reason = text_of(&loaded, "fallback", NULL);
  info->log = ob_arena_format(&runner->arena, "%s", ob_process_opening_log(runner->wire.process));
  ob_steps_place(&loaded.nodes, model, options->graph, &runner->arena, info);
  info->precision = ob_lower_precision(text_of(&loaded, "precision", ""));
  if (!info->precision && !(spec->is_accelerator && info->delegated == 0))
    info->precision = spec->precision;
  return NULL;
}

// Only where no value changes, or where a float is rounded to the file's type.
static ob_error *restore_type(ob_arena *arena, const ob_tensor *tensor, ob_array *output) {
  ob_array restored = ob_array_create(arena, tensor->dtype, &output->shape);
  bool is_float = ob_dtype_is_float(output->dtype),
       rounds = is_float && ob_dtype_is_float(tensor->dtype);
  bool is_kept = !tensor->quant.count;
  for (size_t i = 0, count = ob_array_count(output); i < count && is_kept; i++) {
    if (is_float)
      ob_array_set_real(&restored, i, ob_array_real(output, i));
    else
      ob_array_set_integer(&restored, i, ob_array_integer(output, i));
    is_kept = rounds || ob_array_real(&restored, i) == ob_array_real(output, i);
  }
  if (!is_kept)
    return ob_error_hint(ob_fail(OB_ERROR_UNSUPPORTED, "the runtime gives '%s' as %s, not %s",
                                 tensor->name, ob_dtypes[output->dtype].name,
                                 ob_dtypes[tensor->dtype].name),
                         "pick another of `opblame backends`");
  *output = restored;
  return NULL;
}

static ob_error *restore_types(const ob_graph *graph, const answer *result) {
  for (size_t i = 0; i < result->output_count; i++) {
    const ob_tensor *tensor = &graph->tensors[graph->outputs[i]];
    if (result->outputs[i].dtype != tensor->dtype)
      OB_TRY(restore_type(result->output_arena, tensor, &result->outputs[i]));
  }
  return NULL;
}

static void note_first_run(ob_runner *runner, const answer *result) {
  ob_session_info *info = &runner->info;
  info->log = ob_arena_format(&runner->arena, "%s", ob_process_opening_log(runner->wire.process));
  ob_steps_count_kernels(&result->kernels, runner->model, runner->graph_index, &runner->arena,
                         info);
}

static bool check_outputs(ob_runner *runner, const answer *result) {
  const ob_graph *graph = runner->graph;
  if (result->output_count != graph->output_count)
    return ob_wire_reject(&runner->wire, "it sent fewer outputs than the model has");
  for (size_t i = 0; i < graph->output_count; i++) {
    ob_dtype sent = result->outputs[i].dtype, due = graph->tensors[graph->outputs[i]].dtype;
    if (sent != due)
      return ob_wire_reject(&runner->wire,
                            ob_arena_format(&runner->arena, "output %zu is %s, not %s", i,
                                            ob_dtypes[sent].name, ob_dtypes[due].name));
  }
  return true;
}

ob_error *ob_runner_run(ob_runner *runner, const ob_array *inputs, ob_arena *arena,
                        ob_array *out_outputs) {
  if (runner->is_lost)
    return ob_error_hint(ob_fail(OB_ERROR_CRASH, "the runner was lost in an earlier run"),
                         "--verbose shows all that it printed");
  begin_request(runner, "run");
  for (size_t i = 0; i < runner->graph->input_count; i++) {
    ob_wire_put_type(&runner->wire, "input", inputs[i].dtype, &inputs[i].shape);
    ob_wire_put(&runner->wire, "data", inputs[i].data, ob_array_size(&inputs[i]));
  }

  ob_arena texts = {0};
  bool is_first = !runner->run_count;
  const char *activity =
      ob_arena_format(&texts, "while running the model (run %zu)", ++runner->run_count);
  answer result = {.arena = is_first ? &runner->arena : &texts,
                   .output_arena = arena,
                   .outputs = out_outputs,
                   .output_capacity = runner->graph->output_count};
  ob_error *error = finish_request(runner, "outputs", activity, &result);
  if (!error && runner->spec->backend->changes_types) error = restore_types(runner->graph, &result);
  if (!error && !check_outputs(runner, &result)) error = fail_lost(runner, activity);
  runner->info.run_nanoseconds = count_of(&result, "nanoseconds");
  if (is_first) note_first_run(runner, &result);
  ob_arena_clear(&texts);
  return error;
}
