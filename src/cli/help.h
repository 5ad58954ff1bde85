// What the program says about itself.
#pragma once

#include <stdio.h>

#include "cli/command.h"

void ob_help_overview(FILE *stream);
void ob_help_command(const ob_command *command, ob_arena *arena);
void ob_help_man_page(ob_arena *arena);

// Such as "-i, --input [NAME=]PATH".
const char *ob_help_synopsis(const ob_option *option, ob_arena *arena);
// The command's name and the words that follow it, if any.
const char *ob_help_line(const ob_command *command, const char *words, ob_arena *arena);
size_t ob_help_example_count(const ob_command *command);
