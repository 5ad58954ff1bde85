// Writes a model that has no byte of the file but those that it is given.
#include "formats/tflite/tables.h"

enum { SCHEMA_VERSION = 3 };

static void put_metadata(ob_tflite_tables *tables, size_t from, const ob_model *model,
                         const ob_tflite_edit *edit) {
  ob_flat_writer *writer = &tables->writer;
  size_t count = 0;
  for (size_t i = 0; i < model->metadata_count; i++)
    count += ob_tflite_is_still_true(edit, model->metadata[i].name);
  size_t cell = ob_flat_put_list(writer, from, NULL, count, 4);
  for (size_t i = 0; i < model->metadata_count; i++) {
    const ob_metadata *entry = &model->metadata[i];
    if (!ob_tflite_is_still_true(edit, entry->name)) continue;
    ob_flat_cells cells = ob_flat_put_table(writer, cell, OB_SLOT(TFL_METADATA_BUFFER + 1) - 1);
    ob_flat_set(writer, cells.at[TFL_METADATA_BUFFER], ob_tflite_add_buffer(tables, entry->value));
    ob_flat_put_string(writer, cells.at[TFL_METADATA_NAME], entry->name);
    cell += 4;
  }
}

// A port that is new takes its tensor's name.
static void put_ports(ob_flat_writer *writer, size_t from, const ob_port *old, size_t old_count,
                      const int32_t *renumbered, const ob_tflite_edit *edit, bool are_inputs) {
  const int32_t *tensors = are_inputs ? edit->inputs : edit->outputs;
  size_t count = are_inputs ? edit->input_count : edit->output_count;
  size_t list = ob_flat_put_list(writer, from, NULL, count, 4);
  for (size_t i = 0; i < count; i++) {
    const char *name = edit->tensors[tensors[i]].name;
    for (size_t p = 0; p < old_count; p++)
      if (renumbered[old[p].tensor] == tensors[i]) name = old[p].name;
    ob_flat_cells cells = ob_flat_put_table(writer, list + 4 * i, OB_SLOT(TFL_PORT_TENSOR + 1) - 1);
    ob_flat_set(writer, cells.at[TFL_PORT_TENSOR], (uint32_t)tensors[i]);
    ob_flat_put_string(writer, cells.at[TFL_PORT_NAME], name);
  }
}

static void put_signature(ob_flat_writer *writer, size_t from, const ob_signature *old,
                          const int32_t *renumbered, const ob_tflite_edit *edit) {
  ob_flat_cells cells = ob_flat_put_table(writer, ob_flat_put_list(writer, from, NULL, 1, 4),
                                          OB_SLOT(TFL_SIGNATURE_KEY + 1) - 1);
  ob_flat_put_string(writer, cells.at[TFL_SIGNATURE_KEY], old->name);
  put_ports(writer, cells.at[TFL_SIGNATURE_INPUTS], old->inputs, old->input_count, renumbered, edit,
            true);
  put_ports(writer, cells.at[TFL_SIGNATURE_OUTPUTS], old->outputs, old->output_count, renumbered,
            edit, false);
}

ob_error *ob_tflite_write_anew(const ob_model *model, ob_flat_table root,
                               const ob_tflite_edit *edits, size_t count, const int32_t *renumbered,
                               bool is_anonymous, ob_buffer *out_file) {
  ob_tflite_tables tables = {ob_flat_write_begin(root.file, out_file)};
  ob_flat_writer *writer = &tables.writer;
  const ob_signature *signature = is_anonymous ? NULL : ob_model_signature(model, edits->graph);
  bool has_metadata = !is_anonymous && model->metadata_count;
  ob_flat_cells cells = ob_flat_put_table(writer, OB_FLAT_ROOT_CELL,
                                          (OB_SLOT(TFL_MODEL_BUFFERS + 1) - 1) |
                                              (has_metadata ? OB_SLOT(TFL_MODEL_METADATA) : 0) |
                                              (signature ? OB_SLOT(TFL_MODEL_SIGNATURES) : 0));
  ob_flat_set(writer, cells.at[TFL_MODEL_VERSION], SCHEMA_VERSION);
  ob_flat_put_string(writer, cells.at[TFL_MODEL_DESCRIPTION],
                     is_anonymous ? "" : model->description);
  size_t list = ob_flat_put_list(writer, cells.at[TFL_MODEL_GRAPHS], NULL, count, 4);
  for (size_t g = 0; g < count; g++) {
    ob_flat_cells graph = ob_flat_put_table(writer, list + 4 * g, OB_SLOT(TFL_GRAPH_NAME + 1) - 1);
    const char *name = g ? "callee" : "main";
    ob_flat_put_string(writer, graph.at[TFL_GRAPH_NAME],
                       is_anonymous ? name : model->graphs[edits[g].graph].name);
    ob_tflite_put_graph(&tables, &graph, &edits[g]);
  }
  if (has_metadata) put_metadata(&tables, cells.at[TFL_MODEL_METADATA], model, edits);
  if (signature)
    put_signature(writer, cells.at[TFL_MODEL_SIGNATURES], signature, renumbered, edits);
  ob_tflite_put_shared(&tables, &cells);
  return ob_flat_write_finish_alone(writer);
}
