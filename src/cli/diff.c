#include "analysis/diff.h"

#include "cli/command.h"
#include "report/json.h"
#include "report/terminal.h"
#include "report/text.h"

static int exit_status(const ob_record *record, const ob_options *options) {
  switch (record->verdict) {
    case OB_VERDICT_IDENTICAL: return OB_EXIT_PASS;
    case OB_VERDICT_ROUNDING:
      return options->exact || record->samples_flipped > options->max_flips ? OB_EXIT_FAIL
                                                                            : OB_EXIT_PASS;
    case OB_VERDICT_INCONCLUSIVE: return OB_EXIT_INCONCLUSIVE;
    default: return OB_EXIT_FAIL;
  }
}

// Runtimes' chatter would tear the bar apart.
static void no_progress(const char *stage, size_t done, size_t total) {
  (void)stage, (void)done, (void)total;
}

ob_error *ob_command_diff(const ob_options *options, int *out_status) {
  if (!options->on)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "diff needs a backend to test"),
        "add --on BACKEND, such as --on litert:xnnpack; opblame backends lists them");
  ob_diff_options diff = {
      .model = options->model,
      .backends = {options->on, options->ref ? options->ref : "oracle"},
      .signature = options->signature,
      .samples = options->samples,
      .max_judged = options->max_judged,
      .threads = (int)options->threads,
      .timeout = options->timeout,
      .verbose = options->verbose,
      .progress = options->verbose ? no_progress : ob_progress,
  };
  ob_record record;
  OB_TRY(ob_diff(&diff, options->arena, &record));
  if (ob_command_prints_text(options)) ob_record_print(stdout, &record, options->verbose);
  *out_status = exit_status(&record, options);
  return ob_command_write_json(options, ob_record_json(&record));
}
