#include <stdlib.h>
#include <string.h>

#include "formats/onnx/lower.h"
#include "formats/onnx/reader.h"

enum { NEWEST_OPSET = 29 };
enum { MAX_ATTRIBUTES = 1024, COST_PER_INPUT = 64 }; // in bytes; it stands for the time too

static int64_t find_opset(Onnx__OperatorSetIdProto *const *imports, size_t count,
                          const char *domain) {
  for (size_t i = count; i-- > 0;)
    if (strcmp(ob_onnx_domain(imports[i]->domain), domain) == 0) return imports[i]->version;
  return 0;
}

// The oldest files import nothing, and mean opset 1. For one that imports only other domains,
// runtimes take their newest.
int64_t ob_onnx_model_opset(const Onnx__ModelProto *model, const char *domain) {
  int64_t opset = find_opset(model->opset_import, model->n_opset_import, domain);
  if (opset) return opset;
  return model->n_opset_import && !*domain ? NEWEST_OPSET : 1;
}

static int64_t opset_of(const ob_onnx_scope *scope, const char *domain) {
  const Onnx__FunctionProto *function = scope->function ? scope->function->proto : NULL;
  int64_t opset =
      function ? find_opset(function->opset_import, function->n_opset_import, domain) : 0;
  return opset ? opset : ob_onnx_model_opset(scope->reader->parsed->proto, domain);
}

static ob_error *add_input(const ob_onnx_scope *scope, const char *name, int32_t *inputs,
                           size_t *count) {
  int32_t tensor = *name ? ob_onnx_find(scope->names, name) : OB_ABSENT;
  if (tensor == OB_ONNX_UNNAMED)
    return ob_fail(OB_ERROR_DATA, "it reads %s, which nothing defines", name);
  inputs[(*count)++] = tensor;
  return NULL;
}

static ob_error *read_inputs(ob_onnx_scope *scope, const Onnx__NodeProto *proto, json_t *captures,
                             ob_node *node) {
  size_t most = proto->n_input + json_object_size(captures), count = 0;
  OB_TRY(ob_onnx_spend(scope->reader, most * COST_PER_INPUT));
  int32_t *inputs = OB_NEW(scope->reader->arena, int32_t, most);
  for (size_t i = 0; i < proto->n_input; i++)
    OB_TRY(add_input(scope, proto->input[i], inputs, &count));
  while (count && inputs[count - 1] == OB_ABSENT && !json_object_size(captures)) count--;
  for (void *at = json_object_iter(captures); at; at = json_object_iter_next(captures, at))
    OB_TRY(add_input(scope, json_object_iter_key(at), inputs, &count));
  node->inputs = inputs;
  node->input_count = count;
  return NULL;
}

// Within a function, an attribute can name one of the call's, or else the function's default.
static ob_error *read_reference(const ob_onnx_scope *scope, const char *name, const char *target,
                                ob_attribute *out_attribute) {
  const ob_attribute *given = ob_node_attribute(scope->call, target);
  *out_attribute = given ? *given : (ob_attribute){0};
  if (given) out_attribute->name = name;
  for (size_t i = 0; !given && i < scope->function->default_count; i++)
    if (strcmp(ob_onnx_text(scope->function->defaults[i]->name), target) == 0)
      return ob_onnx_read_attribute(scope->reader, name, scope->function->defaults[i],
                                    out_attribute);
  return NULL;
}

