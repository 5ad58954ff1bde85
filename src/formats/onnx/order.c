// What each node reads, and so the order in which they can run.
#include "formats/onnx/reader.h"

static void add_free_names(const Onnx__GraphProto *graph, json_t *captures) {
  json_t *read = json_object();
  for (size_t n = 0; n < graph->n_node; n++) {
    const Onnx__NodeProto *node = graph->node[n];
    for (size_t i = 0; i < node->n_input; i++) ob_onnx_name(read, node->input[i], 0);
    ob_onnx_add_captures(node, read);
  }
  for (size_t i = 0; i < graph->n_output; i++)
    ob_onnx_name(read, ob_onnx_text(graph->output[i]->name), 0);

  json_object_del(read, "");
  for (size_t i = 0; i < graph->n_input; i++)
    json_object_del(read, ob_onnx_text(graph->input[i]->name));
  for (size_t i = 0; i < graph->n_initializer; i++)
    json_object_del(read, ob_onnx_text(graph->initializer[i]->name));
  for (size_t i = 0; i < graph->n_sparse_initializer; i++)
    if (graph->sparse_initializer[i]->values)
      json_object_del(read, ob_onnx_text(graph->sparse_initializer[i]->values->name));
  for (size_t n = 0; n < graph->n_node; n++)
    for (size_t i = 0; i < graph->node[n]->n_output; i++)
      json_object_del(read, graph->node[n]->output[i]);
  json_object_update(captures, read);
  json_decref(read);
}

void ob_onnx_add_captures(const Onnx__NodeProto *node, json_t *captures) {
  for (size_t i = 0; i < node->n_attribute; i++) {
    const Onnx__AttributeProto *attribute = node->attribute[i];
    if (attribute->g) add_free_names(attribute->g, captures);
    for (size_t g = 0; g < attribute->n_graphs; g++) add_free_names(attribute->graphs[g], captures);
  }
}

typedef struct sort_node {
  int32_t *sources; // the nodes that it reads from
  size_t source_count, next_source;
  bool is_started, is_placed;
} sort_node;

static sort_node *find_sources(const Onnx__GraphProto *graph, ob_arena *arena) {
  json_t *producers = json_object();
  for (size_t n = 0; n < graph->n_node; n++)
    for (size_t i = 0; i < graph->node[n]->n_output; i++)
      ob_onnx_name(producers, graph->node[n]->output[i], (int32_t)n);
  json_object_del(producers, "");
  sort_node *nodes = OB_NEW(arena, sort_node, graph->n_node);
  for (size_t n = 0; n < graph->n_node; n++) {
    json_t *read = json_object();
    for (size_t i = 0; i < graph->node[n]->n_input; i++)
      ob_onnx_name(read, graph->node[n]->input[i], 0);
    ob_onnx_add_captures(graph->node[n], read);
    nodes[n].sources = OB_NEW(arena, int32_t, json_object_size(read));
    for (void *at = json_object_iter(read); at; at = json_object_iter_next(read, at)) {
      int32_t source = ob_onnx_find(producers, json_object_iter_key(at));
      if (source >= 0) nodes[n].sources[nodes[n].source_count++] = source;
    }
    json_decref(read);
  }
  json_decref(producers);
  return nodes;
}

// Depth first, so that a node moves only to come before the first one that needs it.
static ob_error *place_all(const Onnx__GraphProto *graph, ob_arena *scratch, int32_t *order) {
  sort_node *nodes = find_sources(graph, scratch);
  int32_t *stack = OB_NEW(scratch, int32_t, graph->n_node);
  for (size_t first = 0, placed = 0; first < graph->n_node; first++) {
    size_t height = 0;
    if (!nodes[first].is_placed) stack[height++] = (int32_t)first;
    while (height) {
      sort_node *top = &nodes[stack[height - 1]];
      top->is_started = true;
      if (top->next_source == top->source_count) {
        top->is_placed = true;
        order[placed++] = stack[--height];
        continue;
      }
      int32_t source = top->sources[top->next_source++];
      if (nodes[source].is_placed) continue;
      if (nodes[source].is_started)
        return ob_fail(OB_ERROR_DATA, "op %d (%s) depends on its own result", source,
                       ob_onnx_text(graph->node[source]->op_type));
      stack[height++] = source;
    }
  }
  return NULL;
}

ob_error *ob_onnx_sort(const Onnx__GraphProto *graph, ob_arena *arena, int32_t **out_order) {
  *out_order = OB_NEW(arena, int32_t, graph->n_node);
  ob_arena scratch = {0};
  ob_error *error = place_all(graph, &scratch, *out_order);
  ob_arena_clear(&scratch);
  return error;
}
