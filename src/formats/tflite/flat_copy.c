#include "formats/tflite/flat_copy.h"

#include <stdlib.h>

// A payload keeps its place within this many bytes, since kernels choose their path by alignment.
// As many end the file, since some read past their weights.
enum { ALIGNMENT = 64, LENGTH_SIZE = 4 };

// Bytes that follow all the tables: a loan would move the cells that come after it.
typedef struct payload {
  bool is_outside; // its cell holds a position, not an offset to a list
  size_t at, size; // in the source
  size_t cell;
} payload;

typedef struct copier {
  ob_flat_writer writer;
  ob_buffer payloads;
} copier;

static void copy_table(copier *work, size_t from, ob_flat_table old, const ob_flat_layout *layout);

static void defer(copier *work, size_t cell, ob_bytes bytes, bool is_outside) {
  size_t at = bytes.size ? (size_t)(bytes.data - work->writer.source->bytes.data) : 0;
  ob_buffer_append(&work->payloads, &(payload){is_outside, at, bytes.size, cell}, sizeof(payload));
}

static void copy_tables(copier *work, size_t from, ob_flat_list old, const ob_flat_layout *layout) {
  size_t list = ob_flat_put_list(&work->writer, from, NULL, old.count, 4);
  for (size_t i = 0; i < old.count && !work->writer.failed; i++)
    copy_table(work, list + 4 * i, ob_flat_table_at(old, i), layout);
}

static void copy_slot(copier *work, size_t cell, ob_flat_table old, int index,
                      const ob_flat_slot *slot) {
  ob_flat_writer *writer = &work->writer;
  switch (slot->kind) {
    case OB_FLAT_NUMBER: break;
    case OB_FLAT_TEXT: ob_flat_put_string(writer, cell, ob_flat_string(old, index)); break;
    case OB_FLAT_LIST:
      ob_flat_put_list_copy(writer, cell, ob_flat_numbers(old, index, slot->dtype));
      break;
    case OB_FLAT_PAYLOAD: {
      ob_bytes bytes = ob_flat_blob(old, index);
      if (bytes.size)
        defer(work, cell, bytes, false);
      else
        ob_flat_put_list(writer, cell, NULL, 0, 1);
      break;
    }
    case OB_FLAT_POSITION: {
      uint64_t at = (uint64_t)ob_flat_integer(old, index, OB_UINT64, 0);
      uint64_t size = (uint64_t)ob_flat_integer(old, index + 1, OB_UINT64, 0);
      if (at > 1) defer(work, cell, ob_flat_range(old.file, at, size), true);
      break;
    }
    case OB_FLAT_TABLE: copy_table(work, cell, ob_flat_child(old, index), slot->layout); break;
    case OB_FLAT_TABLES: copy_tables(work, cell, ob_flat_tables(old, index), slot->layout); break;
    case OB_FLAT_UNION: {
      ob_flat_layout chosen = slot->choose((uint8_t)ob_flat_integer(old, index - 1, OB_UINT8, 0));
      copy_table(work, cell, ob_flat_child(old, index), &chosen);
      break;
    }
  }
}

static void copy_table(copier *work, size_t from, ob_flat_table old, const ob_flat_layout *layout) {
  ob_flat_writer *writer = &work->writer;
  unsigned slots = 0;
  for (int slot = 0; slot < old.slot_count && !writer->failed; slot++) {
    if (!ob_flat_field(old, slot)) continue;
    if (slot >= layout->slot_count)
      writer->failed = true;
    else if (layout->slots[slot].kind != OB_FLAT_NUMBER)
      slots |= OB_SLOT(slot);
  }
  if (writer->source->problem) writer->failed = true;
  if (writer->failed) return;
  ob_flat_cells cells = ob_flat_put_changed(writer, from, old, layout, slots);
  for (int slot = 0; slot < layout->slot_count && !writer->failed; slot++)
    if (slots & OB_SLOT(slot)) copy_slot(work, cells.at[slot], old, slot, &layout->slots[slot]);
}

// Lists come first, so that offsets can reach them in a file of any size.
static int compare_payloads(const void *left, const void *right) {
  const payload *a = left, *b = right;
  if (a->is_outside != b->is_outside) return a->is_outside ? 1 : -1;
  if (a->at != b->at) return a->at < b->at ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

// Returns where its first byte is.
static size_t put_payload(const payload *each, ob_bytes contents, const ob_patchwork *source,
                          ob_patchwork *copy) {
  size_t header = each->is_outside ? 0 : LENGTH_SIZE;
  ob_buffer_extend(&copy->own, (each->at - header - ob_patchwork_size(copy)) % ALIGNMENT);
  ob_buffer_append(&copy->own, &(uint32_t){(uint32_t)each->size}, header);
  size_t position = ob_patchwork_size(copy);
  ob_bytes stored = {contents.data + each->at, each->size};
  ob_bytes real = ob_patchwork_resolve(source, stored);
  if (real.data != stored.data)
    ob_patchwork_lend(copy, real);
  else
    ob_buffer_append(&copy->own, stored.data, stored.size);
  return position;
}

// False if they overlap so much that the copy would outgrow its source or its offsets.
static bool put_payloads(copier *work, const ob_patchwork *source, ob_patchwork *copy) {
  ob_bytes contents = work->writer.source->bytes;
  payload *payloads = (payload *)work->payloads.data;
  size_t count = work->payloads.size / sizeof *payloads, position = 0, total = 0;
  if (count) qsort(payloads, count, sizeof *payloads, compare_payloads);
  for (const payload *each = payloads; count; each++, count--) {
    if (each == payloads || compare_payloads(each - 1, each) != 0) {
      total += each->size;
      if (total > contents.size) return false;
      position = put_payload(each, contents, source, copy);
    }
    if (each->is_outside) {
      ob_flat_set_wide(&work->writer, each->cell, position);
    } else {
      if (position + each->size > INT32_MAX) return false;
      ob_flat_set(&work->writer, each->cell, (uint32_t)(position - LENGTH_SIZE - each->cell));
    }
  }
  ob_buffer_extend(&copy->own, ALIGNMENT);
  return true;
}

void ob_flat_copy(ob_bytes contents, const ob_patchwork *source, const ob_flat_layout *root,
                  ob_patchwork *out_copy) {
  ob_flat file = ob_flat_open(contents);
  copier work = {ob_flat_write_begin(&file, &out_copy->own)};
  copy_table(&work, OB_FLAT_ROOT_CELL, ob_flat_root(&file), root);
  bool is_whole = !work.writer.failed && !file.problem && out_copy->own.size <= INT32_MAX &&
                  put_payloads(&work, source, out_copy);
  ob_buffer_clear(&work.payloads);
  if (!is_whole) ob_patchwork_clear(out_copy);
}
