#include "formats/tflite/flat_writer.h"

#include <string.h>

enum { CELL = 4, MAX_ALIGNMENT = 16, MAX_SLOTS = 256, HEAD_BASE = 64 << 20, HEAD_PER_BYTE = 16 };

ob_flat_writer ob_flat_write_begin(ob_flat *source, ob_buffer *out) {
  ob_buffer_append(out, source->bytes.data, 2 * CELL); // the root's cell, and the identifier
  return (ob_flat_writer){source, out};
}

// Pads until the end is `remainder` past a multiple of `alignment`, and returns it.
static size_t align(ob_flat_writer *writer, size_t alignment, size_t remainder) {
  ob_buffer_extend(writer->out, (remainder - writer->out->size) % alignment);
  return writer->out->size;
}

void ob_flat_set(ob_flat_writer *writer, size_t cell, uint32_t value) {
  memcpy(writer->out->data + cell, &value, sizeof value);
}

void ob_flat_set_wide(ob_flat_writer *writer, size_t cell, uint64_t value) {
  memcpy(writer->out->data + cell, &value, sizeof value);
}

static void link_new(ob_flat_writer *writer, size_t from, size_t position) {
  ob_flat_set(writer, from, (uint32_t)(position - from));
}

typedef struct old_link {
  size_t from, source_position;
} old_link;

void ob_flat_link_old(ob_flat_writer *writer, size_t from, size_t source_position) {
  ob_buffer_append(&writer->old_links, &(old_link){from, source_position}, sizeof(old_link));
}

ob_error *ob_flat_write_finish(ob_flat_writer *writer, size_t alignment, size_t *out_shift) {
  size_t shift = *out_shift = align(writer, alignment, 0);
  const old_link *links = (const void *)writer->old_links.data;
  for (size_t i = 0; i < writer->old_links.size / sizeof *links; i++) {
    link_new(writer, links[i].from, shift + links[i].source_position);
    if (shift + links[i].source_position > INT32_MAX) writer->failed = true;
  }
  ob_buffer_clear(&writer->old_links);
  OB_TRY(ob_flat_error(writer->source));
  if (writer->failed)
    return ob_error_hint(ob_fail(OB_ERROR_UNSUPPORTED,
                                 "it would grow too large, or has newer fields that can't be kept"),
                         "convert the model again with a released converter");
  return NULL;
}

ob_error *ob_flat_write_finish_alone(ob_flat_writer *writer) {
  align(writer, MAX_ALIGNMENT, 0);
  if (writer->out->size > INT32_MAX)
    return ob_fail(OB_ERROR_UNSUPPORTED, "it would be larger than a FlatBuffer's 2 GiB");
  return ob_flat_error(writer->source);
}

size_t ob_flat_put_list(ob_flat_writer *writer, size_t from, const void *elements, size_t count,
                        size_t element_size) {
  // Bytes may be a constant of any type.
  size_t alignment = element_size == 1 ? MAX_ALIGNMENT : element_size;
  size_t at = align(writer, alignment, alignment - CELL);
  link_new(writer, from, at);
  uint8_t *list = ob_buffer_extend(writer->out, CELL + count * element_size);
  ob_flat_set(writer, at, (uint32_t)count);
  if (elements) memcpy(list + CELL, elements, count * element_size);
  return at + CELL;
}

void ob_flat_put_list_copy(ob_flat_writer *writer, size_t from, ob_flat_list old) {
  size_t size = ob_dtypes[old.dtype].size;
  ob_bytes elements = ob_flat_range(writer->source, old.at, old.count * size);
  ob_flat_put_list(writer, from, elements.data, elements.size / size, size);
}

void ob_flat_put_string(ob_flat_writer *writer, size_t from, const char *text) {
  ob_flat_put_list(writer, from, text, strlen(text), 1);
  ob_buffer_extend(writer->out, 1);
}

static bool has_slot(unsigned slots, int slot) {
  return slot < OB_FLAT_CELL_COUNT && slots & OB_SLOT(slot);
}

static void set_vtable_entry(ob_flat_writer *writer, size_t vtable, int entry, size_t value) {
  uint16_t stored = (uint16_t)value;
  if (stored != value) writer->failed = true;
  memcpy(writer->out->data + vtable + 2 * (size_t)entry, &stored, sizeof stored);
}

