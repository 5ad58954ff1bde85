// Reads the lines that include/opblame_dump.h prints, amid any other text, as a dump.
#pragma once

#include "data/dump.h"

// Whether the path is a file that has such a line.
bool ob_console_log_is(const char *path);

// A damaged or lost line is an error, since it would look like a defect of the model.
OB_MUST_USE ob_error *ob_console_log_open(const char *path, const ob_model *model, size_t graph,
                                          const ob_dump_options *options, ob_dump **out_dump);
