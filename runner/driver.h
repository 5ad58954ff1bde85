// What the runner asks of each runtime interface. A process holds one library and one model, so a
// driver keeps its state in statics, and the end of the process releases it.
#pragma once

#include "message.h"

enum { MAX_RANK = 8 };

typedef struct shape {
  int rank;
  int32_t dims[MAX_RANK];
} shape;

typedef struct element_type {
  const char *name;
  size_t size;
  int tflite_code; // TfLiteType, whose numbers LiteRtElementType shares
  int onnx_code;
} element_type;

extern const element_type element_types[];
extern const size_t element_type_count;
const element_type *find_element_type(const char *name); // NULL if there is none

typedef struct port {
  const char *name;
  const char *tensor_name; // the same, unless a signature has its own
  const element_type *type;
  shape shape;
  const void *data;
} port;

// A node of the model, or a kernel that runs. Numbers are -1 and texts NULL where unknown.
typedef struct step {
  int64_t graph, index;
  int64_t partition; // -1 if it is not delegated
  const char *executor, *op, *name;
} step;

typedef struct step_list {
  step *items;
  size_t count;
} step_list;

void add_step(step_list *list, step item); // copies its texts

typedef struct placement {
  int64_t nodes, delegated, partitions;           // -1 if unknown
  const char *precision, *note, *fallback_reason; // or NULL
  step_list steps;
} placement;

// A `load` message, which stays alive. Ports are in the graph's order.
typedef struct job {
  const void *model;
  size_t model_size;
  const char *format;
  const char *folder; // holds the files that the model refers to, while it loads; or NULL
  const char *variant;
  const char *signature; // NULL if the graph has none
  int threads;
  bool is_resized;    // the file's shapes are not those of the runs
  bool has_state;     // a run can depend on earlier ones
  int64_t node_count; // in all graphs
  size_t graph;
  size_t *callees, callee_count;
  const char **option_keys, **option_values;
  size_t option_count;
  port *inputs, *outputs;
  size_t input_count, output_count;
} job;

// Each function returns false after a call to fail(). A run is feed, invoke, fetch.
typedef struct driver {
  const char *name; // the `driver` of its binding in src/backend/table.c
  const char *runtime;
  const char *landmark; // a function that only this interface has
  bool (*open)(void *library, const char *path, const char **out_version);
  bool (*load)(job *task,
               placement *out_placement); // for the inputs' shapes; need not tell placement
  bool (*resize)(job *task);              // they have changed; may be NULL
  bool (*feed)(const job *task);          // what is not to be timed with the run; may be NULL
  bool (*invoke)(const job *task);
  bool (*fetch)(job *task); // sets each output's shape and data, good until the next run
  void (*list_kernels)(step_list *out_kernels); // called after the first run; may be NULL
  const char *default_variant;                  // may be NULL
  bool copies_model;                            // so the job's is freed once it is loaded
} driver;

typedef struct driver_entry {
  const driver *driver;
  struct driver_entry *next;
} driver_entry;

extern driver_entry *drivers;

// Adds a driver to `drivers` before the runner starts, given its fields.
#define DRIVER(...)                                                                                \
  static driver_entry entry;                                                                       \
  __attribute__((constructor)) static void enlist(void) {                                          \
    entry.next = drivers;                                                                          \
    drivers = &entry;                                                                              \
  }                                                                                                \
  static driver_entry entry = {&(const driver){__VA_ARGS__}}

typedef enum failure_kind {
  FAILURE_MISSING,     // a library is absent or unusable
  FAILURE_UNSUPPORTED, // the runtime does not take this model
  FAILURE_RUNTIME,
} failure_kind;

// Records why the request fails, and returns false.
PRINTF(2) bool fail(failure_kind kind, const char *format, ...);
// These add to the failure just recorded, and return false.
bool fail_hint(const char *hint);
bool fail_see_log(void); // the runtime has printed its reason

const char *job_option(const job *task, const char *key, const char *fallback);

// A new text, on one line.
PRINTF(1) char *format_line(const char *format, ...);

size_t port_size(const port *tensor); // in bytes
bool shape_equal(const shape *a, const shape *b);
bool set_shape(port *tensor, const int64_t *dims, size_t rank); // fails past our limits
void widen_shape(const shape *narrow, int64_t out_dims[MAX_RANK]);

// Ports in the order of their names, or of their tensors' names; equal ones stay in their own
// order.
typedef struct named_port {
  const char *name;
  size_t position;
} named_port;

named_port *sort_ports(const port *ports, size_t count, bool by_tensor); // the caller frees it
const named_port *find_port(const named_port *sorted, size_t count, const char *name); // or NULL
bool repeats_a_name(const named_port *sorted, size_t count);

typedef struct symbol {
  const char *name;
  void *pointer; // to the function pointer that is to be set
} symbol;

// Returns the name of the first one that the library lacks, or NULL.
const char *bind_symbols(void *library, const symbol *symbols, size_t count);
