// The man page, in roff.
#include <string.h>

#include "backend/table.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/options.h"

typedef struct entry {
  const char *term, *meaning;
} entry;

static const entry statuses[] = {
    {"0", "identical, or rounding; reduce and fix wrote their result"},
    {"1", "a fault, or a fallback; reduce and fix wrote nothing"},
    {"2", "bad usage, unreadable input, a runtime that is not installed, or a lost device"},
    {"3", "inconclusive: a difference could not be judged, or nothing was compared"},
};

static const entry variables[] = {
    {"OPBLAME_PYTHON", "the Python whose packages hold the runtimes"},
    {"OPBLAME_DEVICE_FOLDER", "where a device keeps the runner and the models"},
    {"OPBLAME_FOLLOW_LINKS", "1 allows links that lead out of a folder of inputs or a dump"},
    {"OPBLAME_SIMD", "the instruction set of the oracle's kernels, such as scalar"},
    {"NO_COLOR", "if it is not empty, a terminal gets no colour either"},
    {"TMPDIR", "where temporary files go"},
};

// Escaped so that what is shown can be pasted into a shell, and no line is taken for a request.
static void print_line(const char *font, const char *text) {
  printf("\\&\\f%s", font);
  for (; *text; text++) {
    const char *escape = *text == '-'    ? "\\-"
                         : *text == '\\' ? "\\e"
                         : *text == '\'' ? "\\(aq"
                         : *text == '~'  ? "\\(ti"
                                         : NULL;
    fputs(escape ? escape : (char[]){*text, '\0'}, stdout);
  }
  puts("\\fR");
}

static void print_entry(const char *term, const char *meaning) {
  puts(".TP");
  print_line("B", term);
  print_line("R", meaning);
}

static void print_section(const char *title, const entry *entries, size_t count) {
  printf(".SH %s\n", title);
  for (size_t i = 0; i < count; i++) print_entry(entries[i].term, entries[i].meaning);
}

static void print_command(const ob_command *command, ob_arena *arena) {
  printf(".SS %s\n", command->name);
  print_entry(ob_help_line(command, command->usage, arena), command->summary);
  for (const ob_option *const *option = ob_options_list(command, arena); *option; option++)
    print_entry(ob_help_synopsis(*option, arena), (*option)->help);
  for (size_t i = 0; i < ob_help_example_count(command); i++) {
    puts(".PP");
    print_line("I", ob_arena_format(arena, "# %s", command->examples[i].purpose));
    puts(".br");
    print_line("R", ob_help_line(command, command->examples[i].words, arena));
  }
}

void ob_help_man_page(ob_arena *arena) {
  puts(".TH OPBLAME 1 \"\" \"opblame " OB_VERSION "\" \"User Commands\"\n"
       ".nh\n.ad l\n"
       ".SH NAME\n"
       "opblame \\- find the op where two runs of a neural network part, and why\n"
       ".SH SYNOPSIS\n"
       ".B opblame\n.I COMMAND\n.RI [ OPTIONS ]\n.br\n"
       ".B opblame \\-\\-version\n"
       ".SH DESCRIPTION\n"
       "opblame runs one TFLite or ONNX model in two places, and judges each op against its own\n"
       "implementation, the oracle. It tells rounding from defects, names the cause, and proves\n"
       "it by reproducing the wrong bytes.\n"
       ".SH COMMANDS");
  for (size_t i = 0; i < ob_command_count; i++) print_command(ob_commands[i], arena);
  puts(".SH BACKENDS");
  print_line("R", "A backend is NAME[:VARIANT][,key=value...][@PLACE], where the place is "
                  "ssh://[USER@]HOST[:PORT] or adb[://SERIAL].");
  for (size_t i = 0; i < ob_backend_count; i++)
    print_entry(ob_backends[i].usage, ob_backends[i].summary);
  print_section("EXIT STATUS", statuses, OB_COUNT(statuses));
  print_section("ENVIRONMENT", variables, OB_COUNT(variables));
}
