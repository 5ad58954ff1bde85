#include "formats/tflite/tables.h"

#include <string.h>

#include "formats/tflite/layouts.h"

typedef struct new_opcode {
  int32_t builtin, version;
  const char *custom;
} new_opcode;

static unsigned slot_if(bool is_there, int slot) {
  return is_there ? OB_SLOT(slot) : 0;
}

// Buffer 0 means "none", so a file without buffers gets an empty one.
static size_t first_new_buffer(const ob_tflite_tables *tables) {
  return tables->old_buffers.count ? tables->old_buffers.count : 1;
}

uint32_t ob_tflite_add_buffer(ob_tflite_tables *tables, ob_bytes data) {
  ob_buffer_append(&tables->buffers, &data, sizeof data);
  return (uint32_t)(first_new_buffer(tables) + tables->buffers.size / sizeof data - 1);
}

static void put_shape(ob_flat_writer *writer, size_t from, const ob_shape *shape) {
  int32_t dims[OB_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) dims[axis] = (int32_t)shape->dims[axis];
  ob_flat_put_list(writer, from, dims, (size_t)shape->rank, sizeof *dims);
}

static void put_quant(ob_flat_writer *writer, size_t from, const ob_tflite_tensor *tensor) {
  const ob_quant *quant = tensor->quant;
  unsigned slots = quant->block_size ? OB_SLOT(TFL_QUANT_DETAILS_TYPE) | OB_SLOT(TFL_QUANT_DETAILS)
                                     : OB_SLOT(TFL_QUANT_SCALES) | OB_SLOT(TFL_QUANT_ZERO_POINTS);
  ob_flat_cells cells =
      ob_flat_put_table(writer, from, slots | slot_if(quant->count > 1, TFL_QUANT_AXIS));
  if (quant->count > 1) ob_flat_set(writer, cells.at[TFL_QUANT_AXIS], (uint32_t)quant->axis);
  if (!quant->block_size) {
    ob_flat_put_list(writer, cells.at[TFL_QUANT_SCALES], quant->scales, quant->count, 4);
    ob_flat_put_list(writer, cells.at[TFL_QUANT_ZERO_POINTS], quant->zero_points, quant->count, 8);
    return;
  }
  ob_flat_set(writer, cells.at[TFL_QUANT_DETAILS_TYPE], TFL_DETAILS_BLOCKWISE);
  cells = ob_flat_put_table(writer, cells.at[TFL_QUANT_DETAILS], OB_SLOT(TFL_BLOCKS_SIZE + 1) - 1);
  ob_flat_set(writer, cells.at[TFL_BLOCKS_SCALES], (uint32_t)tensor->block_tensors[0]);
  ob_flat_set(writer, cells.at[TFL_BLOCKS_ZERO_POINTS], (uint32_t)tensor->block_tensors[1]);
  ob_flat_set(writer, cells.at[TFL_BLOCKS_SIZE], (uint32_t)quant->block_size);
}

static void copy_sparse_level(ob_flat_writer *writer, size_t from, ob_flat_table old) {
  bool is_sparse = ob_flat_integer(old, TFL_LEVEL_IS_SPARSE, OB_UINT8, 0);
  int end = is_sparse ? TFL_LEVEL_INDICES + 1 : TFL_LEVEL_SEGMENTS_TYPE;
  ob_flat_cells cells = ob_flat_put_table(writer, from, OB_SLOT(end) - 1);
  ob_flat_set(writer, cells.at[TFL_LEVEL_IS_SPARSE], is_sparse);
  ob_flat_set(writer, cells.at[TFL_LEVEL_DENSE_SIZE],
              (uint32_t)ob_flat_integer(old, TFL_LEVEL_DENSE_SIZE, OB_INT32, 0));
  for (int slot = TFL_LEVEL_SEGMENTS_TYPE; slot < end; slot += 2) {
    int64_t type = ob_flat_integer(old, slot, OB_UINT8, 0);
    ob_flat_set(writer, cells.at[slot], (uint32_t)type);
    ob_flat_put_list_copy(
        writer, ob_flat_put_table(writer, cells.at[slot + 1], OB_SLOT(0)).at[0],
        ob_flat_numbers(ob_flat_child(old, slot + 1), 0, ob_tflite_sparse_index_type(type)));
  }
}

