// Writes an edit: the new tables, and changed copies of those on the path from the root to them.
#include <stdlib.h>
#include <string.h>

#include "formats/tflite/layouts.h"
#include "formats/tflite/tables.h"

// What the file places on a page of its own stays so, for runtimes that map it.
enum { PAGE = 1 << 14, SMALL_ALIGNMENT = 64 };

typedef struct job {
  ob_tflite_tables tables;
  const ob_model *model;
  const ob_tflite_edit *edit;
} job;

static void put_graphs(job *work, size_t from, ob_flat_list old) {
  size_t list = ob_flat_put_list(&work->tables.writer, from, NULL, old.count, 4);
  for (size_t g = 0; g < old.count; g++) {
    ob_flat_table graph = ob_flat_table_at(old, g);
    if (g != work->edit->graph) {
      ob_flat_link_old(&work->tables.writer, list + 4 * g, graph.at);
      continue;
    }
    ob_flat_cells cells =
        ob_flat_put_changed(&work->tables.writer, list + 4 * g, graph, &ob_tflite_graph_layout,
                            OB_SLOT(TFL_GRAPH_OPS + 1) - 1);
    ob_tflite_put_graph(&work->tables, &cells, work->edit);
  }
}

// TFLM's memory plan assumes the old lifetimes; control dependencies name ops by index.
bool ob_tflite_is_still_true(const ob_tflite_edit *edit, const char *metadata) {
  if (strcmp(metadata, "OfflineMemoryAllocation") == 0) return false;
  return !edit->renumbers_ops || strcmp(metadata, "model_control_dependencies") != 0;
}

static void put_metadata(job *work, size_t from, ob_flat_list old) {
  size_t count = 0;
  for (size_t i = 0; i < old.count; i++)
    count += ob_tflite_is_still_true(work->edit, work->model->metadata[i].name);
  size_t cell = ob_flat_put_list(&work->tables.writer, from, NULL, count, 4);
  for (size_t i = 0; i < old.count; i++) {
    if (!ob_tflite_is_still_true(work->edit, work->model->metadata[i].name)) continue;
    ob_flat_link_old(&work->tables.writer, cell, ob_flat_table_at(old, i).at);
    cell += 4;
  }
}

// The old ports that still apply, in their order, then one for each tensor that has none.
static void put_ports(job *work, size_t from, ob_flat_list old, const int32_t *tensors,
                      size_t count, size_t *unnamed) {
  ob_flat_writer *writer = &work->tables.writer;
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
  size_t list = ob_flat_put_list(&work->tables.writer, from, NULL, old.count, 4);
  for (size_t i = 0; i < old.count && !work->tables.writer.failed; i++) {
    ob_flat_table table = ob_flat_table_at(old, i);
    if (work->model->signatures[i].graph != edit->graph) {
      ob_flat_link_old(&work->tables.writer, list + 4 * i, table.at);
      continue;
    }
    ob_flat_cells cells =
        ob_flat_put_changed(&work->tables.writer, list + 4 * i, table, &ob_tflite_signature_layout,
                            OB_SLOT(TFL_SIGNATURE_INPUTS) | OB_SLOT(TFL_SIGNATURE_OUTPUTS));
    put_ports(work, cells.at[TFL_SIGNATURE_INPUTS], ob_flat_tables(table, TFL_SIGNATURE_INPUTS),
              edit->inputs, edit->input_count, unnamed);
    put_ports(work, cells.at[TFL_SIGNATURE_OUTPUTS], ob_flat_tables(table, TFL_SIGNATURE_OUTPUTS),
              edit->outputs, edit->output_count, unnamed);
  }
  free(unnamed);
}

ob_error *ob_tflite_write(const ob_model *model, ob_flat_table root, const ob_tflite_edit *edit,
                          ob_patchwork *out_file) {
  job work = {{ob_flat_write_begin(root.file, &out_file->own),
               ob_flat_tables(root, TFL_MODEL_BUFFERS), ob_flat_tables(root, TFL_MODEL_OPCODES),
               edit->drops_buffer},
              model,
              edit};
  ob_flat_list metadata = ob_flat_tables(root, TFL_MODEL_METADATA);
  ob_flat_list signatures = ob_flat_tables(root, TFL_MODEL_SIGNATURES);
  ob_flat_cells cells = ob_flat_put_changed(
      &work.tables.writer, OB_FLAT_ROOT_CELL, root, &ob_tflite_model_layout,
      OB_SLOT(TFL_MODEL_GRAPHS) | OB_SLOT(TFL_MODEL_BUFFERS) | OB_SLOT(TFL_MODEL_OPCODES) |
          (metadata.count ? OB_SLOT(TFL_MODEL_METADATA) : 0) |
          (signatures.count ? OB_SLOT(TFL_MODEL_SIGNATURES) : 0));
  // The graph comes first, since it numbers the new buffers and op codes.
  put_graphs(&work, cells.at[TFL_MODEL_GRAPHS], ob_flat_tables(root, TFL_MODEL_GRAPHS));
  ob_tflite_put_shared(&work.tables, &cells);
  if (metadata.count) put_metadata(&work, cells.at[TFL_MODEL_METADATA], metadata);
  if (signatures.count) put_signatures(&work, cells.at[TFL_MODEL_SIGNATURES], signatures);

  size_t shift;
  OB_TRY(ob_flat_write_finish(&work.tables.writer,
                              model->bytes.size > PAGE ? PAGE : SMALL_ALIGNMENT, &shift));
  // A change to the new file would clone it in turn, and a clone must not have holes.
  if (work.tables.writer.clone) out_file->takes_no_loans = true;
  ob_tflite_append_source(model, root, out_file);
  ob_bytes contents;
  OB_TRY(ob_patchwork_lay_out(out_file, &contents));
  ob_tflite_relocate(root, (uint8_t *)contents.data + shift, shift);
  return ob_flat_error(root.file);
}
