// Writes an edit: the new tables, and changed copies of those on the path from the root to them.
#include <stdlib.h>
#include <string.h>

#include "formats/tflite/edit.h"
#include "formats/tflite/flat_writer.h"
#include "formats/tflite/schema.h"

// What the file places on a page of its own stays so, for runtimes that map it.
enum { PAGE = 1 << 14, SMALL_ALIGNMENT = 64 };

static const ob_flat_layout model_layout = {10, OB_SLOT(10) - 1 - OB_SLOT(0)};
static const ob_flat_layout graph_layout = {6, OB_SLOT(TFL_GRAPH_NAME + 1) - 1};
static const ob_flat_layout signature_layout = {5, OB_SLOT(TFL_SIGNATURE_GRAPH) - 1};
static const ob_flat_layout tensor_layout = {
    11, OB_SLOT(TFL_TENSOR_SHAPE) | OB_SLOT(TFL_TENSOR_NAME) | OB_SLOT(TFL_TENSOR_QUANT) |
            OB_SLOT(TFL_TENSOR_SPARSITY) | OB_SLOT(TFL_TENSOR_SIGNATURE) |
            OB_SLOT(TFL_TENSOR_VARIANTS)};

typedef struct new_opcode {
  int32_t builtin, version;
} new_opcode;

typedef struct job {
  ob_flat_writer writer;
  const ob_model *model;
  const ob_tflite_edit *edit;
  ob_flat_list old_buffers, old_opcodes;
  size_t buffer_count; // so far: the file's, then those of new constants
  new_opcode *opcodes;
  size_t opcode_count;
} job;

// A list of `count` tables that starts with the old list's. Returns the first cell left to fill.
static size_t put_extended(job *work, size_t from, ob_flat_list old, size_t count) {
  size_t cells = ob_flat_put_list(&work->writer, from, NULL, count, 4);
  for (size_t i = 0; i < old.count; i++)
    ob_flat_link_old(&work->writer, cells + 4 * i, ob_flat_table_at(old, i).at);
  return cells + 4 * old.count;
}

static void put_shape(job *work, size_t from, const ob_shape *shape) {
  int32_t dims[OB_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) dims[axis] = (int32_t)shape->dims[axis];
  ob_flat_put_list(&work->writer, from, dims, (size_t)shape->rank, sizeof *dims);
}

static ob_flat_cells put_new_tensor(job *work, size_t from, const ob_tflite_tensor *tensor,
                                    unsigned slots) {
  ob_flat_writer *writer = &work->writer;
  slots |= OB_SLOT(TFL_TENSOR_TYPE) | OB_SLOT(TFL_TENSOR_BUFFER) | OB_SLOT(TFL_TENSOR_NAME) |
           OB_SLOT(TFL_TENSOR_HAS_RANK) | (tensor->quantization ? OB_SLOT(TFL_TENSOR_QUANT) : 0);
  ob_flat_cells cells = ob_flat_put_table(writer, from, slots);
  ob_flat_set(writer, cells.at[TFL_TENSOR_TYPE], (uint32_t)tensor->type);
  ob_flat_set(writer, cells.at[TFL_TENSOR_HAS_RANK], true);
  if (tensor->data.size)
    ob_flat_set(writer, cells.at[TFL_TENSOR_BUFFER], (uint32_t)work->buffer_count++);
  ob_flat_put_string(writer, cells.at[TFL_TENSOR_NAME], tensor->name);
  if (tensor->quantization)
    ob_flat_link_old(writer, cells.at[TFL_TENSOR_QUANT], tensor->quantization);
  return cells;
}

