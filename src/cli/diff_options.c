#include "cli/diff_options.h"

#include "report/terminal.h"

// Runtimes' chatter would tear the bar apart.
static void no_progress(const char *stage, size_t done, size_t total) {
  (void)stage, (void)done, (void)total;
}

ob_diff_options ob_command_diff_options(const ob_options *options) {
  return (ob_diff_options){
      .model = options->model,
      .backends = {options->on, options->ref ? options->ref : "oracle"},
      .signature = options->signature,
      .samples = options->samples,
      .max_judged = options->max_judged,
      .memory = options->memory,
      .threads = (int)options->threads,
      .timeout = options->timeout,
      .verbose = options->verbose,
      .progress = options->verbose ? no_progress : ob_progress,
  };
}
