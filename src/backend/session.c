#include <stdlib.h>
#include <string.h>

#include "backend/device/device.h"
#include "backend/device/remote.h"
#include "backend/interruption.h"
#include "backend/turns.h"
#include "oracle/machine.h"

struct ob_session {
  const ob_backend_spec *spec;
  ob_backend_spec settled; // what `spec` points to if it has a place
  const ob_model *model;
  ob_session_options options;
  ob_arena arena;
  ob_session_info info;
  ob_machine *machine; // the oracle's, or NULL
  ob_runner *runner;
  ob_session_proxy proxy;
  const char *obstacle; // known to stand in the way of the runner's binding, or NULL
  bool has_run;
  ob_arena retired[2 * OB_MAX_BINDINGS]; // what earlier runners said: the caller may hold on to it
  size_t retired_count;

  const ob_binding *bindings[OB_MAX_BINDINGS]; // to try, the most promising first
  size_t binding_count, tried_count;
  ob_error *failure; // the most telling one of those that were tried
  int failure_weight;
  const char *first_refusal;
};

static void open_oracle(ob_session *session) {
  session->machine = ob_machine_create_beside(session->options.machine, session->model,
                                              ob_profile_find(session->spec->profile));
  session->info = (ob_session_info){.runtime = "opblame",
                                    .version = OB_VERSION,
                                    .binding = "built in",
                                    .location = "",
                                    .device = ob_device_info_here(),
                                    .profile = session->spec->profile,
                                    .builds = 1,
                                    .nodes = -1,
                                    .delegated = -1,
                                    .partitions = -1,
                                    .run_nanoseconds = -1,
                                    .load_nanoseconds = -1,
                                    .log = ""};
}

static ob_error *check_ports(const ob_graph *graph, const int32_t *ports, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const ob_tensor *tensor = &graph->tensors[ports[i]];
    if (ob_dtype_is_numeric(tensor->dtype) && !tensor->bits &&
        !ob_dtype_is_tiny_float(tensor->dtype))
      continue;
    return ob_error_hint(
        ob_fail(OB_ERROR_UNSUPPORTED, "the type of '%s' can't be passed to or from a runtime",
                tensor->name),
        "export the model with inputs and outputs that are plain numbers of 8 bits or more");
  }
  return NULL;
}

static ob_error *explain_obstacle(const ob_session *session, ob_error *error) {
  if (!error || !session->obstacle) return error;
  if (error->code != OB_ERROR_UNSUPPORTED && error->code != OB_ERROR_BACKEND) return error;
  error->code = OB_ERROR_UNSUPPORTED;
  return ob_error_hint(error, "%s %s; use via=python, or lib= with a libtensorflowlite_c.so",
                       ob_runner_info(session->runner)->binding, session->obstacle);
}

static void update_info(ob_session *session) {
  size_t builds = session->info.builds;
  session->info = *ob_runner_info(session->runner);
  session->info.builds = builds;
  const char *arm_profile = session->spec->backend->arm_profile;
  session->info.profile = arm_profile && ob_platform_is_arm(session->info.device.architecture)
                              ? arm_profile
                              : session->spec->profile;
  if (!session->info.note) session->info.note = session->first_refusal;
}

static ob_error *load(ob_session *session) {
  session->info.builds++;
  OB_TRY(explain_obstacle(
      session, ob_runner_load(session->runner, session->spec, session->model, &session->options)));
  update_info(session);
  return NULL;
}

static void retire_runner(ob_session *session) {
  if (session->runner)
    session->retired[session->retired_count++] = ob_runner_retire(session->runner);
  session->runner = NULL;
}

static const char *find_obstacle(const ob_session *session, const ob_binding *binding) {
  // An accelerator has no other binding to turn to, and its own failures must stay as they are.
  if (session->spec->is_accelerator) return NULL;
  return binding->obstacle ? binding->obstacle(session->model, &session->options) : NULL;
}

