// Picks the command, and turns its error into a message and an exit status.
#include <string.h>

#include "base/parallel.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"
#include "cli/signals.h"
#include "report/terminal.h"

static ob_error *run_command(const ob_command *chosen, int argc, char **argv, ob_arena *arena,
                             int *out_status) {
  json_t *record = NULL;
  ob_options options = {arena, .record = &record};
  bool wants_help = false;
  ob_error *misuse = ob_options_parse(chosen, argc, argv, &options, &wants_help);
  if (misuse)
    return misuse->hint ? misuse : ob_error_hint(misuse, "see opblame %s --help", chosen->name);
  if (wants_help) {
    ob_help_command(chosen, arena);
    return NULL;
  }
  ob_parallel_start(options.threads);
  ob_error *error = chosen->run(&options, out_status);
  ob_parallel_stop();
  return ob_command_conclude(&options, chosen->name, *out_status, error);
}

static ob_error *dispatch(int argc, char **argv, ob_arena *arena, int *out_status) {
  if (argc < 2) {
    ob_help_overview(stderr);
    *out_status = OB_EXIT_ERROR;
    return NULL;
  }
  const char *word = argv[1];
  if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
    puts("opblame " OB_VERSION);
    return NULL;
  }
  bool is_help = strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
  const ob_command *chosen;
  OB_TRY(ob_command_find(is_help ? "help" : word, &chosen));
  return run_command(chosen, argc - 1, argv + 1, arena, out_status);
}

static void print_error(const ob_error *error, ob_arena *arena) {
  ob_style style = ob_style_for(stderr);
  fprintf(stderr, "%serror%s: %s\n", style.bad, style.plain,
          ob_text_printable(arena, error->message));
  if (error->hint) fprintf(stderr, "  next: %s\n", ob_text_printable(arena, error->hint));
  if (error->log) ob_print_log(stderr, error->log);
}

int main(int argc, char **argv) {
  ob_signals_install();
  ob_memory_start();
  ob_arena arena = {0};
  int status = OB_EXIT_PASS;
  ob_error *error = dispatch(argc, argv, &arena, &status);
  if (!error && (fflush(stdout) != 0 || ferror(stdout)))
    error = ob_error_hint(ob_fail(OB_ERROR_IO, "can't write to stdout"),
                          "make room, or let the program that reads it read to the end");
  if (error) {
    print_error(error, &arena);
    status = OB_EXIT_ERROR;
  }
  ob_error_destroy(error);
  ob_arena_clear(&arena);
  return status;
}
