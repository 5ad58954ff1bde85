// What a cut leaves behind. Tensors and buffers keep their indices, so each stays as a stub. Other
// graphs stay whole: LiteRT's NPU compiler crashes on an empty one.
#include "formats/tflite/edit.h"
#include "formats/tflite/tflite.h"

static void mark_live(const ob_graph *graph, int64_t tensor, bool *live) {
  if ((uint64_t)tensor < graph->tensor_count) live[tensor] = true;
}

// Blockwise and multi-axis scales and zero points are tensors, in the same slots.
static void mark_parameters(const ob_graph *graph, ob_flat_table tensor, bool *live) {
  ob_flat_table quant = ob_flat_child(tensor, TFL_TENSOR_QUANT);
  if (ob_flat_integer(quant, TFL_QUANT_DETAILS_TYPE, OB_UINT8, 0) < TFL_DETAILS_BLOCKWISE) return;
  ob_flat_table details = ob_flat_child(quant, TFL_QUANT_DETAILS);
  for (int slot = TFL_BLOCKS_SCALES; slot <= TFL_BLOCKS_ZERO_POINTS; slot++)
    mark_live(graph, ob_flat_integer(details, slot, OB_INT32, 0), live);
}

static bool *find_live_tensors(const ob_graph *graph, ob_flat_table table, const ob_rewrite *cut,
                               ob_arena *arena) {
  bool *live = OB_NEW(arena, bool, graph->tensor_count);
  ob_mark_tensors(live, cut->inputs, cut->input_count, true);
  ob_mark_tensors(live, cut->outputs, cut->output_count, true);
  ob_mark_tensors(live, cut->exposed, cut->exposed_count, true);
  ob_flat_list ops = ob_flat_tables(table, TFL_GRAPH_OPS);
  for (size_t n = 0; n < cut->node_count; n++) {
    const ob_node *node = &graph->nodes[cut->nodes[n]];
    ob_mark_tensors(live, node->inputs, node->input_count, true);
    ob_mark_tensors(live, node->outputs, node->output_count, true);
    ob_flat_list inner = ob_flat_numbers(ob_flat_table_at(ops, (size_t)cut->nodes[n]),
                                         TFL_OP_INTERMEDIATES, OB_INT32);
    for (size_t i = 0; i < inner.count; i++) mark_live(graph, ob_flat_number_at(inner, i), live);
  }
  ob_flat_list tensors = ob_flat_tables(table, TFL_GRAPH_TENSORS);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (live[t]) mark_parameters(graph, ob_flat_table_at(tensors, t), live);
  return live;
}

// Otherwise TFLM would find room for all of them at once, and CompiledModel would refuse a model
// for an unused state.
void ob_tflite_prune_tensors(const ob_model *model, ob_flat_table root, const ob_rewrite *cut,
                             bool with_constants, ob_arena *arena, ob_tflite_edit *edit) {
  const ob_graph *graph = &model->graphs[cut->graph];
  ob_flat_table table = ob_flat_table_at(ob_flat_tables(root, TFL_MODEL_GRAPHS), cut->graph);
  const bool *live = find_live_tensors(graph, table, cut, arena);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (!live[t] && (with_constants || !graph->tensors[t].data))
      edit->tensors[t] =
          ob_tflite_new_tensor(graph->tensors[t].name, TFL_TYPE_FLOAT32, &(ob_shape){1, {1}});
}

static bool keeps_unknown_op(const ob_model *model, const ob_rewrite *cut) {
  for (size_t g = 0; g < model->graph_count; g++) {
    const ob_graph *graph = &model->graphs[g];
    bool is_cut = g == cut->graph;
    for (size_t n = 0; n < (is_cut ? cut->node_count : graph->node_count); n++)
      if (!*graph->nodes[is_cut ? (size_t)cut->nodes[n] : n].kind) return true;
  }
  return false;
}

static void mark_buffer(ob_flat_table user, int slot, size_t count, bool *marks, bool value) {
  size_t buffer = (size_t)ob_flat_integer(user, slot, OB_UINT32, 0);
  if (buffer < count) marks[buffer] = value;
}

// A buffer that no tensor of the file has may serve something that we don't know, so it stays.
static bool *find_dropped_buffers(ob_flat_table root, const ob_tflite_edit *edit, ob_arena *arena) {
  size_t count = ob_flat_tables(root, TFL_MODEL_BUFFERS).count;
  bool *dropped = OB_NEW(arena, bool, count);
  ob_flat_list graphs = ob_flat_tables(root, TFL_MODEL_GRAPHS);
  ob_flat_list old = ob_flat_tables(ob_flat_table_at(graphs, edit->graph), TFL_GRAPH_TENSORS);
  for (size_t t = 0; t < old.count; t++)
    mark_buffer(ob_flat_table_at(old, t), TFL_TENSOR_BUFFER, count, dropped, true);
  for (size_t g = 0; g < graphs.count; g++) {
    ob_flat_list tensors = ob_flat_tables(ob_flat_table_at(graphs, g), TFL_GRAPH_TENSORS);
    for (size_t t = 0; t < tensors.count; t++)
      mark_buffer(g == edit->graph ? edit->tensors[t].kept : ob_flat_table_at(tensors, t),
                  TFL_TENSOR_BUFFER, count, dropped, false);
  }
  ob_flat_list metadata = ob_flat_tables(root, TFL_MODEL_METADATA);
  for (size_t i = 0; i < metadata.count; i++)
    mark_buffer(ob_flat_table_at(metadata, i), TFL_METADATA_BUFFER, count, dropped, false);
  return dropped;
}

// Dropping weights means copying every tensor's table, for each cut.
static bool is_mostly_tables(const ob_graph *graph) {
  enum { MANY_TENSORS = 4096, BYTES_PER_TABLE = 64 };
  size_t weights = 0;
  for (const ob_tensor *tensor = graph->tensors; tensor < graph->tensors + graph->tensor_count;
       tensor++)
    if (tensor->data) weights += ob_shape_count(&tensor->shape) * ob_dtypes[tensor->dtype].size;
  return graph->tensor_count > MANY_TENSORS && weights < graph->tensor_count * BYTES_PER_TABLE;
}

bool ob_tflite_prune_weights(const ob_model *model, ob_flat_table root, const ob_rewrite *cut,
                             ob_arena *arena, ob_tflite_edit *edit) {
  if (keeps_unknown_op(model, cut) || is_mostly_tables(&model->graphs[cut->graph])) return false;
  edit->tensors = ob_arena_copy(arena, edit->tensors, edit->tensor_count * sizeof *edit->tensors);
  ob_tflite_prune_tensors(model, root, cut, true, arena, edit);
  edit->drops_buffer = find_dropped_buffers(root, edit, arena);
  return true;
}
