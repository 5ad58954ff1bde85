// Places that run a model: the built-in oracle, and runtimes in child processes.
#pragma once

#include "graph/graph.h"

// An option that sets how far a runtime rewrites the graph.
typedef struct ob_backend_levels {
  const char *key;           // NULL if the backend has none
  const char *const *values; // from the least rewriting to the most
  size_t count, current;
} ob_backend_levels;

// An option that may cure a cause. Only a run with it can tell whether it does.
typedef struct ob_backend_cure {
  const char *cause; // its code
  const char *key, *value;
  const char *in_code; // how the user's own program sets it
} ob_backend_cure;

// A parsed and checked NAME[:VARIANT][,key=value...][@PLACE]. Its strings live in an arena.
typedef struct ob_backend_spec {
  const char *text;    // as the user typed it
  const char *label;   // NAME[:VARIANT], for sentences
  const char *profile; // the oracle profile that imitates it on x86-64 (or that it is), or NULL
  const char *place;   // "ssh://board", "adb"; NULL for this machine
  bool is_oracle;
  const char *dump_path; // not NULL for `dump:`, which has no sessions (data/dump.h reads it)
  const char *dump_map, *dump_format; // its map= and format=, or NULL
  bool is_accelerator;                // running nothing on it is a fallback
  bool has_fixed_shapes;              // it can't resize a model's inputs
  bool has_optimiser; // it may fuse ops, and run those between dequantize and quantize in integers
  bool runs_alone;    // two sessions at work at once may disturb each other
  ob_backend_levels levels;
  const ob_backend_cure *cures; // the least costly first; without those that it has already
  size_t cure_count;

  // The rest is for src/backend.
  const struct ob_backend *backend;
  const char *variant;
  const struct ob_backend_option *options; // as typed
  size_t option_count;
  const char *const *launcher;      // the words before the runner's, or NULL; ends with NULL
  const struct ob_address *address; // of the place
  struct ob_device *device;         // only in a session's own copy, as are these:
  const char *library_folders;      // on the device, of the plugins that were copied there
  struct ob_interruption *interruption;
  bool shares_files;          // its runner is ours, and sees this machine's files
  const char *runner_variant; // in the runtime's own words, as are the settings; or NULL
  struct ob_backend_option *settings;
  size_t setting_count;
  const ob_float_format *precision; // what the settings mean, if the runtime won't tell
} ob_backend_spec;

OB_MUST_USE ob_error *ob_backend_parse(ob_arena *arena, const char *text,
                                       ob_backend_spec *out_spec);

// The text of that backend, with its runner started by this command: what --launcher means.
OB_MUST_USE ob_error *ob_backend_add_launcher(ob_arena *arena, const char *text,
                                              const char *launcher, const char **out_text);

// The same backend with one option added or replaced.
OB_MUST_USE ob_error *ob_backend_with_option(ob_arena *arena, const ob_backend_spec *spec,
                                             const char *key, const char *value,
                                             ob_backend_spec *out_spec);

// NULL, or a new OB_ERROR_IO if this backend's link was lost or its runner killed from outside. It
// holds for the spec and those made from it, whose sessions all fail from then on. Whoever passes
// over sessions' errors must ask before concluding anything.
OB_MUST_USE ob_error *ob_backend_interruption(const ob_backend_spec *spec);

// OB_ERROR_USAGE if the backend can't take the model's format. Opening a session checks it too.
OB_MUST_USE ob_error *ob_backend_check_format(const ob_backend_spec *spec, const ob_model *model);

typedef struct ob_session_options {
  size_t graph;                 // the one to run
  const ob_shape *input_shapes; // one per input of that graph
  bool has_dynamic_outputs;     // some output's shape is not the one in the file
  int threads;                  // for the runtime; 0 means 1
  double timeout;               // seconds for each answer; 0 means none
  bool verbose;                 // pass the runtime's chatter on to stderr
  const char *binding;          // `binding` of an earlier session, to get the same again; or NULL
  const struct ob_machine *machine; // for the oracle to fork, if it is of the same model; or NULL
} ob_session_options;

