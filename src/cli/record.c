#include "analysis/record/record.h"

#include <string.h>

#include "base/text.h"
#include "cli/diff_options.h"
#include "report/terminal.h"

typedef struct record_options {
  const char *output;
} record_options;

static const record_options defaults = {0};

static const ob_option own_options[] = {
    {"output", 'o', OB_OPTION_OUTPUT, offsetof(record_options, output), "TRACE.npz",
     "the trace to write"},
};

static ob_error *check_usage(const ob_options *options, const char *path) {
  if (!options->on)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "record needs a backend"),
                         "add --on BACKEND; opblame backends lists them");
  if (!path || strcmp(path, "-") == 0)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "record needs a file to write"),
                         "add -o TRACE.npz");
  if (strncmp(options->on, "dump:", 5) == 0)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "a dump is recorded already"),
                         "give it to opblame diff, or name a backend that runs the model");
  return NULL;
}

static void print_result(const ob_options *options, const char *path, const ob_record *record,
                         size_t tensors) {
  ob_arena *arena = options->arena;
  printf("wrote %s: %zu sample%s of %s, with %zu exposed tensor%s each\n",
         ob_text_printable(arena, path), record->samples, ob_plural(record->samples),
         ob_text_printable(arena, record->sides[OB_ROLE_TARGET].label), tensors,
         ob_plural(tensors));
  ob_print_field(stdout, ob_verdict_names[record->verdict], record->summary);
  const char *signature =
      options->signature
          ? ob_arena_format(arena, " --signature %s", ob_text_shell_word(arena, options->signature))
          : "";
  printf("  next: %s\n",
         ob_text_printable(
             arena,
             ob_arena_format(
                 arena, "opblame diff %s --on %s%s", ob_text_shell_word(arena, options->model),
                 ob_text_shell_word(arena, ob_arena_format(arena, "dump:%s", path)), signature)));
}

static ob_error *run_record(const ob_options *options, int *out_status) {
  const char *path = ((const record_options *)options->own)->output;
  OB_TRY(check_usage(options, path));
  ob_diff_options diff = ob_command_diff_options(options);
  ob_record record;
  json_t *manifest;
  OB_TRY(ob_record_trace(&diff, path, options->arena, &record, &manifest));
  if (ob_command_prints_text(options))
    print_result(options, path, &record, json_array_size(json_object_get(manifest, "tensors")));
  *out_status = OB_EXIT_PASS;
  json_object_del(manifest, "cuts");
  return ob_command_write_json(
      options,
      ob_json_report("record", json_pack("{so ss sI so}", "trace", ob_json_text(path), "verdict",
                                         ob_verdict_names[record.verdict], "samples",
                                         (json_int_t)record.samples, "manifest", manifest)));
}

const ob_command ob_command_record = {
    "record",
    "MODEL --on BACKEND -o TRACE.npz",
    "capture a backend's tensors now, to analyse them elsewhere",
    run_record,
    OB_TAKES_ON | OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME | OB_TAKES_OUTPUT,
    .min_operands = 1,
    .max_operands = 1,
    .needs = "a model file",
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"capture a runtime's tensors; diff reads them with --on dump:trace.npz",
                  "model.tflite --on litert:xnnpack -i samples.npy -o trace.npz"}},
};
