// Places that run a model: the built-in oracle, and runtimes in child processes.
#pragma once

#include "graph/graph.h"

// A parsed and checked NAME[:VARIANT][,key=value...][@PLACE]. Its strings live in an arena.
typedef struct ob_backend_spec {
  const char *text;    // as the user typed it
  const char *label;   // NAME[:VARIANT], for sentences
  const char *profile; // the oracle profile that imitates it (or that it is), or NULL
  bool is_oracle;
  const char *dump_path; // not NULL for `dump:`, which has no sessions (data/dump.h reads it)
  bool is_accelerator;   // running nothing on it is a fallback
  bool has_fixed_shapes; // it can't resize a model's inputs
  const struct ob_backend *backend;
  const char *variant;
  const struct ob_backend_option *options;
  size_t option_count;
} ob_backend_spec;

OB_MUST_USE ob_error *ob_backend_parse(ob_arena *arena, const char *text,
                                       ob_backend_spec *out_spec);

typedef struct ob_session_options {
  size_t graph;                 // the one to run
  const ob_shape *input_shapes; // one per input of that graph
  bool has_dynamic_outputs;     // some output's shape is not the one in the file
  int threads;                  // for the runtime; 0 means 1
  double timeout;               // seconds for each answer; 0 means none
  bool verbose;                 // pass the runtime's chatter on to stderr
  const char *binding;          // `binding` of an earlier session, to get the same again; or NULL
} ob_session_options;

typedef struct ob_session_info {
  const char *runtime;                  // "LiteRT"
  const char *version;                  // "2.4.1", or ""
  const char *binding;                  // "CompiledModel from C"
  const char *location;                 // the library, Python or program in use, or ""
  const char *note;                     // something that the report should say, or NULL
  size_t builds;                        // compilations spent on opening it
  int64_t nodes, delegated, partitions; // -1 where the runtime does not tell
  const ob_float_format *precision;     // a lower one that it declares for float32, or NULL
  int64_t run_nanoseconds;              // of the last run, inside the runtime; -1 if not told
} ob_session_info;

// One model, built once on one backend. State carries over from run to run.
typedef struct ob_session ob_session;

// `spec` and `model` must outlive the session. Errors: OB_ERROR_MISSING (no runtime, or a runner
// that never said hello), UNSUPPORTED (the runtime refuses this model or one of its ops), BACKEND,
// CRASH and HANG. Each has a hint, and the runtime's last words as its log. Messages start
// with the backend's label. A run can give the same errors: some kernels refuse only then.
OB_MUST_USE ob_error *ob_session_open(const ob_backend_spec *spec, const ob_model *model,
                                      const ob_session_options *options, ob_session **out_session);
void ob_session_close(ob_session *session); // accepts NULL; leaves no process or file behind

// Good until the session closes. Read it after the first run: if the binding refuses only then,
// another takes over, and the binding, placement and builds change.
const ob_session_info *ob_session_describe(const ob_session *session);

// Inputs and outputs are in the graph's order; the outputs' data is put in `arena`.
OB_MUST_USE ob_error *ob_session_run(ob_session *session, const ob_array *inputs, ob_arena *arena,
                                     ob_array *out_outputs);
