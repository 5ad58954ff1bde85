// A folder for a local runner's temporary files. The host removes it, since the runner may crash.
#pragma once

#include "base/memory.h"

const char *ob_scratch_create(ob_arena *arena); // NULL if that fails
void ob_scratch_remove(const char *folder);
