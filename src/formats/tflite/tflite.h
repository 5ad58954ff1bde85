// The parts of the TFLite reader and rewriter.
#pragma once

#include "formats/format.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"

typedef struct ob_tflite_buffer {
  ob_bytes stored;
  const void *unpacked; // the last aligned or widened copy, for tensors that share the buffer
  int unpacked_type;
  size_t unpacked_count;
} ob_tflite_buffer;

typedef struct ob_tflite_opcode {
  const char *op;
  const char *kind;
  const struct ob_tflite_lowering *lowering; // never NULL
  int64_t builtin;
  int version;
} ob_tflite_opcode;

typedef struct ob_tflite_reader {
  ob_flat file;
  ob_arena *arena;
  ob_tflite_buffer *buffers;
  size_t buffer_count;
  const ob_tflite_opcode *opcodes;
  size_t opcode_count;
  size_t graph_count;
  uint64_t unpacked_size; // of everything that ob_tflite_allocate has handed out
  const ob_model_file *owner;
} ob_tflite_reader;

// A table's bytes: inline in `data_slot`, or past the FlatBuffer, at the position in `offset_slot`
// and with the size in the slot after it.
ob_bytes ob_tflite_payload(ob_flat_table table, int data_slot, int offset_slot);
// That of an entry of the list of buffers, which the file may have borrowed.
ob_bytes ob_tflite_buffer_data(const ob_model_file *file, ob_flat_table buffer);

// A list of tensor indices, each below `limit`.
OB_MUST_USE ob_error *ob_tflite_read_indices(ob_tflite_reader *reader, ob_flat_table table,
                                             int slot, size_t limit, bool may_be_absent,
                                             const int32_t **out_indices, size_t *out_count);

// Zeroed memory for what is larger unpacked than in the file, within a limit for the whole model.
OB_MUST_USE ob_error *ob_tflite_allocate(ob_tflite_reader *reader, size_t count, size_t size,
                                         void **out_memory);

// Sets the graph's tensors and their count, and its inputs.
OB_MUST_USE ob_error *ob_tflite_read_tensors(ob_tflite_reader *reader, ob_flat_table table,
                                             ob_graph *graph);

// Sets `tensors[index].quant`; blockwise scales are other tensors, whose data must have been read.
// A tensor that is quantised in a way that ob_quant can't express becomes opaque.
OB_MUST_USE ob_error *ob_tflite_read_quant(ob_tflite_reader *reader, ob_flat_table table,
                                           ob_tensor *tensors, size_t tensor_count, size_t index);

// Scatters `values`, which are already unpacked, into the zeroed `dense`.
OB_MUST_USE ob_error *ob_tflite_densify(ob_flat_table sparsity, ob_bytes values, ob_array *dense);

int64_t ob_tflite_builtin_code(ob_flat_table opcode);
ob_tflite_opcode ob_tflite_read_opcode(ob_arena *arena, ob_flat_table opcode);
OB_MUST_USE ob_error *ob_tflite_read_node(ob_tflite_reader *reader, ob_flat_table op,
                                          const ob_graph *graph, ob_node *out_node);

typedef struct ob_tflite_stored_options {
  ob_flat_table table;           // absent if the op has none that a runtime would read
  const ob_tflite_field *fields; // may be NULL
  int type;                      // 0 without a table
  bool is_in_second_union;
} ob_tflite_stored_options;

ob_tflite_stored_options ob_tflite_find_options(ob_flat_table op, int64_t builtin);

// Sets a builtin's attributes and callees from its options, and its intermediates.
OB_MUST_USE ob_error *ob_tflite_read_options(ob_tflite_reader *reader, ob_flat_table op,
                                             int64_t builtin, const ob_graph *graph, ob_node *node);

OB_MUST_USE ob_error *ob_tflite_rewrite(const ob_model *model, const ob_rewrite *rewrite,
                                        ob_patchwork *out_file);
ob_error *ob_tflite_raise(ob_edit *edit, const ob_draft *draft);
ob_error *ob_tflite_write_edit(ob_edit *edit, ob_edit_mode mode, ob_patchwork *out_file);

// The reader's steps, backwards.
int ob_tflite_type_code(ob_dtype dtype, int bits); // -1 if there is none
int32_t ob_tflite_builtin_named(const char *op);   // likewise
// Puts the operands of an op that has a kind into the file's order.
const int32_t *ob_tflite_file_inputs(const char *op, const int32_t *operands, size_t *count,
                                     ob_arena *arena);
// The attribute that one of a table's fields becomes, and its place in that attribute's list.
const char *ob_tflite_attribute_name(const ob_tflite_field *fields, const ob_tflite_field *field,
                                     size_t *out_position);
bool ob_tflite_names_graphs(const char *field);

// tool_files.c
ob_sidecar ob_tflite_tool_file(const ob_model *model, size_t run, bool is_input, size_t port,
                               const ob_array *array, ob_arena *arena);
const char *ob_tflite_tool_commands(const ob_model *model, ob_arena *arena);