static void copy_sparsity(ob_flat_writer *writer, size_t from, ob_flat_table old) {
  ob_flat_cells cells = ob_flat_put_table(writer, from, OB_SLOT(TFL_SPARSITY_LEVELS + 1) - 1);
  for (int slot = TFL_SPARSITY_ORDER; slot <= TFL_SPARSITY_BLOCK_MAP; slot++)
    ob_flat_put_list_copy(writer, cells.at[slot], ob_flat_numbers(old, slot, OB_INT32));
  ob_flat_list levels = ob_flat_tables(old, TFL_SPARSITY_LEVELS);
  size_t list = ob_flat_put_list(writer, cells.at[TFL_SPARSITY_LEVELS], NULL, levels.count, 4);
  for (size_t i = 0; i < levels.count; i++)
    copy_sparse_level(writer, list + 4 * i, ob_flat_table_at(levels, i));
}

static ob_flat_cells put_new_tensor(ob_tflite_tables *tables, size_t from,
                                    const ob_tflite_tensor *tensor, unsigned slots) {
  ob_flat_writer *writer = &tables->writer;
  slots |= OB_SLOT(TFL_TENSOR_TYPE) | OB_SLOT(TFL_TENSOR_BUFFER) | OB_SLOT(TFL_TENSOR_NAME) |
           OB_SLOT(TFL_TENSOR_HAS_RANK) |
           slot_if(tensor->quantization || tensor->quant, TFL_TENSOR_QUANT) |
           slot_if(tensor->is_variable, TFL_TENSOR_IS_VARIABLE) |
           slot_if(tensor->sparsity.at, TFL_TENSOR_SPARSITY);
  ob_flat_cells cells = ob_flat_put_table(writer, from, slots);
  ob_flat_set(writer, cells.at[TFL_TENSOR_TYPE], (uint32_t)tensor->type);
  ob_flat_set(writer, cells.at[TFL_TENSOR_HAS_RANK], true);
  if (tensor->is_variable) ob_flat_set(writer, cells.at[TFL_TENSOR_IS_VARIABLE], true);
  if (tensor->data.size)
    ob_flat_set(writer, cells.at[TFL_TENSOR_BUFFER], ob_tflite_add_buffer(tables, tensor->data));
  ob_flat_put_string(writer, cells.at[TFL_TENSOR_NAME], tensor->name);
  if (tensor->quant)
    put_quant(writer, cells.at[TFL_TENSOR_QUANT], tensor);
  else if (tensor->quantization)
    ob_flat_link_old(writer, cells.at[TFL_TENSOR_QUANT], tensor->quantization);
  if (tensor->sparsity.at) copy_sparsity(writer, cells.at[TFL_TENSOR_SPARSITY], tensor->sparsity);
  return cells;
}

static void put_tensor(ob_tflite_tables *tables, size_t from, const ob_tflite_tensor *tensor) {
  ob_flat_writer *writer = &tables->writer;
  if (!tensor->has_shape) {
    ob_flat_link_old(writer, from, tensor->kept.at);
    return;
  }
  bool has_signature = ob_flat_field(tensor->kept, TFL_TENSOR_SIGNATURE) ||
                       !ob_shape_equal(&tensor->shape, &tensor->signature);
  unsigned slots = OB_SLOT(TFL_TENSOR_SHAPE) | slot_if(has_signature, TFL_TENSOR_SIGNATURE);
  ob_flat_cells cells = tensor->kept.at ? ob_flat_put_changed(writer, from, tensor->kept,
                                                              &ob_tflite_tensor_layout, slots)
                                        : put_new_tensor(tables, from, tensor, slots);
  put_shape(writer, cells.at[TFL_TENSOR_SHAPE], &tensor->shape);
  if (has_signature) put_shape(writer, cells.at[TFL_TENSOR_SIGNATURE], &tensor->signature);
}

