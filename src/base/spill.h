// Memory that an unnamed temporary file backs, so that the system can take it away and bring it
// back.
#pragma once

#include "base/memory.h"

// It lives as long as the arena's other blocks. From the heap, if $TMPDIR has no room.
OB_NONNULL void *ob_spill_alloc(ob_arena *arena, size_t size);

// Gives up the pages of all such memory. Its contents stay.
void ob_spill_evict(void);
