// --html, for the commands that take it.
#pragma once

#include "analysis/views/views.h"
#include "cli/command.h"

// NULL without --html. Otherwise ob_command_end_page must follow.
ob_views *ob_command_begin_page(const ob_options *options);

// Unless `error` is set, writes the page of the record that ob_command_write_json was given.
// Takes `error` and returns it, or its own. `views` may be NULL.
OB_MUST_USE ob_error *ob_command_end_page(const ob_options *options, ob_views *views,
                                          ob_error *error);