static ob_error *read_attributes(const ob_onnx_scope *scope, const Onnx__NodeProto *proto,
                                 ob_node *node) {
  if (proto->n_attribute > MAX_ATTRIBUTES)
    return ob_fail(OB_ERROR_DATA, "it is past the limit of %d attributes", MAX_ATTRIBUTES);
  OB_TRY(ob_onnx_spend(scope->reader, proto->n_attribute * sizeof(ob_attribute)));
  ob_attribute *attributes = OB_NEW(scope->reader->arena, ob_attribute, proto->n_attribute);
  node->attributes = attributes;
  for (size_t i = 0; i < proto->n_attribute; i++) {
    const Onnx__AttributeProto *each = proto->attribute[i];
    const char *name = ob_onnx_text(each->name), *target = ob_onnx_text(each->ref_attr_name);
    ob_attribute *attribute = &attributes[node->attribute_count];
    if (*target && !scope->function)
      return ob_fail(OB_ERROR_DATA, "attribute %s is a reference, outside any function", name);
    OB_TRY(*target ? read_reference(scope, name, target, attribute)
                   : ob_onnx_read_attribute(scope->reader, name, each, attribute));
    node->attribute_count += attribute->name != NULL;
  }
  return NULL;
}

static ob_error *read_outputs(ob_onnx_scope *scope, const Onnx__NodeProto *proto, ob_node *node) {
  size_t count = proto->n_output;
  while (count && !*proto->output[count - 1]) count--;
  int32_t *outputs = OB_NEW(scope->reader->arena, int32_t, count);
  node->outputs = outputs;
  node->output_count = count;
  int32_t first = ob_node_input(node, 0);
  for (size_t i = 0; i < count; i++) {
    OB_TRY(ob_onnx_add_tensor(scope, proto->output[i], &outputs[i]));
    if (first == OB_ABSENT || ob_onnx_is_typed(scope->sources[outputs[i]].type)) continue;
    scope->tensors[outputs[i]].dtype = scope->tensors[first].dtype;
    scope->tensors[outputs[i]].bits = scope->tensors[first].bits;
  }
  return NULL;
}

static int by_callee_order(const void *a, const void *b) {
  const char *first = ob_onnx_text((*(Onnx__AttributeProto *const *)a)->name);
  const char *second = ob_onnx_text((*(Onnx__AttributeProto *const *)b)->name);
  int then_first = (strcmp(second, "then_branch") == 0) - (strcmp(first, "then_branch") == 0);
  return then_first ? then_first : strcmp(first, second);
}

static ob_error *read_subgraphs(const ob_onnx_scope *inner, ob_node *node) {
  const Onnx__NodeProto *proto = inner->caller_proto;
  size_t count = 0, graph_count = 0;
  Onnx__AttributeProto *holders[MAX_ATTRIBUTES];
  for (size_t i = 0; i < proto->n_attribute; i++) {
    size_t held = (proto->attribute[i]->g != NULL) + proto->attribute[i]->n_graphs;
    if (held) holders[count++] = proto->attribute[i];
    graph_count += held;
  }
  if (!count) return NULL;
  qsort((void *)holders, count, sizeof(Onnx__AttributeProto *), by_callee_order);
  int32_t *callees = OB_NEW(inner->reader->arena, int32_t, graph_count);
  node->callees = callees;
  for (size_t i = 0; i < count; i++)
    for (size_t g = holders[i]->g ? 0 : 1; g <= holders[i]->n_graphs; g++) {
      ob_onnx_scope scope = *inner;
      scope.proto = g ? holders[i]->graphs[g - 1] : holders[i]->g;
      OB_TRY(ob_onnx_read_graph(&scope, &callees[node->callee_count++]));
    }
  return NULL;
}

