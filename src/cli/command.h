// The command line: parsed options, the commands, and what they share.
#pragma once

#include "data/samples.h"
#include "report/json_value.h"

enum { OB_EXIT_PASS = 0, OB_EXIT_FAIL = 1, OB_EXIT_ERROR = 2, OB_EXIT_INCONCLUSIVE = 3 };

typedef struct ob_options {
  ob_arena *arena; // lives as long as the command
  const char *model;
  const char *cause; // or NULL
  const char *on;
  const char *ref;
  const char *signature;
  const char *json; // a path, "-" for stdout (and then nothing else goes there), or NULL
  ob_sample_options samples;
  size_t threads; // 0 if not given
  double timeout;
  size_t max_judged;
  size_t max_flips; // SIZE_MAX if not given
  bool exact;
  bool verbose;
} ob_options;

// A command prints its own result. An error is printed for it, and gives OB_EXIT_ERROR.
typedef ob_error *ob_command_run(const ob_options *options, int *out_status);
ob_command_run ob_command_diff, ob_command_inspect, ob_command_backends, ob_command_explain;

// Whether stdout is free for text.
bool ob_command_prints_text(const ob_options *options);

// Writes `json` where --json says, if it was given, and releases it.
OB_MUST_USE ob_error *ob_command_write_json(const ob_options *options, json_t *json);