// Writes the old table's own bytes, if there is one, then a cell for each of `slots` that it lacks.
static size_t put_moved(ob_flat_writer *writer, size_t from, ob_flat_table old, ob_bytes body,
                        unsigned slots, size_t cell_size, ob_flat_cells *cells) {
  int slot_count = old.slot_count;
  for (int slot = slot_count; slot < OB_FLAT_CELL_COUNT; slot++)
    if (has_slot(slots, slot)) slot_count = slot + 1;
  size_t vtable = align(writer, 2, 0), vtable_size = 2 * (2 + (size_t)slot_count);
  ob_buffer_extend(writer->out, vtable_size);
  size_t at = align(writer, old.at ? MAX_ALIGNMENT : CELL, old.at);
  link_new(writer, from, at);
  ob_buffer_extend(writer->out, body.size > CELL ? body.size : CELL);
  if (body.size) memcpy(writer->out->data + at, body.data, body.size);
  ob_flat_set(writer, at, (uint32_t)(at - vtable));

  for (int slot = 0; slot < slot_count; slot++) {
    size_t field = ob_flat_field(old, slot), cell = field ? at + field - old.at : 0;
    if (has_slot(slots, slot)) {
      if (!field) cell = align(writer, cell_size, 0);
      if (!field) ob_buffer_extend(writer->out, cell_size);
      cells->at[slot] = cell;
    }
    if (cell) set_vtable_entry(writer, vtable, 2 + slot, cell - at);
  }
  set_vtable_entry(writer, vtable, 0, vtable_size);
  set_vtable_entry(writer, vtable, 1, writer->out->size - at);
  return at;
}

ob_flat_cells ob_flat_put_table(ob_flat_writer *writer, size_t from, unsigned slots) {
  ob_flat_cells cells = {0};
  put_moved(writer, from, (ob_flat_table){writer->source}, (ob_bytes){0}, slots, CELL, &cells);
  return cells;
}

ob_flat_cells ob_flat_put_wide_table(ob_flat_writer *writer, size_t from, unsigned slots) {
  ob_flat_cells cells = {0};
  put_moved(writer, from, (ob_flat_table){writer->source}, (ob_bytes){0}, slots, sizeof(int64_t),
            &cells);
  return cells;
}

// Nothing in a file says whether an unknown field is a number or an offset.
static bool may_have_unknown_offset(ob_flat_table table, const ob_flat_layout *layout) {
  size_t end = table.file->bytes.size;
  for (int slot = layout->slot_count; slot < table.slot_count; slot++) {
    size_t field = ob_flat_field(table, slot);
    if (!field || field % CELL || field + CELL > end) continue;
    uint64_t offset = (uint64_t)ob_flat_integer_at(table.file, field, OB_UINT32);
    if (offset && offset % CELL == 0 && field + offset < end) return true;
  }
  return false;
}

// In a spare copy of the whole source, such a field is right whichever it is.
static size_t put_cloned(ob_flat_writer *writer, size_t from, ob_flat_table old, ob_bytes body,
                         unsigned slots, ob_flat_cells *cells) {
  bool reusable = writer->clone > from &&
                  memcmp(writer->out->data + writer->clone + old.at, body.data, body.size) == 0;
  if (!reusable) {
    writer->clone = align(writer, MAX_ALIGNMENT, 0);
    ob_buffer_append(writer->out, old.file->bytes.data, old.file->bytes.size);
  }
  link_new(writer, from, writer->clone + old.at);
  for (int slot = 0; slot < OB_FLAT_CELL_COUNT; slot++) {
    if (!has_slot(slots, slot)) continue;
    cells->at[slot] = writer->clone + ob_flat_field(old, slot);
    if (!ob_flat_field(old, slot)) writer->failed = true; // there is no room to add it
  }
  return writer->clone + old.at;
}

// The table's own bytes. Its stated size can be short: some builders share a vtable between tables
// whose fields start alike. Empty if a cell that is to be written lies outside the file.
static ob_bytes table_body(ob_flat_table table, unsigned slots) {
  size_t file_end = table.file->bytes.size;
  size_t end = table.at + (size_t)ob_flat_integer_at(table.file, table.vtable + 2, OB_UINT16);
  for (int slot = 0; slot < table.slot_count; slot++) {
    size_t field = ob_flat_field(table, slot);
    if (field + CELL > file_end && has_slot(slots, slot)) return (ob_bytes){0};
    if (field + sizeof(int64_t) > end) end = field + sizeof(int64_t);
  }
  return ob_flat_range(table.file, table.at, (end < file_end ? end : file_end) - table.at);
}

ob_flat_cells ob_flat_put_changed(ob_flat_writer *writer, size_t from, ob_flat_table old,
                                  const ob_flat_layout *layout, unsigned slots) {
  unsigned offset_slots = 0;
  for (int slot = 0; slot < layout->slot_count; slot++)
    if (layout->slots[slot].kind >= OB_FLAT_TEXT) offset_slots |= OB_SLOT(slot);
  ob_bytes body =
      old.slot_count <= MAX_SLOTS ? table_body(old, slots | offset_slots) : (ob_bytes){0};
  if (!body.size || writer->out->size > HEAD_BASE + (uint64_t)HEAD_PER_BYTE * old.file->bytes.size)
    writer->failed = true;
  if (writer->failed) return ob_flat_put_table(writer, from, slots);

  ob_flat_cells cells = {0};
  size_t at = may_have_unknown_offset(old, layout)
                  ? put_cloned(writer, from, old, body, slots, &cells)
                  : put_moved(writer, from, old, body, slots, CELL, &cells);
  for (int slot = 0; slot < layout->slot_count; slot++) {
    size_t field = has_slot(offset_slots & ~slots, slot) ? ob_flat_field(old, slot) : 0;
    if (field) ob_flat_link_old(writer, at + field - old.at, ob_flat_target(old, slot));
  }
  return cells;
}
