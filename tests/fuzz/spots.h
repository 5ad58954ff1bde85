// The numbers in a model that are worth changing, and how to change one.
#pragma once

#include "base/random.h"
#include "graph/array.h"

// Equal numbers of one role often change together, so that the model stays consistent.
typedef enum fuzz_role { FUZZ_OTHER, FUZZ_DIMENSION, FUZZ_TYPE } fuzz_role;

static inline size_t fuzz_below(ob_random *random, size_t limit) {
  return (size_t)(ob_random_bits(random) % limit);
}

// Notes the first few of `count` numbers in `spots`. They need not be aligned.
void fuzz_spots_add(ob_buffer *spots, void *first, size_t count, ob_dtype dtype, fuzz_role role);

// Changes one of them, and clears `spots`.
void fuzz_spots_mutate(ob_buffer *spots, ob_random *random);

// Fills `to` with the bytes of `from`, repeated; with ones if there are none.
void fuzz_repeat(ob_bytes from, uint8_t *to, size_t size);
