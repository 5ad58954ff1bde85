// The structure of a TFLite file: buffers, graphs, signatures and metadata.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/tflite/tflite.h"

enum { UNPACKED_BASE = 256 << 20, UNPACKED_PER_BYTE = 16 };

ob_bytes ob_tflite_payload(ob_flat_table table, int data_slot, int offset_slot) {
  ob_bytes inside = ob_flat_blob(table, data_slot);
  uint64_t offset = (uint64_t)ob_flat_integer(table, offset_slot, OB_UINT64, 0);
  uint64_t size = (uint64_t)ob_flat_integer(table, offset_slot + 1, OB_UINT64, 0);
  return offset > 1 && !inside.size ? ob_flat_range(table.file, offset, size) : inside;
}

ob_bytes ob_tflite_buffer_data(const ob_model_file *file, ob_flat_table buffer) {
  return ob_patchwork_resolve(
      &file->written, ob_tflite_payload(buffer, TFL_BUFFER_DATA, TFL_BUFFER_OUTSIDE_OFFSET));
}

ob_error *ob_tflite_read_indices(ob_tflite_reader *reader, ob_flat_table table, int slot,
                                 size_t limit, bool may_be_absent, const int32_t **out_indices,
                                 size_t *out_count) {
  ob_flat_list list = ob_flat_numbers(table, slot, OB_INT32);
  const int32_t *indices = *out_indices = ob_flat_list_copy(reader->arena, list);
  *out_count = list.count;
  for (size_t i = 0; i < list.count; i++) {
    if (indices[i] == OB_ABSENT && may_be_absent) continue;
    if (indices[i] < 0 || (size_t)indices[i] >= limit)
      return ob_fail(OB_ERROR_DATA, "it refers to tensor %d, but there are %zu", indices[i], limit);
  }
  return NULL;
}

ob_error *ob_tflite_allocate(ob_tflite_reader *reader, size_t count, size_t size,
                             void **out_memory) {
  reader->unpacked_size += (uint64_t)count * size;
  if (reader->unpacked_size > UNPACKED_BASE + (uint64_t)UNPACKED_PER_BYTE * reader->file.bytes.size)
    return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                 "the constants unpack past the limit of %d MiB plus %d times the "
                                 "file's size",
                                 UNPACKED_BASE >> 20, UNPACKED_PER_BYTE),
                         "convert the model with dense weights");
  *out_memory = ob_arena_alloc(reader->arena, count, size);
  return NULL;
}

static void read_buffers(ob_tflite_reader *reader, ob_flat_list list) {
  // Buffer 0 means "none", even in a file that has no buffers.
  reader->buffer_count = list.count ? list.count : 1;
  reader->buffers = OB_NEW(reader->arena, ob_tflite_buffer, reader->buffer_count);
  for (size_t i = 1; i < list.count; i++)
    reader->buffers[i].stored = ob_tflite_buffer_data(reader->owner, ob_flat_table_at(list, i));
}

static void read_opcodes(ob_tflite_reader *reader, ob_flat_list list) {
  ob_tflite_opcode *opcodes = OB_NEW(reader->arena, ob_tflite_opcode, list.count);
  for (size_t i = 0; i < list.count; i++) {
    ob_flat_table opcode = ob_flat_table_at(list, i);
    opcodes[i] = ob_tflite_read_opcode(reader->arena, opcode);
    opcodes[i].builtin = ob_tflite_builtin_code(opcode);
    opcodes[i].version = (int)ob_flat_integer(opcode, TFL_OPCODE_VERSION, OB_INT32, 1);
  }
  reader->opcodes = opcodes;
  reader->opcode_count = list.count;
}

// Reports spell a tensor out for each input or output that it is.
static void charge_ports(ob_flat *file, const ob_graph *graph, const int32_t *ports, size_t count) {
  for (size_t i = 0; i < count && !file->problem; i++)
    ob_flat_charge(file, sizeof(ob_tensor) + strlen(graph->tensors[ports[i]].name));
}

// Files call a pool's positions floats or integers, but each runtime puts its own code in them.
// One that the model gives out keeps its type, so that the model can still be run.
static void retype_winners(ob_graph *graph) {
  ob_tensor *tensors = (ob_tensor *)graph->tensors;
  bool *is_output = ob_alloc(graph->tensor_count, sizeof *is_output);
  for (size_t i = 0; i < graph->output_count; i++) is_output[graph->outputs[i]] = true;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    if (strcmp(node->kind, "max_pool_with_winners") != 0 || node->output_count != 2) continue;
    ob_tensor *places = &tensors[node->outputs[1]];
    if (!is_output[node->outputs[1]] && !places->data && !places->is_state)
      places->dtype = OB_WINNERS;
  }
  free(is_output);
}

static ob_error *read_graph(ob_tflite_reader *reader, ob_flat_table table, ob_graph *graph) {
  graph->name = ob_flat_string(table, TFL_GRAPH_NAME);
  OB_TRY(ob_tflite_read_tensors(reader, table, graph));
  OB_TRY(ob_tflite_read_indices(reader, table, TFL_GRAPH_OUTPUTS, graph->tensor_count, false,
                                &graph->outputs, &graph->output_count));
  charge_ports(&reader->file, graph, graph->inputs, graph->input_count);
  charge_ports(&reader->file, graph, graph->outputs, graph->output_count);
  ob_flat_list ops = ob_flat_tables(table, TFL_GRAPH_OPS);
  ob_node *nodes = OB_NEW(reader->arena, ob_node, ops.count);
  graph->nodes = nodes;
  graph->node_count = ops.count;
  for (size_t n = 0; n < ops.count; n++)
    OB_TRY(ob_error_context(ob_tflite_read_node(reader, ob_flat_table_at(ops, n), graph, &nodes[n]),
                            "op %zu", n));
  retype_winners(graph);
  return NULL;
}

