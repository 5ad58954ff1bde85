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
} element_type;

typedef struct port {
  const char *name;
  const element_type *type;
  shape shape;
  const void *data;
} port;

typedef struct placement {
  int64_t nodes, delegated, partitions;
  const char *precision, *note; // or NULL
} placement;

// A `load` message, which stays alive. Ports are in the graph's order.
typedef struct job {
  const void *model;
  size_t model_size;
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
  const char *name;
  const char *runtime;
  const char *landmark; // a function that only this interface has
  bool (*open)(void *library, const char *path, const char **out_version);
  bool (*load)(job *task, placement *out_placement); // for the inputs' shapes
  bool (*resize)(job *task);                         // they have changed
  bool (*feed)(const job *task);
  bool (*invoke)(const job *task);
  bool (*fetch)(job *task); // sets each output's shape and data, good until the next run
} driver;

extern const driver compiled_model_driver, classic_driver;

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

size_t port_size(const port *tensor); // in bytes
bool shape_equal(const shape *a, const shape *b);

typedef struct symbol {
  const char *name;
  void *pointer; // to the function pointer that is to be set
} symbol;

// Returns the name of the first one that the library lacks, or NULL.
const char *bind_symbols(void *library, const symbol *symbols, size_t count);