static void put_tensor(job *work, size_t from, const ob_tflite_tensor *tensor) {
  if (!tensor->has_shape) {
    ob_flat_link_old(&work->writer, from, tensor->kept.at);
    return;
  }
  bool has_signature = ob_flat_field(tensor->kept, TFL_TENSOR_SIGNATURE) ||
                       !ob_shape_equal(&tensor->shape, &tensor->signature);
  unsigned slots = OB_SLOT(TFL_TENSOR_SHAPE) | (has_signature ? OB_SLOT(TFL_TENSOR_SIGNATURE) : 0);
  ob_flat_cells cells =
      tensor->kept.at ? ob_flat_put_changed(&work->writer, from, tensor->kept, tensor_layout, slots)
                      : put_new_tensor(work, from, tensor, slots);
  put_shape(work, cells.at[TFL_TENSOR_SHAPE], &tensor->shape);
  if (has_signature) put_shape(work, cells.at[TFL_TENSOR_SIGNATURE], &tensor->signature);
}

static size_t opcode_index(job *work, const ob_tflite_op *op) {
  size_t i = 0;
  while (i < work->opcode_count &&
         (work->opcodes[i].builtin != op->builtin || work->opcodes[i].version != op->version))
    i++;
  if (i == work->opcode_count)
    work->opcodes[work->opcode_count++] = (new_opcode){op->builtin, op->version};
  return work->old_opcodes.count + i;
}

static void put_op(job *work, size_t from, const ob_tflite_op *op) {
  ob_flat_writer *writer = &work->writer;
  if (op->kept) {
    ob_flat_link_old(writer, from, op->kept);
    return;
  }
  int last_slot = op->options_type ? TFL_OP_OPTIONS : TFL_OP_OUTPUTS;
  ob_flat_cells cells = ob_flat_put_table(writer, from, OB_SLOT(last_slot + 1) - 1);
  ob_flat_set(writer, cells.at[TFL_OP_OPCODE], (uint32_t)opcode_index(work, op));
  ob_flat_put_list(writer, cells.at[TFL_OP_INPUTS], op->inputs, op->input_count, 4);
  ob_flat_put_list(writer, cells.at[TFL_OP_OUTPUTS], op->outputs, op->output_count, 4);
  if (!op->options_type) return;
  ob_flat_set(writer, cells.at[TFL_OP_OPTIONS_TYPE], (uint32_t)op->options_type);
  cells = ob_flat_put_table(writer, cells.at[TFL_OP_OPTIONS], OB_SLOT(op->option_count) - 1);
  for (size_t slot = 0; slot < op->option_count; slot++) {
    const ob_tflite_option *option = &op->options[slot];
    if (option->list)
      ob_flat_put_list(writer, cells.at[slot], option->list, option->list_count, 4);
    else
      ob_flat_set(writer, cells.at[slot], (uint32_t)option->value);
  }
}

static void put_graph(job *work, size_t from, ob_flat_table old) {
  ob_flat_writer *writer = &work->writer;
  const ob_tflite_edit *edit = work->edit;
  ob_flat_cells cells =
      ob_flat_put_changed(writer, from, old, graph_layout, OB_SLOT(TFL_GRAPH_OPS + 1) - 1);
  ob_flat_put_list(writer, cells.at[TFL_GRAPH_INPUTS], edit->inputs, edit->input_count, 4);
  ob_flat_put_list(writer, cells.at[TFL_GRAPH_OUTPUTS], edit->outputs, edit->output_count, 4);
  size_t list = ob_flat_put_list(writer, cells.at[TFL_GRAPH_TENSORS], NULL, edit->tensor_count, 4);
  for (size_t t = 0; t < edit->tensor_count; t++) put_tensor(work, list + 4 * t, &edit->tensors[t]);
  list = ob_flat_put_list(writer, cells.at[TFL_GRAPH_OPS], NULL, edit->op_count, 4);
  for (size_t n = 0; n < edit->op_count; n++) put_op(work, list + 4 * n, &edit->ops[n]);
}

static void put_graphs(job *work, size_t from, ob_flat_list old) {
  size_t list = ob_flat_put_list(&work->writer, from, NULL, old.count, 4);
  for (size_t g = 0; g < old.count; g++) {
    if (g == work->edit->graph)
      put_graph(work, list + 4 * g, ob_flat_table_at(old, g));
    else
      ob_flat_link_old(&work->writer, list + 4 * g, ob_flat_table_at(old, g).at);
  }
}