static void rank_bindings(ob_session *session) {
  const ob_binding *const *bindings = session->spec->backend->bindings;
  const ob_binding *earlier = NULL;
  for (size_t i = 0; bindings[i] && session->options.binding; i++)
    if (strcmp(bindings[i]->name, session->options.binding) == 0) earlier = bindings[i];

  enum { AS_EARLIER, CLEAR, OBSTRUCTED, LEFT_OUT } ranks[OB_MAX_BINDINGS] = {0};
  for (size_t i = 0; bindings[i]; i++) {
    // Only a binding into the same runtime can stand in for the earlier one.
    if (!ob_backend_allows(session->spec, bindings[i]) ||
        (earlier && strcmp(earlier->runtime, bindings[i]->runtime) != 0))
      ranks[i] = LEFT_OUT;
    else if (find_obstacle(session, bindings[i]))
      ranks[i] = OBSTRUCTED;
    else
      ranks[i] = bindings[i] == earlier ? AS_EARLIER : CLEAR;
  }
  for (unsigned rank = AS_EARLIER; rank < LEFT_OUT; rank++)
    for (size_t i = 0; bindings[i]; i++)
      if (ranks[i] == rank) session->bindings[session->binding_count++] = bindings[i];
}

// How much a binding's failure tells the user: a runtime's verdict more than its absence, and an
// absence that pip can cure more than another. A device is likelier to get a library than Python.
static int weigh_failure(const ob_session *session, const ob_binding *binding) {
  bool is_expected =
      (binding->library != NULL) == (session->spec->place || session->spec->launcher);
  if (!session->runner) return 1 + (binding->module != NULL) + (binding->module && is_expected);
  return session->obstacle ? 4 : 5 + (binding->library == NULL);
}

static bool another_binding_may_help(const ob_session *session, const ob_error *error) {
  if (session->runner && session->spec->backend->bindings_agree) return false;
  return error && (error->code == OB_ERROR_MISSING || error->code == OB_ERROR_UNSUPPORTED);
}

// Gives up on the binding in use, and takes over `error`.
static void drop_binding(ob_session *session, ob_error *error) {
  const ob_binding *binding = session->bindings[session->tried_count - 1];
  if (session->runner && !session->first_refusal)
    session->first_refusal =
        ob_arena_format(&session->arena, "%s was tried first: %s", binding->name, error->message);
  int weight = weigh_failure(session, binding);
  if (weight > session->failure_weight) {
    ob_error_destroy(session->failure);
    session->failure = error;
    session->failure_weight = weight;
  } else {
    ob_error_destroy(error);
  }
  retire_runner(session);
}

static ob_error *open_binding(ob_session *session, const ob_binding *binding) {
  OB_TRY(ob_launch_binding(session->spec, binding, &session->options, &session->runner));
  return load(session);
}

static ob_error *open_with_witness(ob_session *session, const ob_binding *binding) {
  OB_TRY(open_binding(session, binding->witness));
  ob_session_info seen = session->info;
  retire_runner(session);
  OB_TRY(open_binding(session, binding));
  ob_session_info *info = ob_runner_info(session->runner);
  info->nodes = seen.nodes;
  info->delegated = seen.delegated;
  info->partitions = seen.partitions;
  info->precision = seen.precision;
  info->note = seen.note;
  info->fallback_reason = seen.fallback_reason;
  update_info(session);
  return NULL;
}

static ob_error *open_next_binding(ob_session *session) {
  while (session->tried_count < session->binding_count) {
    const ob_binding *binding = session->bindings[session->tried_count++];
    session->obstacle = find_obstacle(session, binding);
    ob_error *error =
        binding->witness ? open_with_witness(session, binding) : open_binding(session, binding);
    if (!another_binding_may_help(session, error)) return error;
    drop_binding(session, error);
  }
  ob_error *failure = session->failure;
  session->failure = NULL;
  return failure ? failure : ob_fail(OB_ERROR_UNSUPPORTED, "no binding can run the model");
}

