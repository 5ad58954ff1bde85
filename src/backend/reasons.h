// What a runtime's own words say about a failure.
#pragma once

#include "base/memory.h"

// The first line of a log that is more than routine, else its last warning, else NULL.
const char *ob_log_find_reason(ob_arena *arena, const char *log);

// Many kernels look at their types only when they first run.
bool ob_sounds_like_refusal(const char *text);
