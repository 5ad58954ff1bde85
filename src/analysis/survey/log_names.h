// Which device a log is from, going by its path.
#pragma once

#include "base/memory.h"

// `below` is the log's path from the folder that the user named. Its folders name the device, or
// else its file does, without the words that stand for a backend, the model or a log. "" if that
// leaves nothing. `model` may be NULL.
const char *ob_device_from_path(const char *below, const char *model, ob_arena *arena);
