// Picks the command, and turns its error into a message and an exit status.
#include <malloc.h>
#include <string.h>

#include "base/parallel.h"
#include "base/text.h"
#include "cli/options.h"
#include "report/terminal.h"

extern const ob_command ob_command_diff;
extern const ob_command ob_command_record;
extern const ob_command ob_command_fix;
extern const ob_command ob_command_quant;
extern const ob_command ob_command_reduce;
extern const ob_command ob_command_place;
extern const ob_command ob_command_survey;
extern const ob_command ob_command_inspect;
extern const ob_command ob_command_backends;
extern const ob_command ob_command_explain;

static const ob_command *const commands[] = {
    &ob_command_diff,     &ob_command_record,  &ob_command_fix,    &ob_command_quant,
    &ob_command_reduce,   &ob_command_place,   &ob_command_survey, &ob_command_inspect,
    &ob_command_backends, &ob_command_explain,
};

static void print_overview(FILE *stream) {
  fputs("usage: opblame COMMAND [OPTIONS]\n\n", stream);
  for (size_t i = 0; i < OB_COUNT(commands); i++)
    fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
  fputs("\nexample: opblame diff model.tflite --on litert:xnnpack --ref tflm\n"
        "exit status: 0 identical or rounding, 1 fault or fallback, 2 error, 3 inconclusive\n",
        stream);
}

static ob_error *run_command(const ob_command *chosen, int argc, char **argv, ob_arena *arena,
                             int *out_status) {
  json_t *record = NULL;
  ob_options options = {arena, .record = &record};
  bool wants_help = false;
  ob_error *misuse = ob_options_parse(chosen, argc, argv, &options, &wants_help);
  if (misuse)
    return misuse->hint ? misuse : ob_error_hint(misuse, "see opblame %s --help", chosen->name);
  if (wants_help) {
    printf("usage: opblame %s %s\n%s\n\n", chosen->name, chosen->usage, chosen->summary);
    ob_options_print_help(stdout, chosen, &options);
    puts("\nexamples");
    for (const ob_example *at = chosen->examples;
         at < chosen->examples + OB_MAX_EXAMPLES && at->words; at++)
      printf("  # %s\n  opblame %s %s\n", at->purpose, chosen->name, at->words);
    return NULL;
  }
  ob_parallel_start(options.threads);
  ob_error *error = chosen->run(&options, out_status);
  ob_parallel_stop();
  return ob_command_conclude(&options, chosen->name, *out_status, error);
}

static ob_error *dispatch(int argc, char **argv, ob_arena *arena, int *out_status) {
  if (argc < 2) {
    print_overview(stderr);
    *out_status = OB_EXIT_ERROR;
    return NULL;
  }
  const char *word = argv[1];
  for (size_t i = 0; i < OB_COUNT(commands); i++)
    if (strcmp(word, commands[i]->name) == 0)
      return run_command(commands[i], argc - 1, argv + 1, arena, out_status);
  if (strcmp(word, "--version") == 0)
    puts("opblame " OB_VERSION);
  else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
    print_overview(stdout);
  else
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "there is no command '%s'", word),
                         "see opblame --help");
  return NULL;
}

static void print_error(const ob_error *error, ob_arena *arena) {
  ob_style style = ob_style_for(stderr);
  fprintf(stderr, "%serror%s: %s\n", style.bad, style.plain,
          ob_text_printable(arena, error->message));
  if (error->hint) fprintf(stderr, "  next: %s\n", ob_text_printable(arena, error->hint));
  if (error->log) ob_print_log(stderr, error->log);
}

int main(int argc, char **argv) {
  // Tensors come and go all the time; handing each back to the kernel costs a fault per page.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  ob_arena arena = {0};
  int status = OB_EXIT_PASS;
  ob_error *error = dispatch(argc, argv, &arena, &status);
  if (!error && (fflush(stdout) != 0 || ferror(stdout)))
    error = ob_fail(OB_ERROR_IO, "can't write to stdout");
  if (error) {
    print_error(error, &arena);
    status = OB_EXIT_ERROR;
  }
  ob_error_destroy(error);
  ob_arena_clear(&arena);
  return status;
}
