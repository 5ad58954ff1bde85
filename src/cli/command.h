// What a command declares about itself, the options it is given, and what all commands share.
#pragma once

#include "data/samples.h"
#include "report/json_value.h"

enum { OB_EXIT_PASS = 0, OB_EXIT_FAIL = 1, OB_EXIT_ERROR = 2, OB_EXIT_INCONCLUSIVE = 3 };

// Groups of the options that several commands take, as bits; options.c has their rows.
enum {
  OB_TAKES_ON = 1 << 0,                          // --on
  OB_TAKES_REF = 1 << 1,                         // --ref, --ref-launcher, --max-judged
  OB_TAKES_SAMPLES = 1 << 2,                     // -i, --samples, --seed, and those for images
  OB_TAKES_ENTRY = 1 << 3,                       // --signature, --shape
  OB_TAKES_RUNTIME = 1 << 4,                     // --threads, --memory, --timeout
  OB_TAKES_OUTPUT = 1 << 5,                      // --json, -v
  OB_TAKES_REPORTS = 1 << 6,                     // --html, --html-no-tensors, --junit
  OB_TAKES_NODE_DATA = 1 << 7,                   // --node-data
  OB_RUNS_BACKENDS = OB_TAKES_ON | OB_TAKES_REF, // --launcher comes with either
};

typedef struct ob_options {
  ob_arena *arena; // lives as long as the command
  const char *const *operands;
  size_t operand_count;
  const char *model; // the first operand, or NULL
  const void *own;   // the command's own options: a copy of its `defaults`, filled in
  const char *on;    // --launcher is part of it already, and of each of a command's own --on
  const char *ref;
  const char *launcher, *ref_launcher;
  const char *signature;
  // Each is a path, "-" for stdout (and then nothing else goes there), or NULL.
  const char *json, *html, *junit, *node_data;
  bool html_no_tensors;
  bool is_stdout_taken; // by one of the outputs
  ob_sample_options samples;
  size_t threads; // 0 if not given
  double timeout;
  size_t max_judged;
  size_t memory; // in MB; 0 if not given
  bool verbose;
  json_t **record; // where ob_command_write_json leaves the record, for ob_command_conclude
} ob_options;

// With the type of its field.
typedef enum ob_option_type {
  OB_OPTION_FLAG,     // bool
  OB_OPTION_TEXT,     // const char *, NULL by default; if it names a file, nothing overwrites that
  OB_OPTION_LIST,     // the same, repeatable: const char *const *, and then a size_t count
  OB_OPTION_OUTPUT,   // const char *, NULL by default: a file that the command writes
  OB_OPTION_FOLDER,   // the same, for a folder that it makes
  OB_OPTION_COUNT,    // size_t
  OB_OPTION_POSITIVE, // size_t, above 0
  OB_OPTION_SEED,     // uint64_t
  OB_OPTION_SECONDS,  // double, above 0
} ob_option_type;

typedef struct ob_option {
  const char *name;
  char letter; // or 0
  ob_option_type type;
  size_t field; // an offset
  const char *placeholder;
  const char *help;
} ob_option;

typedef struct ob_example {
  const char *purpose;
  const char *words; // what follows the command's name
} ob_example;

enum { OB_MAX_EXAMPLES = 4 };

// Each command's file defines one, and commands.c lists it.
typedef struct ob_command {
  const char *name;
  const char *usage; // what follows the name
  const char *summary;
  // Prints its own result. An error is printed for it, and gives OB_EXIT_ERROR.
  ob_error *(*run)(const ob_options *options, int *out_status);
  unsigned groups;
  size_t min_operands, max_operands;
  const char *needs; // the operands in words, if there must be some: "a model file"
  const char *(*operand_at)(size_t index); // if they are words, each; NULL past the last
  const ob_option *options;
  size_t option_count;
  const void *defaults; // the struct that the fields of `options` lie in
  size_t defaults_size;
  ob_example examples[OB_MAX_EXAMPLES];
} ob_command;

#define OB_OWN_OPTIONS(rows, values)                                                               \
  .options = (rows), .option_count = OB_COUNT(rows), .defaults = &(values),                        \
  .defaults_size = sizeof(values)

// Whether stdout is free for text.
bool ob_command_prints_text(const ob_options *options);

// Writes one output to `path`, whole or not at all, or to stdout if that is "-".
OB_MUST_USE ob_error *ob_command_write(const char *path, const ob_buffer *content);

// Writes `json` where --json says, if it was given, and takes it.
OB_MUST_USE ob_error *ob_command_write_json(const ob_options *options, json_t *json);

// Writes what is rendered from the record and the outcome. Takes `error` and returns it, or its
// own.
OB_MUST_USE ob_error *ob_command_conclude(const ob_options *options, const char *command,
                                          int status, ob_error *error);