static size_t opcode_index(ob_tflite_tables *tables, const ob_tflite_op *op) {
  new_opcode wanted = {op->builtin, op->version, op->custom ? op->custom : ""};
  const new_opcode *known = (const new_opcode *)tables->opcodes.data;
  size_t i = 0, count = tables->opcodes.size / sizeof *known;
  while (i < count && (known[i].builtin != wanted.builtin || known[i].version != wanted.version ||
                       strcmp(known[i].custom, wanted.custom) != 0))
    i++;
  if (i == count) ob_buffer_append(&tables->opcodes, &wanted, sizeof wanted);
  return tables->old_opcodes.count + i;
}

static void put_options(ob_flat_writer *writer, size_t from, const ob_tflite_op *op) {
  unsigned slots = 0;
  bool is_wide = false;
  for (size_t slot = 0; slot < op->option_count; slot++) {
    slots |= slot_if(!op->options[slot].is_absent, (int)slot);
    is_wide |= op->options[slot].size == sizeof(int64_t);
  }
  ob_flat_cells cells = (is_wide ? ob_flat_put_wide_table : ob_flat_put_table)(writer, from, slots);
  for (size_t slot = 0; slot < op->option_count; slot++) {
    const ob_tflite_option *option = &op->options[slot];
    if (option->is_absent) continue;
    size_t cell = cells.at[slot];
    if (option->text) {
      ob_flat_put_string(writer, cell, option->text);
    } else if (option->list) {
      ob_flat_put_list(writer, cell, option->list, option->list_count,
                       option->size ? option->size : 4);
    } else if (is_wide) {
      ob_flat_set_wide(writer, cell, (uint64_t)option->value);
    } else {
      ob_flat_set(writer, cell, (uint32_t)option->value);
    }
  }
}

static void put_op(ob_tflite_tables *tables, size_t from, const ob_tflite_op *op) {
  ob_flat_writer *writer = &tables->writer;
  if (op->kept) {
    ob_flat_link_old(writer, from, op->kept);
    return;
  }
  int type_slot = op->has_second_union ? TFL_OP_OPTIONS_2_TYPE : TFL_OP_OPTIONS_TYPE;
  ob_flat_cells cells =
      ob_flat_put_table(writer, from,
                        (OB_SLOT(TFL_OP_OUTPUTS + 1) - 1) | slot_if(op->options_type, type_slot) |
                            slot_if(op->options_type, type_slot + 1) |
                            slot_if(op->custom_options.size, TFL_OP_CUSTOM_OPTIONS) |
                            slot_if(op->intermediate_count, TFL_OP_INTERMEDIATES));
  ob_flat_set(writer, cells.at[TFL_OP_OPCODE], (uint32_t)opcode_index(tables, op));
  ob_flat_put_list(writer, cells.at[TFL_OP_INPUTS], op->inputs, op->input_count, 4);
  ob_flat_put_list(writer, cells.at[TFL_OP_OUTPUTS], op->outputs, op->output_count, 4);
  if (op->custom_options.size)
    ob_flat_put_list(writer, cells.at[TFL_OP_CUSTOM_OPTIONS], op->custom_options.data,
                     op->custom_options.size, 1);
  if (op->intermediate_count)
    ob_flat_put_list(writer, cells.at[TFL_OP_INTERMEDIATES], op->intermediates,
                     op->intermediate_count, 4);
  if (!op->options_type) return;
  ob_flat_set(writer, cells.at[type_slot], (uint32_t)op->options_type);
  if (op->kept_options)
    ob_flat_link_old(writer, cells.at[type_slot + 1], op->kept_options);
  else
    put_options(writer, cells.at[type_slot + 1], op);
}

