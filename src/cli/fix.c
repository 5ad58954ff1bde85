#include "analysis/fix/fix.h"

#include <string.h>

#include "cli/diff_options.h"

typedef struct fix_options {
  const char *output;
  double budget;
} fix_options;

static const fix_options defaults = {.budget = 1800};

static const ob_option own_options[] = {
    {"output", 'o', OB_OPTION_OUTPUT, offsetof(fix_options, output), "NEW_MODEL",
     "the model to write"},
    {"budget", 0, OB_OPTION_SECONDS, offsetof(fix_options, budget), "SECONDS",
     "start nothing new after this long (default 1800)"},
};

static ob_error *check_usage(const ob_options *options, const char *path) {
  if (!options->on)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "fix needs the backend that gets the model wrong"),
                         "add --on BACKEND; opblame backends lists them");
  if (!path || strcmp(path, "-") == 0)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "fix needs a file to write"),
                         "add -o NEW_MODEL, with the name of a file");
  return NULL;
}

static ob_error *run_fix(const ob_options *options, int *out_status) {
  const fix_options *own = options->own;
  OB_TRY(check_usage(options, own->output));
  ob_fix_options fix = {ob_command_diff_options(options), own->output, own->budget};
  ob_fix_record record;
  OB_TRY(ob_fix(&fix, options->arena, &record));
  if (ob_command_prints_text(options)) ob_fix_print(stdout, &record);
  *out_status = record.written ? OB_EXIT_PASS : OB_EXIT_FAIL;
  return ob_command_write_json(options, ob_fix_json(&record));
}

const ob_command ob_command_fix = {
    "fix",
    "MODEL --on BACKEND -o NEW_MODEL",
    "rewrite a model around a backend's faults, and verify it there",
    run_fix,
    OB_TAKES_ON | OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME | OB_TAKES_OUTPUT,
    .min_operands = 1,
    .max_operands = 1,
    .needs = "a model file",
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"work around a GPU delegate's fault",
                  "model.tflite --on litert:gpu -o fixed.tflite"}},
};
