// From the words of the command line to ob_options.
#pragma once

#include "cli/command.h"

// `argv[0]` is the command's name. Sets *out_wants_help on --help.
OB_MUST_USE ob_error *ob_options_parse(const ob_command *command, int argc, char **argv,
                                       ob_options *options, bool *out_wants_help);

// The shared options that a command takes, then its own; it ends with NULL.
const ob_option *const *ob_options_list(const ob_command *command, ob_arena *arena);

// Whether this is part of its placeholder, such as "BACKEND" or "PATH".
bool ob_option_takes(const ob_option *option, const char *kind);