void ob_tflite_put_graph(ob_tflite_tables *tables, const ob_flat_cells *cells,
                         const ob_tflite_edit *edit) {
  ob_flat_writer *writer = &tables->writer;
  ob_flat_put_list(writer, cells->at[TFL_GRAPH_INPUTS], edit->inputs, edit->input_count, 4);
  ob_flat_put_list(writer, cells->at[TFL_GRAPH_OUTPUTS], edit->outputs, edit->output_count, 4);
  size_t list = ob_flat_put_list(writer, cells->at[TFL_GRAPH_TENSORS], NULL, edit->tensor_count, 4);
  for (size_t t = 0; t < edit->tensor_count; t++)
    put_tensor(tables, list + 4 * t, &edit->tensors[t]);
  list = ob_flat_put_list(writer, cells->at[TFL_GRAPH_OPS], NULL, edit->op_count, 4);
  for (size_t n = 0; n < edit->op_count; n++) put_op(tables, list + 4 * n, &edit->ops[n]);
}

// A list of `count` tables that starts with the old list's, of which those that are `dropped`
// become empty. Returns the first cell left to fill.
static size_t put_extended(ob_flat_writer *writer, size_t from, ob_flat_list old,
                           const bool *dropped, size_t count) {
  size_t cells = ob_flat_put_list(writer, from, NULL, count, 4);
  for (size_t i = 0; i < old.count; i++) {
    if (dropped && dropped[i])
      ob_flat_put_table(writer, cells + 4 * i, 0);
    else
      ob_flat_link_old(writer, cells + 4 * i, ob_flat_table_at(old, i).at);
  }
  return cells + 4 * old.count;
}

static void put_buffers(ob_tflite_tables *tables, size_t from) {
  ob_flat_writer *writer = &tables->writer;
  const ob_bytes *buffers = (const ob_bytes *)tables->buffers.data;
  size_t count = tables->buffers.size / sizeof *buffers;
  size_t cell = put_extended(writer, from, tables->old_buffers, tables->drops_buffer,
                             first_new_buffer(tables) + count);
  if (!tables->old_buffers.count) {
    ob_flat_put_table(writer, cell, 0);
    cell += 4;
  }
  for (size_t i = 0; i < count; i++) {
    ob_flat_cells cells = ob_flat_put_table(writer, cell + 4 * i, OB_SLOT(TFL_BUFFER_DATA));
    ob_flat_put_list(writer, cells.at[TFL_BUFFER_DATA], buffers[i].data, buffers[i].size, 1);
  }
}

static void put_opcodes(ob_tflite_tables *tables, size_t from) {
  ob_flat_writer *writer = &tables->writer;
  const new_opcode *opcodes = (const new_opcode *)tables->opcodes.data;
  size_t count = tables->opcodes.size / sizeof *opcodes;
  size_t list =
      put_extended(writer, from, tables->old_opcodes, NULL, tables->old_opcodes.count + count);
  for (size_t i = 0; i < count; i++) {
    uint32_t builtin = (uint32_t)opcodes[i].builtin;
    ob_flat_cells cells = ob_flat_put_table(
        writer, list + 4 * i,
        OB_SLOT(TFL_OPCODE_OLD_BUILTIN) | OB_SLOT(TFL_OPCODE_VERSION) |
            OB_SLOT(TFL_OPCODE_BUILTIN) | slot_if(*opcodes[i].custom, TFL_OPCODE_CUSTOM));
    ob_flat_set(writer, cells.at[TFL_OPCODE_OLD_BUILTIN], builtin < INT8_MAX ? builtin : INT8_MAX);
    ob_flat_set(writer, cells.at[TFL_OPCODE_VERSION], (uint32_t)opcodes[i].version);
    ob_flat_set(writer, cells.at[TFL_OPCODE_BUILTIN], builtin);
    if (*opcodes[i].custom)
      ob_flat_put_string(writer, cells.at[TFL_OPCODE_CUSTOM], opcodes[i].custom);
  }
}

void ob_tflite_put_shared(ob_tflite_tables *tables, const ob_flat_cells *cells) {
  put_buffers(tables, cells->at[TFL_MODEL_BUFFERS]);
  put_opcodes(tables, cells->at[TFL_MODEL_OPCODES]);
  ob_buffer_clear(&tables->buffers);
  ob_buffer_clear(&tables->opcodes);
}