static void put_buffers(job *work, size_t from) {
  ob_flat_writer *writer = &work->writer;
  size_t cell = put_extended(work, from, work->old_buffers, work->buffer_count);
  if (!work->old_buffers.count) {
    ob_flat_put_table(writer, cell, 0);
    cell += 4;
  }
  for (size_t t = 0; t < work->edit->tensor_count; t++) {
    ob_bytes data = work->edit->tensors[t].data;
    if (!data.size) continue;
    ob_flat_cells cells = ob_flat_put_table(writer, cell, OB_SLOT(TFL_BUFFER_DATA));
    ob_flat_put_list(writer, cells.at[TFL_BUFFER_DATA], data.data, data.size, 1);
    cell += 4;
  }
}

static void put_opcodes(job *work, size_t from) {
  ob_flat_writer *writer = &work->writer;
  size_t list =
      put_extended(work, from, work->old_opcodes, work->old_opcodes.count + work->opcode_count);
  for (size_t i = 0; i < work->opcode_count; i++) {
    uint32_t builtin = (uint32_t)work->opcodes[i].builtin;
    ob_flat_cells cells =
        ob_flat_put_table(writer, list + 4 * i,
                          OB_SLOT(TFL_OPCODE_OLD_BUILTIN) | OB_SLOT(TFL_OPCODE_VERSION) |
                              OB_SLOT(TFL_OPCODE_BUILTIN));
    ob_flat_set(writer, cells.at[TFL_OPCODE_OLD_BUILTIN], builtin < INT8_MAX ? builtin : INT8_MAX);
    ob_flat_set(writer, cells.at[TFL_OPCODE_VERSION], (uint32_t)work->opcodes[i].version);
    ob_flat_set(writer, cells.at[TFL_OPCODE_BUILTIN], builtin);
  }
}

// TFLM's memory plan assumes the old lifetimes; control dependencies name ops by index.
static bool is_still_true(const ob_tflite_edit *edit, const char *metadata) {
  if (strcmp(metadata, "OfflineMemoryAllocation") == 0) return false;
  return !edit->renumbers_ops || strcmp(metadata, "model_control_dependencies") != 0;
}

static void put_metadata(job *work, size_t from, ob_flat_list old) {
  size_t count = 0;
  for (size_t i = 0; i < old.count; i++)
    count += is_still_true(work->edit, work->model->metadata[i].name);
  size_t cell = ob_flat_put_list(&work->writer, from, NULL, count, 4);
  for (size_t i = 0; i < old.count; i++) {
    if (!is_still_true(work->edit, work->model->metadata[i].name)) continue;
    ob_flat_link_old(&work->writer, cell, ob_flat_table_at(old, i).at);
    cell += 4;
  }
}

// The old ports that still apply, in their order, then one for each tensor that has none.
static void put_ports(job *work, size_t from, ob_flat_list old, const int32_t *tensors,
                      size_t count, size_t *unnamed) {
  ob_flat_writer *writer = &work->writer;
  size_t cell = ob_flat_put_list(writer, from, NULL, count, 4);
  for (size_t i = 0; i < count; i++) unnamed[tensors[i]]++;
  for (size_t i = 0; i < old.count; i++) {
    ob_flat_table port = ob_flat_table_at(old, i);
    size_t tensor = (size_t)ob_flat_integer(port, TFL_PORT_TENSOR, OB_UINT32, 0);
    if (!port.at || !unnamed[tensor]) continue;
    unnamed[tensor]--;
    ob_flat_link_old(writer, cell, port.at);
    cell += 4;
  }
  for (size_t i = 0; i < count; i++) {
    if (!unnamed[tensors[i]]) continue;
    unnamed[tensors[i]]--;
    ob_flat_cells cells =
        ob_flat_put_table(writer, cell, OB_SLOT(TFL_PORT_NAME) | OB_SLOT(TFL_PORT_TENSOR));
    char *name = ob_format("opblame_%zu_t%d", i, tensors[i]);
    ob_flat_put_string(writer, cells.at[TFL_PORT_NAME], name);
    free(name);
    ob_flat_set(writer, cells.at[TFL_PORT_TENSOR], (uint32_t)tensors[i]);
    cell += 4;
  }
}

