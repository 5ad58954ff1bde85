// Named arrays that outlive a run: variables and state tensors.
#pragma once

#include "graph/array.h"

// Start it as {0}.
typedef struct ob_store {
  struct ob_store_entry *entries;
  size_t count;
} ob_store;

void ob_store_clear(ob_store *store);
ob_store ob_store_copy(const ob_store *store);

int32_t ob_store_handle(ob_store *store, const char *name);           // adds the name if it is new
const ob_array *ob_store_read(const ob_store *store, int32_t handle); // NULL if never written
bool ob_store_write(ob_store *store, int32_t handle, const ob_array *value); // false: bad handle
