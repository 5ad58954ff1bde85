// Makes one dimension of a sketch smaller, and with it whatever else must follow.
#pragma once

#include "analysis/reduce/sketch.h"

// A number that sets a size: a dimension of an input, a constant or a state; or an entry of a
// constant or an attribute that states one.
typedef struct ob_size {
  enum { OB_SIZE_AXIS, OB_SIZE_ENTRY, OB_SIZE_ATTRIBUTE } type;
  int32_t owner;    // a tensor, or for an attribute a node
  size_t attribute; // its place in the node
  size_t position;
  int64_t value;
} ob_size;

bool ob_size_is_same(const ob_size *a, const ob_size *b); // whatever their values

// Where the fault shows: the part of each tensor that leads there is the one to keep.
typedef struct ob_focus {
  ob_shape shape, position; // of an output, and of its worst value
} ob_focus;

// Those above 1 of one member, or with OB_ABSENT of all.
ob_size *ob_sizes_list(const ob_sketch *sketch, int32_t node, ob_arena *arena, size_t *out_count);

// A fork in which the size is `value`, and that the oracle can run; or NULL. With `moves_equals`,
// all sizes that equal it change too.
ob_sketch *ob_sketch_resized(ob_sketch *sketch, const ob_size *size, int64_t value,
                             bool moves_equals, const ob_focus *focus);