static void put_signatures(job *work, size_t from, ob_flat_list old) {
  const ob_tflite_edit *edit = work->edit;
  size_t *unnamed = ob_alloc(edit->tensor_count, sizeof *unnamed); // all 0 between lists
  size_t list = ob_flat_put_list(&work->writer, from, NULL, old.count, 4);
  for (size_t i = 0; i < old.count && !work->writer.failed; i++) {
    ob_flat_table table = ob_flat_table_at(old, i);
    if (work->model->signatures[i].graph != edit->graph) {
      ob_flat_link_old(&work->writer, list + 4 * i, table.at);
      continue;
    }
    ob_flat_cells cells =
        ob_flat_put_changed(&work->writer, list + 4 * i, table, signature_layout,
                            OB_SLOT(TFL_SIGNATURE_INPUTS) | OB_SLOT(TFL_SIGNATURE_OUTPUTS));
    put_ports(work, cells.at[TFL_SIGNATURE_INPUTS], ob_flat_tables(table, TFL_SIGNATURE_INPUTS),
              edit->inputs, edit->input_count, unnamed);
    put_ports(work, cells.at[TFL_SIGNATURE_OUTPUTS], ob_flat_tables(table, TFL_SIGNATURE_OUTPUTS),
              edit->outputs, edit->output_count, unnamed);
  }
  free(unnamed);
}

ob_error *ob_tflite_write(const ob_model *model, ob_flat_table root, const ob_tflite_edit *edit,
                          ob_buffer *out_file) {
  job work = {ob_flat_write_begin(root.file, out_file), model, edit,
              ob_flat_tables(root, TFL_MODEL_BUFFERS), ob_flat_tables(root, TFL_MODEL_OPCODES)};
  work.buffer_count = work.old_buffers.count ? work.old_buffers.count : 1;
  work.opcodes = ob_alloc(edit->op_count, sizeof *work.opcodes);
  ob_flat_list metadata = ob_flat_tables(root, TFL_MODEL_METADATA);
  ob_flat_list signatures = ob_flat_tables(root, TFL_MODEL_SIGNATURES);
  ob_flat_cells cells = ob_flat_put_changed(
      &work.writer, OB_FLAT_ROOT_CELL, root, model_layout,
      OB_SLOT(TFL_MODEL_GRAPHS) | OB_SLOT(TFL_MODEL_BUFFERS) | OB_SLOT(TFL_MODEL_OPCODES) |
          (metadata.count ? OB_SLOT(TFL_MODEL_METADATA) : 0) |
          (signatures.count ? OB_SLOT(TFL_MODEL_SIGNATURES) : 0));
  // The graph comes first, since it numbers the new buffers and op codes.
  put_graphs(&work, cells.at[TFL_MODEL_GRAPHS], ob_flat_tables(root, TFL_MODEL_GRAPHS));
  put_buffers(&work, cells.at[TFL_MODEL_BUFFERS]);
  put_opcodes(&work, cells.at[TFL_MODEL_OPCODES]);
  if (metadata.count) put_metadata(&work, cells.at[TFL_MODEL_METADATA], metadata);
  if (signatures.count) put_signatures(&work, cells.at[TFL_MODEL_SIGNATURES], signatures);
  free(work.opcodes);

  size_t shift;
  OB_TRY(ob_flat_write_finish(&work.writer, model->bytes.size > PAGE ? PAGE : SMALL_ALIGNMENT,
                              &shift));
  ob_tflite_relocate(root, out_file->data + shift, shift);
  return ob_flat_error(root.file);
}