static ob_error *open_runner(ob_session *session) {
  if (session->spec->dump_path) return ob_fail(OB_ERROR_USAGE, "a dump can't run a model");
  const ob_graph *graph = &session->model->graphs[session->options.graph];
  OB_TRY(check_ports(graph, graph->inputs, graph->input_count));
  OB_TRY(check_ports(graph, graph->outputs, graph->output_count));
  const char *(*find_refusal)(const ob_graph *) = session->spec->backend->refusal;
  const char *refusal = find_refusal ? find_refusal(graph) : NULL;
  if (refusal)
    return ob_error_hint(ob_fail(OB_ERROR_UNSUPPORTED, "%s", refusal),
                         "export the model with a name for each tensor");
  ob_session_options *options = &session->options;
  if (options->input_shapes)
    options->input_shapes = ob_arena_copy(&session->arena, options->input_shapes,
                                          graph->input_count * sizeof(ob_shape));
  if (session->spec->place) {
    OB_TRY(ob_remote_settle(session->spec, options->verbose, &session->settled));
    session->spec = &session->settled;
  }
  if (session->spec->backend->kind == OB_BACKEND_RUNTIME) {
    rank_bindings(session);
    return open_next_binding(session);
  }
  OB_TRY(ob_launch_program(session->spec, &session->options, &session->runner));
  return load(session);
}

ob_error *ob_session_open(const ob_backend_spec *spec, const ob_model *model,
                          const ob_session_options *options, ob_session **out_session) {
  *out_session = NULL;
  OB_TRY(ob_backend_check_format(spec, model));
  OB_TRY(ob_backend_interruption(spec));
  ob_session *session = ob_alloc(1, sizeof *session);
  *session = (ob_session){.spec = spec, .model = model, .options = *options};
  ob_error *error = NULL;
  ob_turn_take();
  if (spec->is_oracle)
    open_oracle(session);
  else
    error = open_runner(session);
  ob_turn_leave();
  *out_session = error ? NULL : session;
  if (error) ob_session_close(session);
  return ob_interruption_note(spec, ob_error_context(error, "%s", spec->label));
}

ob_session *ob_session_from_proxy(const ob_session_proxy *proxy) {
  ob_session *session = ob_alloc(1, sizeof *session);
  session->proxy = *proxy;
  return session;
}

void ob_session_close(ob_session *session) {
  if (!session) return;
  if (session->proxy.close) session->proxy.close(session->proxy.context);
  ob_machine_destroy(session->machine);
  ob_turn_take();
  ob_runner_destroy(session->runner);
  ob_turn_leave();
  ob_error_destroy(session->failure);
  for (size_t i = 0; i < session->retired_count; i++) ob_arena_clear(&session->retired[i]);
  ob_arena_clear(&session->arena);
  free(session);
}

const ob_session_info *ob_session_describe(const ob_session *session) {
  return session->proxy.info ? session->proxy.info : &session->info;
}

// Some refusals come only with the first run, when another binding can still take over.
static ob_error *run_on_runner(ob_session *session, const ob_array *inputs, ob_arena *arena,
                               ob_array *out_outputs) {
  for (;;) {
    if (!session->runner) OB_TRY(open_next_binding(session));
    ob_error *error =
        explain_obstacle(session, ob_runner_run(session->runner, inputs, arena, out_outputs));
    if (session->has_run || !session->binding_count || !another_binding_may_help(session, error)) {
      session->has_run = true;
      update_info(session);
      return error;
    }
    drop_binding(session, error);
  }
}

ob_error *ob_session_run(ob_session *session, const ob_array *inputs, ob_arena *arena,
                         ob_array *out_outputs) {
  if (session->proxy.run)
    return session->proxy.run(session->proxy.context, inputs, arena, out_outputs);
  if (session->machine)
    return ob_machine_run(session->machine, session->options.graph, inputs, NULL, arena,
                          out_outputs);
  const ob_backend_spec *spec = session->spec;
  OB_TRY(ob_backend_interruption(spec));
  ob_turn_take();
  ob_error *error = run_on_runner(session, inputs, arena, out_outputs);
  ob_turn_leave();
  return ob_interruption_note(spec, ob_error_context(error, "%s", spec->label));
}
