#include "driver.h"

#include <dlfcn.h>
#include <string.h>

size_t port_size(const port *tensor) {
  size_t size = tensor->type->size;
  for (int i = 0; i < tensor->shape.rank; i++) size *= (size_t)tensor->shape.dims[i];
  return size;
}

bool shape_equal(const shape *a, const shape *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

const char *bind_symbols(void *library, const symbol *symbols, size_t count) {
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(library, symbols[i].name);
    if (!address) return symbols[i].name;
    memcpy(symbols[i].pointer, &address, sizeof address);
  }
  return NULL;
}
