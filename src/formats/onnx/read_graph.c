#include <string.h>

#include "formats/onnx/reader.h"

enum { MAX_EXPANDED_NODES = 250000 };

static int32_t append_tensor(ob_onnx_scope *scope, ob_tensor tensor) {
  int32_t index = (int32_t)scope->tensor_count++;
  scope->tensors[index] = tensor;
  scope->sources[index].producer = OB_ABSENT;
  if (*tensor.name) ob_onnx_name(scope->names, tensor.name, index);
  return index;
}

ob_error *ob_onnx_add_tensor(ob_onnx_scope *scope, const char *name, int32_t *out_tensor) {
  const Onnx__GraphProto *graph = scope->proto;
  // What an inner graph defines hides what its sibling captures under the same name.
  int32_t earlier = *name ? ob_onnx_find(scope->names, name) : OB_ONNX_UNNAMED;
  if (earlier >= (int32_t)scope->capture_count)
    return ob_fail(OB_ERROR_DATA, "tensor %s is defined twice", name);
  *out_tensor = append_tensor(scope, (ob_tensor){name, .is_unnamed_result = !*name});
  ob_onnx_source *source = &scope->sources[*out_tensor];
  int32_t stated = *name ? ob_onnx_find(scope->stated, name) : OB_ONNX_UNNAMED;
  if (stated >= 0 && (size_t)stated < graph->n_value_info) {
    source->as_inner = graph->value_info[stated];
    source->type = source->as_inner->type;
  } else if (stated >= 0) {
    source->type = graph->output[(size_t)stated - graph->n_value_info]->type;
  }
  ob_onnx_read_type(source->type, &scope->tensors[*out_tensor]);
  return NULL;
}

static void index_stated_types(ob_onnx_scope *scope) {
  const Onnx__GraphProto *graph = scope->proto;
  for (size_t i = 0; i < graph->n_value_info + graph->n_output; i++) {
    const Onnx__ValueInfoProto *value =
        i < graph->n_value_info ? graph->value_info[i] : graph->output[i - graph->n_value_info];
    if (ob_onnx_is_typed(value->type))
      ob_onnx_name(scope->stated, ob_onnx_text(value->name), (int32_t)i);
  }
}

// They are the first tensors. An optional input that a function's call leaves out stays absent.
static void add_captured(ob_onnx_scope *scope) {
  if (!scope->capture_count) return;
  json_t *names = json_object();
  ob_onnx_add_captures(scope->caller_proto, names);
  const int32_t *outer = scope->caller->inputs + scope->caller->input_count - scope->capture_count;
  for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at), outer++) {
    int32_t tensor =
        append_tensor(scope, *outer == OB_ABSENT ? (ob_tensor){""} : scope->outer->tensors[*outer]);
    ob_onnx_name(scope->names, json_object_iter_key(at), *outer == OB_ABSENT ? OB_ABSENT : tensor);
  }
  json_decref(names);
}

// A rewritten model keeps its initializers' names and values, so it needs no copies of its own.
static const void *inherited_values(const ob_onnx_scope *scope, const char *name) {
  int32_t tensor = scope->outer ? OB_ONNX_UNNAMED : ob_onnx_find(scope->reader->inherited, name);
  return tensor < 0 ? NULL : scope->reader->file->origin->model.graphs[0].tensors[tensor].data;
}

static ob_error *read_initializers(ob_onnx_scope *scope) {
  const Onnx__GraphProto *graph = scope->proto;
  ob_tensor tensor;
  for (size_t i = 0; i < graph->n_initializer; i++) {
    Onnx__TensorProto *proto = graph->initializer[i];
    const char *name = ob_onnx_text(proto->name);
    OB_TRY(ob_onnx_read_tensor(scope->reader, proto, inherited_values(scope, name), &tensor));
    scope->sources[append_tensor(scope, tensor)].initializer = proto;
  }
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    OB_TRY(ob_onnx_read_sparse(scope->reader, graph->sparse_initializer[i], &tensor));
    scope->sources[append_tensor(scope, tensor)].sparse_initializer = graph->sparse_initializer[i];
  }
  return NULL;
}

// An inner graph need not state its inputs' types: they are those of what its caller passes.
static void take_callers_type(const ob_onnx_scope *scope, size_t position, ob_tensor *input) {
  bool is_loop = scope->caller != scope->call && strcmp(scope->caller->op, "Loop") == 0;
  if (is_loop && position < 2) {
    input->dtype = position ? OB_BOOL : OB_INT64;
    return;
  }
  size_t passed = scope->caller->input_count - scope->capture_count;
  if (passed > scope->proto->n_input) position += passed - scope->proto->n_input; // Scan of opset 8
  int32_t outer = position < passed ? scope->caller->inputs[position] : OB_ABSENT;
  if (outer == OB_ABSENT) return;
  const char *name = input->name;
  if (scope->caller == scope->call) *input = scope->outer->tensors[outer];
  input->name = name;
  input->dtype = scope->outer->tensors[outer].dtype;
  input->bits = scope->outer->tensors[outer].bits;
}

