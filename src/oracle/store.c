#include "oracle/store.h"

#include <stdlib.h>
#include <string.h>

struct ob_store_entry {
  char *name;
  ob_array value;
  ob_arena arena;
};

void ob_store_clear(ob_store *store) {
  for (size_t i = 0; i < store->count; i++) {
    free(store->entries[i].name);
    ob_arena_clear(&store->entries[i].arena);
  }
  free(store->entries);
  *store = (ob_store){0};
}

ob_store ob_store_copy(const ob_store *store) {
  ob_store copy = {ob_alloc(store->count, sizeof *copy.entries), store->count};
  for (size_t i = 0; i < store->count; i++) {
    copy.entries[i].name = ob_format("%s", store->entries[i].name);
    copy.entries[i].value = ob_array_copy(&copy.entries[i].arena, &store->entries[i].value);
  }
  return copy;
}

int32_t ob_store_handle(ob_store *store, const char *name) {
  for (size_t i = 0; i < store->count; i++)
    if (strcmp(store->entries[i].name, name) == 0) return (int32_t)i;
  store->entries = ob_realloc(store->entries, store->count + 1, sizeof *store->entries);
  store->entries[store->count] = (struct ob_store_entry){ob_format("%s", name)};
  return (int32_t)store->count++;
}

static bool is_valid(const ob_store *store, int32_t handle) {
  return handle >= 0 && (size_t)handle < store->count;
}

const ob_array *ob_store_read(const ob_store *store, int32_t handle) {
  if (!is_valid(store, handle) || !store->entries[handle].value.data) return NULL;
  return &store->entries[handle].value;
}

bool ob_store_write(ob_store *store, int32_t handle, const ob_array *value) {
  if (!is_valid(store, handle)) return false;
  struct ob_store_entry *entry = &store->entries[handle];
  ob_arena old = entry->arena; // `value` may live in it
  entry->arena = (ob_arena){0};
  entry->value = ob_array_copy(&entry->arena, value);
  ob_arena_clear(&old);
  return true;
}
