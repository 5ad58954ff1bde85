// Turns a request to cut and expose into an edit. A plain cut is one lane.
#include <string.h>

#include "formats/onnx/edit.h"

typedef struct cutter {
  ob_onnx_edit *edit;
  bool has_lanes;
  bool *is_named, *is_kept; // by tensor: its own name is in use; as a constant
  bool *is_copied;          // by node

  // The current lane.
  const ob_shape *shapes;
  const char **names; // by tensor; NULL if the lane has no such value yet
  bool *is_listed;    // by tensor: that name is among the new graph's inputs or outputs
} cutter;

static ob_error *check_copyable(const ob_graph *graph, int32_t tensor) {
  if (graph->tensors[tensor].is_unnamed_result)
    return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %d is a result that the file leaves out", tensor);
  if (!ob_dtype_is_numeric(graph->tensors[tensor].dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %d holds no numbers to copy", tensor);
  return NULL;
}

static const char *name_value(cutter *cut, int32_t index) {
  const ob_tensor *tensor = &cut->edit->graph->tensors[index];
  bool is_taken = cut->is_named[index] || (tensor->data && cut->has_lanes);
  cut->is_named[index] = true;
  return cut->names[index] = is_taken ? ob_onnx_edit_name(cut->edit, tensor->name) : tensor->name;
}

// Constants come along with whatever reads them, once for all lanes.
static void keep_constant(cutter *cut, int32_t tensor, ob_buffer *defaults) {
  ob_onnx_edit *edit = cut->edit;
  const ob_onnx_source *source = &edit->parsed->sources[tensor];
  cut->names[tensor] = edit->graph->tensors[tensor].name;
  if (cut->is_kept[tensor]) return;
  cut->is_kept[tensor] = true;
  if (source->initializer) ob_onnx_list_add(&edit->initializers, source->initializer);
  if (source->sparse_initializer)
    ob_onnx_list_add(&edit->sparse_initializers, source->sparse_initializer);
  if (source->producer != OB_ABSENT)
    ob_onnx_list_add(&edit->nodes, edit->parsed->nodes[source->producer]);
  // Old files must list it as an input; in new ones that keeps runtimes from folding it.
  if (source->as_input) ob_onnx_list_add(defaults, source->as_input);
}

static ob_error *need(cutter *cut, int32_t tensor, ob_buffer *defaults) {
  if (tensor == OB_ABSENT || cut->names[tensor]) return NULL;
  if (!cut->edit->graph->tensors[tensor].data)
    return ob_fail(OB_ERROR_USAGE, "the cut needs tensor %d, but neither takes nor computes it",
                   tensor);
  keep_constant(cut, tensor, defaults);
  return NULL;
}

static char **renamed(cutter *cut, char **names, size_t count, const int32_t *tensors,
                      size_t tensor_count) {
  char **result = ob_arena_copy(&cut->edit->arena, (const void *)names, count * sizeof *names);
  for (size_t i = 0; i < count && i < tensor_count; i++)
    if (*names[i] && tensors[i] != OB_ABSENT) result[i] = (char *)cut->names[tensors[i]];
  return result;
}

static ob_error *add_node(cutter *cut, int32_t index, ob_buffer *defaults) {
  ob_onnx_edit *edit = cut->edit;
  const ob_node *node = &edit->graph->nodes[index];
  const Onnx__NodeProto *old = edit->parsed->nodes[index];
  if (strcmp(node->kind, "constant") == 0) return need(cut, node->outputs[0], defaults);
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t input = node->inputs[i];
    OB_TRY(need(cut, input, defaults));
    if (i >= old->n_input && cut->names[input] != edit->graph->tensors[input].name)
      return ob_fail(OB_ERROR_UNSUPPORTED, "lanes can't share what a subgraph of op %d reads",
                     index);
  }
  for (size_t i = 0; i < node->output_count; i++) {
    if (cut->names[node->outputs[i]])
      return ob_fail(OB_ERROR_USAGE, "the cut has tensor %d twice", node->outputs[i]);
    name_value(cut, node->outputs[i]);
  }
  Onnx__NodeProto *copy = ob_arena_copy(&edit->arena, old, sizeof *old);
  copy->input = renamed(cut, old->input, old->n_input, node->inputs, node->input_count);
  copy->output = renamed(cut, old->output, old->n_output, node->outputs, node->output_count);
  if (cut->is_copied[index] && node->name) copy->name = ob_onnx_edit_name(edit, node->name);
  cut->is_copied[index] = true;
  ob_onnx_list_add(&edit->nodes, copy);
  return NULL;
}

static ob_error *add_output(cutter *cut, int32_t tensor, bool wants_copy, ob_buffer *defaults) {
  ob_onnx_edit *edit = cut->edit;
  OB_TRY(need(cut, tensor, defaults));
  const ob_tensor *output = &edit->graph->tensors[tensor];
  if (wants_copy || cut->is_listed[tensor] || output->data || output->is_unnamed_result ||
      ob_onnx_is_widened(output)) {
    OB_TRY(check_copyable(edit->graph, tensor));
    ob_onnx_edit_expose(edit, tensor, cut->names[tensor], cut->shapes);
    return NULL;
  }
  cut->is_listed[tensor] = true;
  ob_onnx_list_add(&edit->outputs,
                   ob_onnx_edit_port(edit, tensor, cut->names[tensor], cut->shapes));
  return NULL;
}

// Runtimes can't infer the types of all ops' results, so what the file states is kept.
static void keep_stated_types(cutter *cut, const ob_node *node) {
  ob_onnx_edit *edit = cut->edit;
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t tensor = node->outputs[i];
    const ob_onnx_source *source = &edit->parsed->sources[tensor];
    if (!source->type || cut->is_listed[tensor] || edit->graph->tensors[tensor].data) continue;
    Onnx__ValueInfoProto value = ONNX__VALUE_INFO_PROTO__INIT;
    if (source->as_inner) value = *source->as_inner;
    value.name = (char *)cut->names[tensor];
    value.type = source->type;
    ob_onnx_list_add(&edit->inner_values, ob_arena_copy(&edit->arena, &value, sizeof value));
  }
}

