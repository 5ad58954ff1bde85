#include "cli/help.h"

#include <string.h>

#include "cli/commands.h"
#include "cli/options.h"

enum { SYNOPSIS_WIDTH = 31 };

const char *ob_help_synopsis(const ob_option *option, ob_arena *arena) {
  return ob_arena_format(
      arena, "%s--%s%s%s", option->letter ? ob_arena_format(arena, "-%c, ", option->letter) : "",
      option->name, option->placeholder ? " " : "", option->placeholder ? option->placeholder : "");
}

const char *ob_help_line(const ob_command *command, const char *words, ob_arena *arena) {
  return ob_arena_format(arena, "opblame %s%s%s", command->name, *words ? " " : "", words);
}

size_t ob_help_example_count(const ob_command *command) {
  size_t count = 0;
  while (count < OB_MAX_EXAMPLES && command->examples[count].words) count++;
  return count;
}

void ob_help_overview(FILE *stream) {
  fputs("usage: opblame COMMAND [OPTIONS]\n"
        "run one model in two places, find the op where they part, and prove why\n\n",
        stream);
  for (size_t i = 0; i < ob_command_count; i++)
    fprintf(stream, "  %-12s%s\n", ob_commands[i]->name, ob_commands[i]->summary);
  fputs("\nexample: opblame diff model.tflite --on litert:xnnpack --ref tflm\n"
        "more: opblame help COMMAND; opblame --version\n"
        "exit status: 0 identical or rounding, 1 fault or fallback, 2 error, 3 inconclusive\n",
        stream);
}

void ob_help_command(const ob_command *command, ob_arena *arena) {
  printf("usage: %s\n%s\n", ob_help_line(command, command->usage, arena), command->summary);
  const ob_option *const *options = ob_options_list(command, arena);
  if (*options) puts("\noptions");
  bool takes_backend = false;
  for (; *options; options++) {
    int indent = (*options)->letter ? 2 : 6;
    printf("%*s%-*s %s\n", indent, "", SYNOPSIS_WIDTH - indent, ob_help_synopsis(*options, arena),
           (*options)->help);
    takes_backend |= ob_option_takes(*options, "BACKEND");
  }
  if (takes_backend)
    puts("\nA BACKEND is NAME[:VARIANT][,key=value...][@PLACE]; opblame backends lists them.");
  puts("\nexamples");
  for (size_t i = 0; i < ob_help_example_count(command); i++)
    printf("  # %s\n  %s\n", command->examples[i].purpose,
           ob_help_line(command, command->examples[i].words, arena));
}

typedef struct help_options {
  bool is_man_page;
} help_options;

static const help_options defaults = {0};

static const ob_option own_options[] = {
    {"man", 0, OB_OPTION_FLAG, offsetof(help_options, is_man_page), NULL,
     "print the man page of all commands"},
};

static ob_error *run_help(const ob_options *options, int *out_status) {
  *out_status = OB_EXIT_PASS;
  const ob_command *command = NULL;
  if (options->operand_count) OB_TRY(ob_command_find(options->operands[0], &command));
  if (((const help_options *)options->own)->is_man_page)
    ob_help_man_page(options->arena);
  else if (command)
    ob_help_command(command, options->arena);
  else
    ob_help_overview(stdout);
  return NULL;
}

static const char *command_at(size_t index) {
  return index < ob_command_count ? ob_commands[index]->name : NULL;
}

const ob_command ob_command_help = {
    "help",
    "[COMMAND]",
    "show a command's options, with examples",
    run_help,
    .max_operands = 1,
    .operand_at = command_at,
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"the same as opblame diff --help", "diff"},
                 {"read the man page without installing it", "--man | man -l -"}},
};
