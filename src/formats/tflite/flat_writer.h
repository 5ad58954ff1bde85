// Writes a FlatBuffer that is a changed version of another.
//
// The new file is a head of new objects, followed by the whole source. Offsets only point forwards,
// so the head can refer to any old object, and what it refers to needs no understanding. Objects
// are written parents first: each call takes `from`, the cell that is to point at the new object.
#pragma once

#include "formats/tflite/flatbuffer.h"

typedef struct ob_flat_writer {
  ob_flat *source;
  ob_buffer *out;
  ob_buffer old_links; // the cells that hold a position in the source until it has its place
  size_t clone;        // where the latest spare copy of the source starts, or 0
  bool failed;
} ob_flat_writer;

enum { OB_FLAT_CELL_COUNT = 24 };
#define OB_SLOT(slot) (1U << (slot))

// The positions of a table's four-byte cells, by slot. A narrower field uses a cell's first bytes.
typedef struct ob_flat_cells {
  size_t at[OB_FLAT_CELL_COUNT];
} ob_flat_cells;

typedef enum ob_flat_slot_kind {
  OB_FLAT_NUMBER,
  OB_FLAT_POSITION, // of bytes past the FlatBuffer, if above 1; the next slot has their size
  // The rest are offsets.
  OB_FLAT_TEXT,
  OB_FLAT_LIST,
  OB_FLAT_PAYLOAD, // a list of bytes that may be large
  OB_FLAT_TABLE,
  OB_FLAT_TABLES,
  OB_FLAT_UNION, // a table whose type is in the slot before
} ob_flat_slot_kind;

typedef struct ob_flat_layout ob_flat_layout;

typedef struct ob_flat_slot {
  ob_flat_slot_kind kind;
  ob_dtype dtype; // of a list's elements
  const ob_flat_layout *layout;
  ob_flat_layout (*choose)(uint8_t type); // an unknown type has no slots
} ob_flat_slot;

// What the schema says about a kind of table.
struct ob_flat_layout {
  int slot_count;
  ob_flat_slot slots[OB_FLAT_CELL_COUNT];
};

enum { OB_FLAT_ROOT_CELL = 0 };

// `out` must be empty. Finishing pads it to a multiple of `alignment`; the source goes there.
ob_flat_writer ob_flat_write_begin(ob_flat *source, ob_buffer *out);
OB_MUST_USE ob_error *ob_flat_write_finish(ob_flat_writer *writer, size_t alignment,
                                           size_t *out_shift);
// The same for a file that refers to no old object, and so has nothing of the source.
OB_MUST_USE ob_error *ob_flat_write_finish_alone(ob_flat_writer *writer);

void ob_flat_set(ob_flat_writer *writer, size_t cell, uint32_t value);
void ob_flat_set_wide(ob_flat_writer *writer, size_t cell, uint64_t value);
void ob_flat_link_old(ob_flat_writer *writer, size_t from, size_t source_position);

// Returns the first element's position. With `elements` NULL they are cells, to be filled later.
size_t ob_flat_put_list(ob_flat_writer *writer, size_t from, const void *elements, size_t count,
                        size_t element_size);
void ob_flat_put_list_copy(ob_flat_writer *writer, size_t from, ob_flat_list old);
void ob_flat_put_string(ob_flat_writer *writer, size_t from, const char *text);

// The caller fills the cell of each slot in `slots`.
ob_flat_cells ob_flat_put_table(ob_flat_writer *writer, size_t from, unsigned slots);

// The same with cells of eight bytes.
ob_flat_cells ob_flat_put_wide_table(ob_flat_writer *writer, size_t from, unsigned slots);

// Like the first, but all other fields, even those that `layout` does not know, are the old
// table's.
ob_flat_cells ob_flat_put_changed(ob_flat_writer *writer, size_t from, ob_flat_table old,
                                  const ob_flat_layout *layout, unsigned slots);