static ob_error *add_lane(cutter *cut, const ob_rewrite *lane, ob_buffer *defaults) {
  ob_onnx_edit *edit = cut->edit;
  for (size_t i = 0; i < lane->input_count; i++) {
    int32_t tensor = lane->inputs[i];
    if (edit->graph->tensors[tensor].is_unnamed_result) return check_copyable(edit->graph, tensor);
    cut->is_listed[tensor] = true;
    ob_onnx_edit_feed(edit, tensor, name_value(cut, tensor), cut->shapes);
  }
  for (size_t n = 0; n < lane->node_count; n++) OB_TRY(add_node(cut, lane->nodes[n], defaults));
  for (size_t i = 0; i < lane->output_count; i++)
    OB_TRY(add_output(cut, lane->outputs[i], false, defaults));
  for (size_t i = 0; i < lane->exposed_count; i++)
    OB_TRY(add_output(cut, lane->exposed[i], true, defaults));
  for (size_t n = 0; n < lane->node_count; n++)
    keep_stated_types(cut, &edit->graph->nodes[lane->nodes[n]]);
  return NULL;
}

static void forget(cutter *cut, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT) cut->names[tensors[i]] = NULL;
  ob_mark_tensors(cut->is_listed, tensors, count, false);
}

// Only what the lane has touched: a long model has as many lanes as it has groups of ops.
static void forget_lane(cutter *cut, const ob_rewrite *lane) {
  forget(cut, lane->inputs, lane->input_count);
  forget(cut, lane->outputs, lane->output_count);
  forget(cut, lane->exposed, lane->exposed_count);
  for (size_t n = 0; n < lane->node_count; n++) {
    const ob_node *node = &cut->edit->graph->nodes[lane->nodes[n]];
    forget(cut, node->inputs, node->input_count);
    forget(cut, node->outputs, node->output_count);
  }
}

static ob_error *cut_graph(ob_onnx_edit *edit, const ob_rewrite *request) {
  size_t count = edit->graph->tensor_count;
  ob_arena *arena = &edit->arena;
  cutter cut = {edit,
                request->lane_count > 1,
                OB_NEW(arena, bool, count),
                OB_NEW(arena, bool, count),
                OB_NEW(arena, bool, edit->graph->node_count),
                .names = OB_NEW(arena, const char *, count),
                .is_listed = OB_NEW(arena, bool, count)};
  const ob_rewrite *lanes = request->lane_count ? request->lanes : request;
  ob_buffer defaults = {0};
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < (cut.has_lanes ? request->lane_count : 1); i++) {
    cut.shapes = lanes[i].shapes ? lanes[i].shapes : request->shapes;
    error = add_lane(&cut, &lanes[i], &defaults);
    forget_lane(&cut, &lanes[i]);
  }
  ob_buffer_append(&edit->inputs, defaults.data, defaults.size);
  ob_buffer_clear(&defaults);
  return error;
}

static ob_error *extend_graph(ob_onnx_edit *edit, const ob_rewrite *request) {
  const Onnx__GraphProto *old = edit->parsed->proto->graph;
  for (size_t n = 0; n < old->n_node; n++) ob_onnx_list_add(&edit->nodes, edit->parsed->nodes[n]);
  for (size_t i = 0; i < old->n_output; i++) ob_onnx_list_add(&edit->outputs, old->output[i]);
  for (size_t i = 0; i < request->exposed_count; i++) {
    int32_t tensor = request->exposed[i];
    OB_TRY(check_copyable(edit->graph, tensor));
    ob_onnx_edit_expose(edit, tensor, edit->graph->tensors[tensor].name, request->shapes);
  }
  return NULL;
}

ob_error *ob_onnx_rewrite(const ob_model *model, const ob_rewrite *rewrite,
                          ob_patchwork *out_file) {
  if (rewrite->graph)
    return ob_fail(OB_ERROR_UNSUPPORTED, "an op relies on the inputs and outputs of graph %zu",
                   rewrite->graph);
  bool is_cut = rewrite->nodes || rewrite->lane_count;
  ob_onnx_edit edit;
  ob_error *error = ob_onnx_edit_start(model, &edit);
  if (!error) error = is_cut ? cut_graph(&edit, rewrite) : extend_graph(&edit, rewrite);
  if (!error) error = ob_onnx_edit_write(&edit, is_cut, out_file);
  ob_onnx_edit_clear(&edit);
  return error;
}