// Who runs one node. A runtime that first simplifies the graph lists the nodes that are left.
typedef struct ob_placed_node {
  size_t graph;
  int32_t node;         // in the session's model; OB_ABSENT if it can't be matched to one
  const char *name;     // "" if it has none
  const char *op;       // as the runtime has it
  const char *executor; // "CUDAExecutionProvider", "TfLiteXNNPackDelegate", "CPU"; or ""
  int64_t partition;    // not negative if the backend that was asked for took it
} ob_placed_node;

typedef struct ob_kernel_count {
  const char *op; // "QLinearConv"; with its implementation where told: "Convolution:jit_avx2_I8"
  size_t count;
} ob_kernel_count;

// The machine that runs a backend. Each text is "" if unknown.
typedef struct ob_device_info {
  const char *name;         // "Google Pixel 7", "NXP i.MX8MPlus EVK board"; on a PC, its CPU
  const char *architecture; // the runner's, so an emulator's: "aarch64", "arm", "x86_64"
  const char *system;       // "Android 14 (API 34)", "Debian GNU/Linux 12 (bookworm)"
} ob_device_info;

typedef struct ob_session_info {
  const char *runtime;  // "LiteRT"
  const char *version;  // "2.4.1", or ""
  const char *binding;  // "CompiledModel from C"
  const char *location; // the library, Python or program in use, or ""
  ob_device_info device;
  const char *profile; // the spec's, or its counterpart for the device's architecture
  const char *note;    // something that the report should say, or NULL
  size_t builds;       // compilations spent on opening it
  int64_t nodes, delegated, partitions; // -1 where not told; only delegated partitions count
  const ob_float_format *precision;     // a lower one that it declares for float32, or NULL
  int64_t run_nanoseconds;              // of the last run, inside the runtime; -1 if not told
  int64_t load_nanoseconds;             // likewise, for reading and compiling the model
  const char *fallback_reason; // why an accelerator ran nothing, if the runner knows; or NULL
  const char *log; // the first 256 KiB that it printed up to the first run's end; never NULL

  // Both are empty where the runtime does not tell, and some tell only after the first run.
  const ob_placed_node *placed;
  size_t placed_count;
  const ob_kernel_count *kernels; // what runs after fusion, sorted by `op`
  size_t kernel_count;
} ob_session_info;

// One model, built once on one backend. State carries over from run to run. Any thread may use
// a session, one at a time; different sessions can be opened, run and closed at once.
typedef struct ob_session ob_session;

// `spec` and `model` must outlive the session. Errors: OB_ERROR_MISSING (no runtime, or a runner
// that never said hello), UNSUPPORTED (the runtime refuses this model or one of its ops), BACKEND,
// CRASH, HANG and IO (see ob_backend_interruption). Each has a hint, and the runtime's last words
// as its log. Messages start with the backend's label. A run can give the same errors: some kernels
// refuse only then.
OB_MUST_USE ob_error *ob_session_open(const ob_backend_spec *spec, const ob_model *model,
                                      const ob_session_options *options, ob_session **out_session);
void ob_session_close(ob_session *session); // accepts NULL; leaves no process or file behind

// Good until the session closes. Read it after the first run: if the binding refuses only then,
// another takes over, and the binding, placement and builds change.
const ob_session_info *ob_session_describe(const ob_session *session);

// Inputs and outputs are in the graph's order; the outputs' data is put in `arena`.
OB_MUST_USE ob_error *ob_session_run(ob_session *session, const ob_array *inputs, ob_arena *arena,
                                     ob_array *out_outputs);

// A session that something else answers for, such as a recording. It starts no process.
typedef struct ob_session_proxy {
  void *context;
  const ob_session_info *info; // must outlive the session
  ob_error *(*run)(void *context, const ob_array *inputs, ob_arena *arena, ob_array *out_outputs);
  void (*close)(void *context); // or NULL
} ob_session_proxy;

ob_session *ob_session_from_proxy(const ob_session_proxy *proxy);
