// The backends that can be named, and the bindings through which runners reach their runtimes.
#pragma once

#include "backend/backend.h"

// One way into a runtime: a driver in the C runner or in the Python runner.
typedef struct ob_binding {
  const char *name;     // "CompiledModel from C"
  const char *runtime;  // "LiteRT"
  const char *driver;   // the runner's first argument
  const char *library;  // what the C runner loads by default; NULL for the Python runner
  const char *module;   // the Python package that holds the runtime, or NULL
  const char *in_wheel; // a pattern for the library's place in that package, if not its name
  const char *install;  // the name that pip knows it by; without `module`, the whole instruction
  const char *other_names[2]; // that the library has on devices and in AARs, or NULL
  // Why it would refuse this model or run it badly, or NULL. The function itself may be NULL.
  const char *(*obstacle)(const ob_model *model, const ob_session_options *options);
  // If not NULL, this binding can't tell what runs where. That one compiles the model first and
  // tells instead, so this one is used only when via= asks for it.
  const struct ob_binding *witness;
} ob_binding;

typedef enum ob_backend_kind {
  OB_BACKEND_REFERENCE, // diff handles it itself
  OB_BACKEND_ORACLE,
  OB_BACKEND_RUNTIME,
  OB_BACKEND_PROGRAM,
  OB_BACKEND_DUMP,
} ob_backend_kind;

enum { OB_MAX_BINDINGS = 3 };

typedef struct ob_backend_key {
  const char *name;
  const char *values[6]; // that it can have; ends with NULL, and is empty if any will do
  bool is_library, is_count;
} ob_backend_key;

// The first row of a name is its default variant.
typedef struct ob_backend {
  const char *name;
  const char *variant; // NULL if it has none, or if what follows the colon is the user's own text
  ob_backend_kind kind;
  bool is_accelerator;
  bool has_fixed_shapes;
  bool changes_types; // an output can come in another type than the file's
  const char *usage;
  const char *summary;
  const char *profile;
  const ob_binding *bindings[OB_MAX_BINDINGS + 1]; // the preferred one first; ends with NULL
  const char *plugin_key;     // a required option that names a library, which gets all unknown keys
  const char *formats[3];     // of the models that it takes; ends with NULL, and is empty for all
  bool bindings_agree;        // what one binding refuses, all do
  const ob_backend_key *keys; // its own options, or NULL; ends with a NULL name
  // Whether another key is one of the runtime's own. May be NULL.
  bool (*passes_on)(const ob_backend_spec *spec, const char *key);
  // Why the runtime would mix up this graph's ports, or NULL. The function itself may be NULL.
  const char *(*refusal)(const ob_graph *graph);
  // Completes a spec whose variant is the user's text, and puts it in the runtime's words. Or NULL.
  ob_error *(*resolve)(ob_arena *arena, ob_backend_spec *spec);
  const char *cpu;          // the backend that runs the ops that this one leaves, or NULL
  const char *arm_profile;  // if that is not `profile`
  const char *fp32_in_code; // how a program does what its precision=fp32 does, or NULL
  const char *needs;        // besides the runtime; only a model can put it to the test
} ob_backend;

typedef struct ob_backend_option {
  const char *key;
  const char *value;
} ob_backend_option;

extern const ob_backend ob_backends[];
extern const size_t ob_backend_count;

// Each binding that a backend has, once. It ends with NULL.
const ob_binding **ob_bindings_all(ob_arena *arena);

const char *ob_binding_via(const ob_binding *binding); // "c" or "python"

// Whether the spec's via=, lib= and python= leave this binding open.
bool ob_backend_allows(const ob_backend_spec *spec, const ob_binding *binding);

bool ob_backend_names_library(const ob_backend *backend, const char *key);

const char *ob_backend_value(const ob_backend_spec *spec, const char *key); // NULL if not given

// Adds precision=fp32 to the spec's cures, for each cause that comes of a lower precision.
void ob_backend_add_precision_cures(ob_arena *arena, const char *in_code, ob_backend_spec *spec);

const ob_float_format *ob_lower_precision(const char *name); // fp16, bf16 or tf32; else NULL
