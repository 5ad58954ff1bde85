// Reads a FlatBuffer with every offset and size checked.
//
// The first bad read is remembered, and from then on everything looks absent or empty. So a caller
// reads freely, and asks ob_flat_error() before it trusts what it got.
#pragma once

#include "graph/array.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are used as they are");

typedef enum ob_flat_problem {
  OB_FLAT_FINE,
  OB_FLAT_PAST_END,
  OB_FLAT_MALFORMED,
  OB_FLAT_OVER_BUDGET,
} ob_flat_problem;

typedef struct ob_flat {
  ob_bytes bytes;
  // Many offsets can point at one object. Lists and strings are charged for each time that they
  // are opened, so that decoding costs at most a fixed multiple of the file's size.
  uint64_t budget;
  ob_flat_problem problem;
  uint64_t problem_at;
} ob_flat;

// Positions count from the start of the file; 0 means absent.
typedef struct ob_flat_table {
  ob_flat *file;
  size_t at;
  size_t vtable;
  int slot_count;
} ob_flat_table;

typedef struct ob_flat_list {
  ob_flat *file;
  size_t at; // of the first element
  size_t count;
  ob_dtype dtype; // of the elements; OB_UINT32 for tables
} ob_flat_list;

ob_flat ob_flat_open(ob_bytes bytes);
OB_MUST_USE ob_error *ob_flat_error(const ob_flat *file);

// For a cost that the caller knows of. False if there is a problem, this one or an earlier one.
bool ob_flat_charge(ob_flat *file, uint64_t cost);

// Empty, and a problem, unless the range lies inside the file.
ob_bytes ob_flat_range(ob_flat *file, uint64_t at, uint64_t size);
int64_t ob_flat_integer_at(ob_flat *file, uint64_t at, ob_dtype dtype); // a float gives its bits

ob_flat_table ob_flat_root(ob_flat *file);
size_t ob_flat_field(ob_flat_table table, int slot);  // where its value or offset is
size_t ob_flat_target(ob_flat_table table, int slot); // where its offset leads

int64_t ob_flat_integer(ob_flat_table table, int slot, ob_dtype dtype, int64_t fallback);
float ob_flat_float(ob_flat_table table, int slot, float fallback);
const char *ob_flat_string(ob_flat_table table, int slot); // "" if absent
ob_bytes ob_flat_blob(ob_flat_table table, int slot);      // not charged for
ob_flat_table ob_flat_child(ob_flat_table table, int slot);
ob_flat_list ob_flat_numbers(ob_flat_table table, int slot, ob_dtype dtype);
ob_flat_list ob_flat_tables(ob_flat_table table, int slot);

// An index past the end gives 0, or an absent table.
int64_t ob_flat_number_at(ob_flat_list list, size_t index);
ob_flat_table ob_flat_table_at(ob_flat_list list, size_t index);
void *ob_flat_list_copy(ob_arena *arena, ob_flat_list list); // aligned
