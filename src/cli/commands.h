// The table of commands, from which the help, the man page and the completions are all made.
#pragma once

#include "cli/command.h"

extern const ob_command *const ob_commands[];
extern const size_t ob_command_count;

OB_MUST_USE ob_error *ob_command_find(const char *name, const ob_command **out_command);
