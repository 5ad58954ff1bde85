#include "formats/tflite/flatbuffer.h"

#include <inttypes.h>
#include <string.h>

// The charges are about what each element takes in memory once decoded.
enum { BUDGET_BASE = 8 << 20, BUDGET_PER_BYTE = 32, NUMBER_COST = 8, TABLE_COST = 256 };

ob_flat ob_flat_open(ob_bytes bytes) {
  return (ob_flat){bytes, BUDGET_BASE + (uint64_t)BUDGET_PER_BYTE * bytes.size};
}

static void refuse(ob_flat *file, ob_flat_problem problem, uint64_t at) {
  if (file->problem) return;
  file->problem = problem;
  file->problem_at = at;
}

ob_error *ob_flat_error(const ob_flat *file) {
  switch (file->problem) {
    case OB_FLAT_FINE: return NULL;
    case OB_FLAT_PAST_END:
      return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                   "the file is truncated or damaged: it has %zu bytes, but refers "
                                   "to data that ends at byte %" PRIu64,
                                   file->bytes.size, file->problem_at),
                           "copy or download the model again, and compare the sizes");
    case OB_FLAT_MALFORMED:
      return ob_fail(OB_ERROR_DATA, "the table or string at byte %" PRIu64 " is malformed",
                     file->problem_at);
    default:
      return ob_fail(OB_ERROR_DATA,
                     "its tables share so much that they unfold past the limit of %d MiB plus %d "
                     "times the file's size",
                     BUDGET_BASE >> 20, BUDGET_PER_BYTE);
  }
}

bool ob_flat_charge(ob_flat *file, uint64_t cost) {
  if (cost > file->budget)
    refuse(file, OB_FLAT_OVER_BUDGET, 0);
  else
    file->budget -= cost;
  return !file->problem;
}

ob_bytes ob_flat_range(ob_flat *file, uint64_t at, uint64_t size) {
  uint64_t end = size > UINT64_MAX - at ? UINT64_MAX : at + size;
  if (end > file->bytes.size) refuse(file, OB_FLAT_PAST_END, end);
  return file->problem ? (ob_bytes){0} : (ob_bytes){file->bytes.data + at, (size_t)size};
}

int64_t ob_flat_integer_at(ob_flat *file, uint64_t at, ob_dtype dtype) {
  ob_bytes stored = ob_flat_range(file, at, ob_dtypes[dtype].size);
  if (!stored.size) return 0;
  uint64_t bits = 0;
  memcpy(&bits, stored.data, stored.size);
  if (dtype == OB_BOOL) return bits != 0;
  uint64_t sign = ob_dtypes[dtype].min < 0 ? UINT64_C(1) << (8 * stored.size - 1) : 0;
  return (int64_t)((bits ^ sign) - sign);
}

static size_t follow(ob_flat *file, size_t field) {
  uint64_t offset = (uint64_t)ob_flat_integer_at(file, field, OB_UINT32);
  if (offset == 0) refuse(file, OB_FLAT_MALFORMED, field);
  return ob_flat_range(file, field + offset, 4).size ? field + (size_t)offset : 0;
}

static ob_flat_table open_table(ob_flat *file, size_t at) {
  if (!at) return (ob_flat_table){file};
  int64_t vtable = (int64_t)at - ob_flat_integer_at(file, at, OB_INT32);
  if (vtable < 0) refuse(file, OB_FLAT_MALFORMED, at);
  int64_t vtable_size = ob_flat_integer_at(file, (uint64_t)vtable, OB_UINT16);
  if (vtable_size < 4 || vtable_size % 2) refuse(file, OB_FLAT_MALFORMED, at);
  if (!ob_flat_range(file, (uint64_t)vtable, (uint64_t)vtable_size).size)
    return (ob_flat_table){file};
  return (ob_flat_table){file, at, (size_t)vtable, (int)(vtable_size - 4) / 2};
}

ob_flat_table ob_flat_root(ob_flat *file) {
  return open_table(file, follow(file, 0));
}

size_t ob_flat_field(ob_flat_table table, int slot) {
  if (slot >= table.slot_count) return 0;
  int64_t offset = ob_flat_integer_at(table.file, table.vtable + 4 + 2 * (size_t)slot, OB_UINT16);
  return offset ? table.at + (size_t)offset : 0;
}

size_t ob_flat_target(ob_flat_table table, int slot) {
  size_t field = ob_flat_field(table, slot);
  return field ? follow(table.file, field) : 0;
}

int64_t ob_flat_integer(ob_flat_table table, int slot, ob_dtype dtype, int64_t fallback) {
  size_t field = ob_flat_field(table, slot);
  return field ? ob_flat_integer_at(table.file, field, dtype) : fallback;
}

float ob_flat_float(ob_flat_table table, int slot, float fallback) {
  size_t field = ob_flat_field(table, slot);
  ob_bytes stored = field ? ob_flat_range(table.file, field, sizeof fallback) : (ob_bytes){0};
  if (stored.size) memcpy(&fallback, stored.data, stored.size);
  return fallback;
}

ob_flat_table ob_flat_child(ob_flat_table table, int slot) {
  return open_table(table.file, ob_flat_target(table, slot));
}

static ob_flat_list open_list(ob_flat_table table, int slot, ob_dtype dtype, uint64_t cost) {
  ob_flat_list list = {table.file, .dtype = dtype};
  size_t at = ob_flat_target(table, slot);
  if (!at) return list;
  uint64_t count = (uint64_t)ob_flat_integer_at(table.file, at, OB_UINT32);
  ob_flat_range(table.file, at + 4, count * ob_dtypes[dtype].size);
  if (!ob_flat_charge(table.file, count * cost)) return list;
  list.at = at + 4;
  list.count = (size_t)count;
  return list;
}

const char *ob_flat_string(ob_flat_table table, int slot) {
  ob_flat_list text = open_list(table, slot, OB_UINT8, 1);
  if (!text.at) return "";
  if (ob_flat_integer_at(table.file, text.at + text.count, OB_UINT8) != 0)
    refuse(table.file, OB_FLAT_MALFORMED, text.at);
  return table.file->problem ? "" : (const char *)table.file->bytes.data + text.at;
}

ob_bytes ob_flat_blob(ob_flat_table table, int slot) {
  ob_flat_list list = open_list(table, slot, OB_UINT8, 0);
  return list.count ? ob_flat_range(table.file, list.at, list.count) : (ob_bytes){0};
}

ob_flat_list ob_flat_numbers(ob_flat_table table, int slot, ob_dtype dtype) {
  return open_list(table, slot, dtype, NUMBER_COST);
}

ob_flat_list ob_flat_tables(ob_flat_table table, int slot) {
  return open_list(table, slot, OB_UINT32, TABLE_COST);
}

int64_t ob_flat_number_at(ob_flat_list list, size_t index) {
  if (index >= list.count) return 0;
  return ob_flat_integer_at(list.file, list.at + index * ob_dtypes[list.dtype].size, list.dtype);
}

ob_flat_table ob_flat_table_at(ob_flat_list list, size_t index) {
  return open_table(list.file, index < list.count ? follow(list.file, list.at + 4 * index) : 0);
}

void *ob_flat_list_copy(ob_arena *arena, ob_flat_list list) {
  return ob_arena_copy(arena, list.file->bytes.data + list.at,
                       list.count * ob_dtypes[list.dtype].size);
}
