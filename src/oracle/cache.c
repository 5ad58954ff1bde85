#include "oracle/cache.h"

#include <stdatomic.h>
#include <stdlib.h>

// For all caches together, so that memory does not grow with the model.
enum { MOST_BYTES = 64 << 20 };

static atomic_size_t kept_bytes;

struct ob_cache_slot {
  ob_prepared *_Atomic prepared;
};

struct ob_cache {
  atomic_size_t users;
  size_t *first_slots; // per graph, and then the end
  ob_cache_slot *slots;
  size_t slot_count;
};

ob_cache *ob_cache_create(const ob_model *model) {
  ob_cache *cache = ob_alloc(1, sizeof *cache);
  atomic_init(&cache->users, 1);
  cache->first_slots = ob_alloc(model->graph_count + 1, sizeof *cache->first_slots);
  for (size_t graph = 0; graph < model->graph_count; graph++) {
    cache->first_slots[graph] = cache->slot_count;
    cache->slot_count += model->graphs[graph].node_count;
  }
  cache->first_slots[model->graph_count] = cache->slot_count;
  cache->slots = ob_alloc(cache->slot_count, sizeof *cache->slots);
  return cache;
}

ob_cache *ob_cache_share(ob_cache *cache) {
  cache->users++;
  return cache;
}

void ob_cache_release(ob_cache *cache) {
  if (--cache->users) return;
  for (size_t i = 0; i < cache->slot_count; i++) {
    ob_prepared *prepared = cache->slots[i].prepared;
    if (!prepared) continue;
    kept_bytes -= prepared->size;
    ob_arena arena = prepared->arena;
    ob_arena_clear(&arena);
  }
  free(cache->slots);
  free(cache->first_slots);
  free(cache);
}

ob_cache_slot *ob_cache_slot_of(ob_cache *cache, size_t graph, size_t node) {
  size_t slot = cache->first_slots[graph] + node;
  return slot < cache->first_slots[graph + 1] ? &cache->slots[slot] : NULL;
}

const ob_prepared *ob_cache_find(ob_cache_slot *slot) {
  return slot ? slot->prepared : NULL;
}

void ob_cache_keep(ob_cache_slot *slot, ob_prepared *prepared, ob_arena *otherwise) {
  ob_prepared *none = NULL;
  size_t total = atomic_fetch_add(&kept_bytes, prepared->size) + prepared->size;
  if (total <= MOST_BYTES && slot &&
      atomic_compare_exchange_strong(&slot->prepared, &none, prepared))
    return;
  kept_bytes -= prepared->size;
  ob_arena_take(otherwise, &prepared->arena);
}
