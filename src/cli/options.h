// From the words of the command line to ob_options, and the help that describes them.
#pragma once

#include <stdio.h>

#include "cli/command.h"

// Groups of options, as bits.
enum {
  OB_TAKES_MODEL = 1 << 0,
  OB_TAKES_RUN = 1 << 1,
  OB_TAKES_OUTPUT = 1 << 2,
  OB_TAKES_CAUSE = 1 << 3
};

// `argv[0]` is the command's name. Sets *out_wants_help on --help.
OB_MUST_USE ob_error *ob_options_parse(int argc, char **argv, unsigned groups, ob_options *options,
                                       bool *out_wants_help);
void ob_options_print_help(FILE *stream, unsigned groups);
