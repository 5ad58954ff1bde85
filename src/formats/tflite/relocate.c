// Positions that count from the start of the file, and so change when a head is put before it.
// Each new value comes from the original file, so a table that is shared is corrected only once.
#include <string.h>

#include "formats/tflite/edit.h"
#include "formats/tflite/flexbuffer.h"
#include "formats/tflite/tflite.h"

typedef struct relocation {
  ob_flat *file;
  uint8_t *moved;
  size_t shift;
} relocation;

static void shift_field(const relocation *move, size_t at, size_t size) {
  ob_bytes stored = ob_flat_range(move->file, at, size);
  if (!stored.size) return;
  uint64_t position = 0;
  memcpy(&position, stored.data, size);
  position += move->shift;
  memcpy(move->moved + at, &position, size);
}

static void shift_payload(const relocation *move, ob_flat_table table, int slot) {
  if ((uint64_t)ob_flat_integer(table, slot, OB_UINT64, 0) > 1)
    shift_field(move, ob_flat_field(table, slot), sizeof(uint64_t));
}

// An op that LiteRT compiled for an NPU says in its options where in the file its code is.
static void shift_bytecode(const relocation *move, ob_flat_table op, const ob_flat_list *opcodes) {
  ob_bytes options = ob_tflite_payload(op, TFL_OP_CUSTOM_OPTIONS, TFL_OP_OUTSIDE_OFFSET);
  ob_bytes offset = ob_flex_integer_bytes(options, "bytecode_offset");
  if (!offset.size) return;
  size_t index = (size_t)ob_flat_integer(op, TFL_OP_OPCODE, OB_UINT32, 0);
  const char *name = ob_flat_string(ob_flat_table_at(*opcodes, index), TFL_OPCODE_CUSTOM);
  if (strcmp(name, "DISPATCH_OP") == 0)
    shift_field(move, (size_t)(offset.data - move->file->bytes.data), offset.size);
}

static size_t number_at(const relocation *move, size_t at, ob_dtype dtype) {
  return (size_t)ob_flat_integer_at(move->file, at, dtype);
}

// The metadata writer appends label files as a zip archive: entries, a directory, an end record.
static void shift_archive(const relocation *move) {
  enum { END_SIZE = 22, END_DIRECTORY_SIZE = 12, END_DIRECTORY_AT = 16 };
  enum { ITEM_SIZE = 46, ITEM_LENGTHS = 28, ITEM_ENTRY_AT = 42 };
  ob_bytes file = move->file->bytes;
  if (file.size < END_SIZE || move->shift + file.size >= UINT32_MAX) return;
  size_t end = file.size - END_SIZE;
  if (memcmp(file.data + end, "PK\5\6", 4) != 0) return;
  size_t directory_size = number_at(move, end + END_DIRECTORY_SIZE, OB_UINT32);
  if (directory_size > end) return;
  shift_field(move, end + END_DIRECTORY_AT, 4);
  size_t item = end - directory_size;
  while (item + ITEM_SIZE <= end && memcmp(file.data + item, "PK\1\2", 4) == 0) {
    shift_field(move, item + ITEM_ENTRY_AT, 4);
    size_t lengths = item + ITEM_LENGTHS; // of a name, extra data and a comment
    item += ITEM_SIZE;
    for (size_t i = 0; i < 3; i++) item += number_at(move, lengths + 2 * i, OB_UINT16);
  }
}

void ob_tflite_relocate(ob_flat_table root, uint8_t *moved, size_t shift) {
  relocation move = {root.file, moved, shift};
  ob_flat_list buffers = ob_flat_tables(root, TFL_MODEL_BUFFERS);
  for (size_t i = 0; i < buffers.count; i++)
    shift_payload(&move, ob_flat_table_at(buffers, i), TFL_BUFFER_OUTSIDE_OFFSET);
  ob_flat_list opcodes = ob_flat_tables(root, TFL_MODEL_OPCODES);
  ob_flat_list graphs = ob_flat_tables(root, TFL_MODEL_GRAPHS);
  for (size_t g = 0; g < graphs.count; g++) {
    ob_flat_list ops = ob_flat_tables(ob_flat_table_at(graphs, g), TFL_GRAPH_OPS);
    for (size_t n = 0; n < ops.count; n++) {
      shift_payload(&move, ob_flat_table_at(ops, n), TFL_OP_OUTSIDE_OFFSET);
      shift_bytecode(&move, ob_flat_table_at(ops, n), &opcodes);
    }
  }
  shift_archive(&move);
}
