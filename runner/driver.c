#include "driver.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const element_type element_types[] = {
    {"float32", 4, 1, 1},    {"int32", 4, 2, 6},    {"uint8", 1, 3, 2},    {"int64", 8, 4, 7},
    {"bool", 1, 6, 9},       {"int16", 2, 7, 5},    {"int8", 1, 9, 3},     {"float16", 2, 10, 10},
    {"float64", 8, 11, 11},  {"uint64", 8, 13, 13}, {"uint32", 4, 16, 12}, {"uint16", 2, 17, 4},
    {"bfloat16", 2, 19, 16},
};
const size_t element_type_count = COUNT(element_types);

const element_type *find_element_type(const char *name) {
  for (size_t i = 0; i < element_type_count; i++)
    if (strcmp(element_types[i].name, name) == 0) return &element_types[i];
  return NULL;
}

char *format_line(const char *format, ...) {
  char text[MAX_TEXT];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  char *line = allocate(strlen(text), 1);
  size_t length = 0;
  for (const char *next = text; *next; next++) {
    if (!strchr(" \t\r\n", *next))
      line[length++] = *next;
    else if (length && line[length - 1] != ' ')
      line[length++] = ' ';
  }
  if (length && line[length - 1] == ' ') line[length - 1] = '\0';
  return line;
}

static const char *copy_text(const char *text) {
  return text ? memcpy(allocate(strlen(text), 1), text, strlen(text)) : NULL;
}

void add_step(step_list *list, step item) {
  bool is_full = (list->count & (list->count - 1)) == 0;
  if (is_full) {
    step *items = allocate(2 * list->count + 1, sizeof *items);
    if (list->count) memcpy(items, list->items, list->count * sizeof *items);
    free(list->items);
    list->items = items;
  }
  item.executor = copy_text(item.executor);
  item.op = copy_text(item.op);
  item.name = copy_text(item.name);
  list->items[list->count++] = item;
}

const char *job_option(const job *task, const char *key, const char *fallback) {
  for (size_t i = 0; i < task->option_count; i++)
    if (strcmp(task->option_keys[i], key) == 0) return task->option_values[i];
  return fallback;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const named_port *)a)->name, ((const named_port *)b)->name);
}

static int compare_ports(const void *left, const void *right) {
  const named_port *a = left, *b = right;
  int order = compare_names(a, b);
  return order ? order : (a->position > b->position) - (a->position < b->position);
}

named_port *sort_ports(const port *ports, size_t count, bool by_tensor) {
  named_port *sorted = allocate(count, sizeof *sorted);
  for (size_t i = 0; i < count; i++)
    sorted[i] = (named_port){by_tensor ? ports[i].tensor_name : ports[i].name, i};
  qsort(sorted, count, sizeof *sorted, compare_ports);
  return sorted;
}

const named_port *find_port(const named_port *sorted, size_t count, const char *name) {
  return bsearch(&(named_port){name}, sorted, count, sizeof *sorted, compare_names);
}

bool repeats_a_name(const named_port *sorted, size_t count) {
  for (size_t i = 1; i < count; i++)
    if (compare_names(&sorted[i - 1], &sorted[i]) == 0) return true;
  return false;
}

size_t port_size(const port *tensor) {
  size_t size = tensor->type->size;
  for (int i = 0; i < tensor->shape.rank; i++) size *= (size_t)tensor->shape.dims[i];
  return size;
}

bool shape_equal(const shape *a, const shape *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool set_shape(port *tensor, const int64_t *dims, size_t rank) {
  if (rank > MAX_RANK)
    return fail(FAILURE_UNSUPPORTED, "'%s' has %zu dimensions", tensor->name, rank);
  tensor->shape.rank = (int)rank;
  for (size_t i = 0; i < rank; i++) {
    if (dims[i] < 0 || dims[i] > INT32_MAX)
      return fail(FAILURE_UNSUPPORTED, "a dimension of '%s' is out of range", tensor->name);
    tensor->shape.dims[i] = (int32_t)dims[i];
  }
  return true;
}

void widen_shape(const shape *narrow, int64_t out_dims[MAX_RANK]) {
  for (int i = 0; i < narrow->rank; i++) out_dims[i] = narrow->dims[i];
}

const char *bind_symbols(void *library, const symbol *symbols, size_t count) {
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(library, symbols[i].name);
    if (!address) return symbols[i].name;
    memcpy(symbols[i].pointer, &address, sizeof address);
  }
  return NULL;
}
