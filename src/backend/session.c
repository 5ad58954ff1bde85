#include <stdlib.h>
#include <string.h>

#include "backend/launch.h"
#include "oracle/machine.h"

struct ob_session {
  const ob_backend_spec *spec;
  const ob_model *model;
  ob_session_options options; // its pointers are good only while the session opens
  ob_arena arena;
  ob_machine *machine; // the oracle's, or NULL
  ob_session_info oracle_info;
  ob_runner *runner;
  const char *obstacle; // known to stand in the way of the runner's binding, or NULL
  size_t builds;
};

static void open_oracle(ob_session *session) {
  session->machine = ob_machine_create(session->model, ob_profile_find(session->spec->profile));
  session->oracle_info = (ob_session_info){.runtime = "opblame",
                                           .version = OB_VERSION,
                                           .binding = "built in",
                                           .location = "",
                                           .builds = 1,
                                           .nodes = -1,
                                           .delegated = -1,
                                           .partitions = -1,
                                           .run_nanoseconds = -1};
}

static ob_error *check_ports(const ob_graph *graph, const int32_t *ports, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const ob_tensor *tensor = &graph->tensors[ports[i]];
    if (ob_dtype_is_numeric(tensor->dtype) && !tensor->bits) continue;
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

static ob_error *load(ob_session *session) {
  session->builds++;
  ob_error *error =
      ob_runner_load(session->runner, session->spec, session->model, &session->options);
  ob_runner_info(session->runner)->builds = session->builds;
  return explain_obstacle(session, error);
}

static const char *find_obstacle(const ob_session *session, const ob_binding *binding) {
  return binding->obstacle ? binding->obstacle(session->model, &session->options) : NULL;
}

// The bindings to try, the most promising first. Returns how many.
static size_t rank_bindings(const ob_session *session, const ob_binding **out_ranked) {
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
  size_t count = 0;
  for (unsigned rank = AS_EARLIER; rank < LEFT_OUT; rank++)
    for (size_t i = 0; bindings[i]; i++)
      if (ranks[i] == rank) out_ranked[count++] = bindings[i];
  return count;
}

// How much a binding's failure tells the user: a runtime's verdict more than its absence, and an
// absence that pip can cure more than another.
static int weigh_failure(const ob_session *session, const ob_binding *binding) {
  if (!session->runner) return (binding->module != NULL) + (binding->library == NULL);
  return session->obstacle ? 3 : 4 + (binding->library == NULL);
}

static ob_error *open_runtime(ob_session *session) {
  const ob_backend_spec *spec = session->spec;
  const ob_binding *ranked[OB_MAX_BINDINGS];
  size_t count = rank_bindings(session, ranked);
  ob_error *failure = NULL;
  int failure_weight = -1;
  const char *note = NULL;
  for (size_t i = 0; i < count; i++) {
    session->obstacle = find_obstacle(session, ranked[i]);
    ob_error *error =
        ob_launch_binding(ranked[i], ob_backend_value(spec, "python"),
                          ob_backend_value(spec, "lib"), &session->options, &session->runner);
    if (!error) error = load(session);
    if (!error || (error->code != OB_ERROR_MISSING && error->code != OB_ERROR_UNSUPPORTED)) {
      if (!error && note) ob_runner_info(session->runner)->note = note;
      ob_error_destroy(failure);
      return error;
    }
    if (session->runner)
      note = ob_arena_format(&session->arena, "%s was tried first: %s", ranked[i]->name,
                             error->message);
    int weight = weigh_failure(session, ranked[i]);
    ob_error_destroy(weight > failure_weight ? failure : error);
    if (weight > failure_weight) {
      failure = error;
      failure_weight = weight;
    }
    ob_runner_destroy(session->runner);
    session->runner = NULL;
  }
  return failure ? failure : ob_fail(OB_ERROR_USAGE, "no binding is left to try");
}

static ob_error *open_runner(ob_session *session) {
  if (session->spec->dump_path) return ob_fail(OB_ERROR_USAGE, "a dump can't run a model");
  const ob_graph *graph = &session->model->graphs[session->options.graph];
  OB_TRY(check_ports(graph, graph->inputs, graph->input_count));
  OB_TRY(check_ports(graph, graph->outputs, graph->output_count));
  if (session->spec->backend->kind == OB_BACKEND_RUNTIME) return open_runtime(session);
  OB_TRY(ob_launch_program(session->spec->variant, &session->options, &session->runner));
  return load(session);
}

ob_error *ob_session_open(const ob_backend_spec *spec, const ob_model *model,
                          const ob_session_options *options, ob_session **out_session) {
  ob_session *session = ob_alloc(1, sizeof *session);
  *session = (ob_session){.spec = spec, .model = model, .options = *options};
  ob_error *error = NULL;
  if (spec->is_oracle)
    open_oracle(session);
  else
    error = open_runner(session);
  *out_session = error ? NULL : session;
  if (error) ob_session_close(session);
  return ob_error_context(error, "%s", spec->label);
}

void ob_session_close(ob_session *session) {
  if (!session) return;
  ob_machine_destroy(session->machine);
  ob_runner_destroy(session->runner);
  ob_arena_clear(&session->arena);
  free(session);
}

const ob_session_info *ob_session_describe(const ob_session *session) {
  return session->runner ? ob_runner_info(session->runner) : &session->oracle_info;
}

ob_error *ob_session_run(ob_session *session, const ob_array *inputs, ob_arena *arena,
                         ob_array *out_outputs) {
  if (session->machine)
    return ob_machine_run(session->machine, session->options.graph, inputs, NULL, arena,
                          out_outputs);
  ob_error *error = ob_runner_run(session->runner, inputs, arena, out_outputs);
  return ob_error_context(explain_obstacle(session, error), "%s", session->spec->label);
}
