// For the commands that run a diff.
#pragma once

#include "analysis/diff.h"
#include "cli/command.h"

ob_diff_options ob_command_diff_options(const ob_options *options);
