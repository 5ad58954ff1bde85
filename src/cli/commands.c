#include "cli/commands.h"

#include <string.h>
#include <unistd.h>

#include "base/choices.h"

extern const ob_command ob_command_diff, ob_command_record, ob_command_fix, ob_command_quant,
    ob_command_reduce, ob_command_place, ob_command_survey, ob_command_inspect, ob_command_backends,
    ob_command_explain, ob_command_completion, ob_command_help;

const ob_command *const ob_commands[] = {
    &ob_command_diff,     &ob_command_record,  &ob_command_fix,        &ob_command_quant,
    &ob_command_reduce,   &ob_command_place,   &ob_command_survey,     &ob_command_inspect,
    &ob_command_backends, &ob_command_explain, &ob_command_completion, &ob_command_help,
};
const size_t ob_command_count = OB_COUNT(ob_commands);

ob_error *ob_command_find(const char *name, const ob_command **out_command) {
  for (size_t i = 0; i < ob_command_count; i++) {
    *out_command = ob_commands[i];
    if (strcmp(name, ob_commands[i]->name) == 0) return NULL;
  }
  ob_choices known = {.typed = name};
  for (size_t i = 0; i < ob_command_count; i++)
    ob_choices_offer(&known, ob_commands[i]->name, ob_commands[i]->name);
  ob_choices_consider(&known, "--version", "--version");
  ob_choices_consider(&known, "compare", "diff");
  ob_error *error = ob_choices_fail("command", &known);
  if (!strpbrk(name, "./") || access(name, F_OK) != 0) return error;
  return ob_error_hint(error, "the command comes first, as in opblame diff MODEL --on BACKEND");
}
