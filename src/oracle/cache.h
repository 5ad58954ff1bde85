// What kernels derive from a node's constants once, such as packed weights. A machine shares one
// cache with its forks, and any number of threads may use it.
#pragma once

#include "graph/graph.h"

// The first member of whatever a kernel keeps. Once kept, it is only read.
typedef struct ob_prepared {
  ob_arena arena; // holds all of it, this struct too
  size_t size;    // roughly, in bytes
} ob_prepared;

typedef struct ob_cache ob_cache;
typedef struct ob_cache_slot ob_cache_slot;

ob_cache *ob_cache_create(const ob_model *model);
ob_cache *ob_cache_share(ob_cache *cache);
void ob_cache_release(ob_cache *cache); // once for each of the two above

ob_cache_slot *ob_cache_slot_of(ob_cache *cache, size_t graph, size_t node);

// These accept a NULL slot. A kernel checks that what it finds was made from the operands at hand.
const ob_prepared *ob_cache_find(ob_cache_slot *slot);

// If the slot is taken or the process's caches are full, `otherwise` takes over its memory.
void ob_cache_keep(ob_cache_slot *slot, ob_prepared *prepared, ob_arena *otherwise);
