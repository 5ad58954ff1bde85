// From the words of the command line to ob_options, and the help that describes them.
#pragma once

#include <stdio.h>

#include "cli/command.h"

// `argv[0]` is the command's name. Sets *out_wants_help on --help.
OB_MUST_USE ob_error *ob_options_parse(const ob_command *command, int argc, char **argv,
                                       ob_options *options, bool *out_wants_help);
void ob_options_print_help(FILE *stream, const ob_command *command, ob_options *options);