// Each call gets a graph of its own, since types and attributes differ from call to call.
static ob_error *read_call(ob_onnx_scope *inner, const ob_onnx_function *function, ob_node *node) {
  Onnx__GraphProto body = function->body;
  if (node->input_count > body.n_input || node->output_count > body.n_output)
    return ob_fail(OB_ERROR_DATA, "it has more inputs or outputs than its function");
  OB_TRY(ob_onnx_spend(inner->reader, function->size));
  body.n_output = node->output_count;
  inner->proto = &body;
  inner->function = function;
  inner->call = node;
  int32_t *callee = OB_NEW(inner->reader->arena, int32_t, 1);
  ob_error *error = ob_onnx_read_graph(inner, callee);
  inner->proto = NULL;
  if (error) return error;
  node->kind = "call";
  node->callees = callee;
  node->callee_count = 1;
  const ob_graph *graph = (const ob_graph *)inner->reader->graphs.data + *callee;
  for (size_t i = 0; i < node->output_count; i++) {
    ob_tensor *output = &inner->outer->tensors[node->outputs[i]];
    if (ob_onnx_is_typed(inner->outer->sources[node->outputs[i]].type)) continue;
    output->dtype = graph->tensors[graph->outputs[i]].dtype;
    output->bits = graph->tensors[graph->outputs[i]].bits;
  }
  return NULL;
}

static const ob_onnx_op *find_op(const char *domain, const char *op) {
  char *name = ob_format("%s%s%s", domain, *domain ? ":" : "", op);
  const ob_onnx_op *row = ob_onnx_op_find(name);
  free(name);
  return row;
}

// A sequence, a map or an optional stays opaque, whatever its op does with tensors.
static void settle_types(ob_onnx_scope *scope, const ob_node *node, bool is_known) {
  int32_t first = ob_node_input(node, 0);
  bool follows_guess = first != OB_ABSENT && scope->sources[first].is_type_guessed;
  for (size_t i = 0; i < node->output_count; i++) {
    ob_onnx_source *source = &scope->sources[node->outputs[i]];
    if (!ob_onnx_is_typed(source->type))
      source->is_type_guessed = !is_known || follows_guess;
    else if (source->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE || follows_guess)
      ob_onnx_read_type(source->type, &scope->tensors[node->outputs[i]]);
  }
}

static ob_error *read_parts(ob_onnx_scope *scope, const Onnx__NodeProto *proto, json_t *captures,
                            ob_node *node) {
  ob_onnx_reader *reader = scope->reader;
  const char *domain = ob_onnx_domain(proto->domain);
  const ob_onnx_op *row = find_op(domain, node->op);
  const ob_onnx_function *function = row ? NULL : ob_onnx_function_find(reader, proto);
  int64_t opset = opset_of(scope, domain);
  node->version = opset > 0 && opset <= INT32_MAX ? (int)opset : 0;
  OB_TRY(read_inputs(scope, proto, captures, node));
  OB_TRY(read_attributes(scope, proto, node));
  OB_TRY(read_outputs(scope, proto, node));
  size_t capture_count = json_object_size(captures);
  ob_onnx_scope inner = {reader, NULL,          scope->depth + 1, scope,      node,
                         proto,  capture_count, scope->function,  scope->call};
  OB_TRY(read_subgraphs(&inner, node));
  if (function && !node->callee_count) return read_call(&inner, function, node);
  if (!*domain && strcmp(node->op, "Constant") == 0) {
    if (node->output_count != 1 || node->input_count)
      return ob_fail(OB_ERROR_DATA, "it must have one output and no input");
    node->kind = "constant";
    return ob_onnx_read_constant(reader, node, &scope->tensors[node->outputs[0]]);
  }
  if (row) node->kind = row->kind;
  if (row && row->lower)
    row->lower(&(ob_lowering){reader->arena, node, opset, scope->tensors, scope->element_types,
                              (const ob_graph *)reader->graphs.data, capture_count, row->data});
  settle_types(scope, node, row != NULL);
  return NULL;
}

ob_error *ob_onnx_read_node(ob_onnx_scope *scope, const Onnx__NodeProto *proto, ob_node *out_node) {
  *out_node = (ob_node){"", ob_onnx_text(proto->op_type)};
  if (proto->name && *proto->name) out_node->name = proto->name;
  json_t *captures = json_object();
  ob_onnx_add_captures(proto, captures);
  ob_error *error = read_parts(scope, proto, captures, out_node);
  json_decref(captures);
  return error;
}