static ob_error *read_ports(ob_arena *arena, ob_flat_list list, const ob_graph *graph,
                            const ob_port **out_ports, size_t *out_count) {
  ob_port *ports = OB_NEW(arena, ob_port, list.count);
  for (size_t i = 0; i < list.count; i++) {
    ob_flat_table port = ob_flat_table_at(list, i);
    int64_t tensor = ob_flat_integer(port, TFL_PORT_TENSOR, OB_UINT32, 0);
    if ((uint64_t)tensor >= graph->tensor_count)
      return ob_fail(OB_ERROR_DATA, "it names tensor %" PRId64 ", but there are %zu", tensor,
                     graph->tensor_count);
    ports[i] = (ob_port){ob_flat_string(port, TFL_PORT_NAME), (int32_t)tensor};
  }
  *out_ports = ports;
  *out_count = list.count;
  return NULL;
}

static ob_error *read_signature(ob_arena *arena, ob_flat_table table, const ob_model *model,
                                ob_signature *signature) {
  signature->name = ob_flat_string(table, TFL_SIGNATURE_KEY);
  signature->graph = (size_t)ob_flat_integer(table, TFL_SIGNATURE_GRAPH, OB_UINT32, 0);
  if (signature->graph >= model->graph_count)
    return ob_fail(OB_ERROR_DATA, "it enters graph %zu, but there are %zu", signature->graph,
                   model->graph_count);
  const ob_graph *graph = &model->graphs[signature->graph];
  OB_TRY(read_ports(arena, ob_flat_tables(table, TFL_SIGNATURE_INPUTS), graph, &signature->inputs,
                    &signature->input_count));
  return read_ports(arena, ob_flat_tables(table, TFL_SIGNATURE_OUTPUTS), graph, &signature->outputs,
                    &signature->output_count);
}

// Runtimes run a model whose metadata points nowhere, so such an entry is merely empty.
static void read_metadata(ob_tflite_reader *reader, ob_flat_list list, ob_model *model) {
  ob_metadata *metadata = OB_NEW(reader->arena, ob_metadata, list.count);
  for (size_t i = 0; i < list.count; i++) {
    ob_flat_table entry = ob_flat_table_at(list, i);
    size_t buffer = (size_t)ob_flat_integer(entry, TFL_METADATA_BUFFER, OB_UINT32, 0);
    metadata[i].name = ob_flat_string(entry, TFL_METADATA_NAME);
    if (buffer < reader->buffer_count) metadata[i].value = reader->buffers[buffer].stored;
  }
  model->metadata = metadata;
  model->metadata_count = list.count;
}

static ob_error *read_root(ob_tflite_reader *reader, ob_flat_table root, ob_model *model) {
  model->index_prefix = "t";
  model->description = ob_flat_string(root, TFL_MODEL_DESCRIPTION);
  read_buffers(reader, ob_flat_tables(root, TFL_MODEL_BUFFERS));
  read_opcodes(reader, ob_flat_tables(root, TFL_MODEL_OPCODES));
  read_metadata(reader, ob_flat_tables(root, TFL_MODEL_METADATA), model);

  ob_flat_list list = ob_flat_tables(root, TFL_MODEL_GRAPHS);
  if (!list.count) return ob_fail(OB_ERROR_DATA, "the model has no graph");
  ob_graph *graphs = OB_NEW(reader->arena, ob_graph, list.count);
  model->graphs = graphs;
  model->graph_count = reader->graph_count = list.count;
  for (size_t g = 0; g < list.count; g++)
    OB_TRY(ob_error_context(read_graph(reader, ob_flat_table_at(list, g), &graphs[g]), "graph %zu",
                            g));

  list = ob_flat_tables(root, TFL_MODEL_SIGNATURES);
  ob_signature *signatures = OB_NEW(reader->arena, ob_signature, list.count);
  model->signatures = signatures;
  model->signature_count = list.count;
  for (size_t i = 0; i < list.count; i++)
    OB_TRY(ob_error_context(
        read_signature(reader->arena, ob_flat_table_at(list, i), model, &signatures[i]),
        "signature %zu", i));
  return NULL;
}

static ob_error *read_model(ob_model_file *file) {
  ob_model *model = &file->model;
  ob_tflite_reader reader = {ob_flat_open(file->contents), &file->arena, .owner = file};
  ob_error *error = read_root(&reader, ob_flat_root(&reader.file), model);
  if (!reader.file.problem) return error;
  ob_error_destroy(error); // it only follows from the bad read
  return ob_flat_error(&reader.file);
}

static bool recognises(ob_bytes file) {
  return file.size >= 8 && memcmp(file.data + 4, "TFL3", 4) == 0;
}

const ob_model_format ob_tflite_format = {
    "tflite",        recognises,           read_model,          ob_tflite_rewrite,
    ob_tflite_raise, ob_tflite_write_edit, ob_tflite_tool_file, ob_tflite_tool_commands};
