// Reads a FlexBuffer whose root is a map, which is how custom ops keep their options.
#pragma once

#include "graph/graph.h"

enum { OB_FLEX_MAX_SIZE = 1 << 12, OB_FLEX_MAX_ENTRIES = 32 };

// The map's numbers, booleans and strings; other values are left out.
// False if the bytes are no such map, or one past the limits above.
bool ob_flex_attributes(ob_arena *arena, ob_bytes bytes, ob_attribute **out_attributes,
                        size_t *out_count);

// The bytes that hold a key's integer; empty if there is none.
ob_bytes ob_flex_integer_bytes(ob_bytes bytes, const char *key);