static ob_error *read_input(ob_onnx_scope *scope, size_t position, int32_t *inputs, size_t *count) {
  Onnx__ValueInfoProto *value = scope->proto->input[position];
  const char *name = ob_onnx_text(value->name);
  bool is_call = scope->caller && scope->caller == scope->call;
  if (is_call && ob_node_input(scope->caller, (int)position) == OB_ABSENT) {
    if (position < scope->caller->input_count)
      inputs[(*count)++] = append_tensor(scope, (ob_tensor){""});
    ob_onnx_name(scope->names, name, OB_ABSENT);
    return NULL;
  }
  int32_t index = ob_onnx_find(scope->names, name);
  if (index >= (int32_t)scope->capture_count && scope->tensors[index].data && !is_call) {
    scope->sources[index].as_input = value;
    return NULL;
  }
  if (!*name) return ob_fail(OB_ERROR_DATA, "input %zu has no name", position);
  OB_TRY(ob_onnx_add_tensor(scope, name, &index));
  inputs[(*count)++] = index;
  scope->sources[index].as_input = value;
  scope->sources[index].type = value->type;
  if (!ob_onnx_read_type(value->type, &scope->tensors[index]) && !scope->outer)
    return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                 "input %s is past the limit of %d dimensions or 2^31 elements",
                                 name, OB_MAX_RANK),
                         "export the model with a smaller input");
  if (scope->caller && !ob_onnx_is_typed(value->type))
    take_callers_type(scope, position, &scope->tensors[index]);
  return NULL;
}

static ob_error *read_inputs(ob_onnx_scope *scope, ob_graph *graph) {
  int32_t *inputs =
      OB_NEW(scope->reader->arena, int32_t, scope->proto->n_input + scope->capture_count);
  graph->inputs = inputs;
  for (size_t i = 0; i < scope->proto->n_input; i++)
    OB_TRY(read_input(scope, i, inputs, &graph->input_count));
  for (size_t i = 0; i < scope->capture_count; i++) inputs[graph->input_count++] = (int32_t)i;
  return NULL;
}

static ob_error *read_nodes(ob_onnx_scope *scope, ob_graph *graph) {
  const Onnx__GraphProto *proto = scope->proto;
  ob_arena *arena = scope->reader->arena;
  int32_t *order;
  OB_TRY(ob_onnx_sort(proto, arena, &order));
  ob_node *nodes = OB_NEW(arena, ob_node, proto->n_node);
  Onnx__NodeProto **sorted = OB_NEW(arena, Onnx__NodeProto *, proto->n_node);
  graph->nodes = nodes;
  graph->node_count = proto->n_node;
  for (size_t n = 0; n < proto->n_node; n++) {
    sorted[n] = proto->node[order[n]];
    if ((size_t)order[n] != n) graph->file_indices = order;
    ob_error *error = ob_onnx_read_node(scope, sorted[n], &nodes[n]);
    if (error && scope->depth > 2) return error; // the outermost places say enough
    OB_TRY(ob_error_context(error, "op %d (%s)", order[n], nodes[n].op));
    for (size_t i = 0; i < nodes[n].output_count; i++)
      scope->sources[nodes[n].outputs[i]].producer = (int32_t)n;
  }
  if (!scope->outer) scope->reader->parsed->nodes = sorted;
  return NULL;
}

static ob_error *read_outputs(const ob_onnx_scope *scope, ob_graph *graph) {
  int32_t *outputs = OB_NEW(scope->reader->arena, int32_t, scope->proto->n_output);
  graph->outputs = outputs;
  graph->output_count = scope->proto->n_output;
  for (size_t i = 0; i < graph->output_count; i++) {
    const char *name = ob_onnx_text(scope->proto->output[i]->name);
    outputs[i] = ob_onnx_find(scope->names, name);
    if (outputs[i] < 0) return ob_fail(OB_ERROR_DATA, "nothing defines output %s", name);
  }
  return NULL;
}

static ob_error *make_room(ob_onnx_scope *scope) {
  ob_onnx_reader *reader = scope->reader;
  const Onnx__GraphProto *proto = scope->proto;
  if (scope->depth >= OB_MAX_NESTING)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "graphs nest deeper than the limit of %d%s", OB_MAX_NESTING,
                scope->function ? ", or a function calls itself" : ""),
        "flatten the model's control flow, or check an inner part as a model of its own");
  if (scope->function) reader->expanded_nodes += proto->n_node + 1;
  if (reader->expanded_nodes > MAX_EXPANDED_NODES)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "functions expand past the limit of %d ops", MAX_EXPANDED_NODES),
        "check a part of the model");
  size_t count =
      scope->capture_count + proto->n_input + proto->n_initializer + proto->n_sparse_initializer;
  size_t mentions = proto->n_value_info + proto->n_output;
  for (size_t n = 0; n < proto->n_node; n++) count += proto->node[n]->n_output;
  OB_TRY(ob_onnx_spend(reader, (count + mentions) * (sizeof(ob_tensor) + sizeof(ob_onnx_source))));
  scope->tensors = OB_NEW(reader->arena, ob_tensor, count);
  scope->sources = OB_NEW(reader->arena, ob_onnx_source, count);
  scope->element_types = OB_NEW(reader->arena, ob_dtype, count);
  return NULL;
}

static ob_error *read_parts(ob_onnx_scope *scope, ob_graph *graph) {
  OB_TRY(make_room(scope));
  index_stated_types(scope);
  add_captured(scope);
  OB_TRY(read_initializers(scope));
  OB_TRY(read_inputs(scope, graph));
  OB_TRY(read_nodes(scope, graph));
  graph->tensors = scope->tensors;
  graph->tensor_count = scope->tensor_count;
  return read_outputs(scope, graph);
}

ob_error *ob_onnx_read_graph(ob_onnx_scope *scope, int32_t *out_index) {
  ob_buffer *graphs = &scope->reader->graphs;
  ob_graph graph = {ob_onnx_text(scope->proto->name)};
  *out_index = (int32_t)(graphs->size / sizeof graph);
  ob_buffer_extend(graphs, sizeof graph);
  scope->names = json_object();
  scope->stated = json_object();
  ob_error *error = read_parts(scope, &graph);
  json_decref(scope->names);
  json_decref(scope->stated);
  ((ob_graph *)graphs->data)[*out_index] = graph;
  return error;
}
