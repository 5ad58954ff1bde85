// Drops the functions and op sets that a model does not use, and can take out all that names it.
#include <string.h>

#include "formats/onnx/reader.h"

typedef struct compactor {
  ob_arena arena;
  Onnx__ModelProto *model;
  json_t *ops, *domains; // in use
  json_t *own_domains;   // of its functions
  json_t *names;         // that have been replaced
} compactor;

#define AS(Type, name) (message->descriptor == &onnx__##name##__descriptor ? (Type *)message : NULL)

static const char *op_key(compactor *work, const char *domain, const char *op) {
  return ob_arena_format(&work->arena, "%s\n%s", ob_onnx_domain(domain), ob_onnx_text(op));
}

static ob_error *note_use(ProtobufCMessage *message, void *context) {
  compactor *work = context;
  const Onnx__TensorProto *tensor = AS(Onnx__TensorProto, tensor_proto);
  if (tensor && tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    return ob_error_hint(ob_fail(OB_ERROR_UNSUPPORTED, "an op's own weights are in another file"),
                         "save the model with its weights inside");
  const Onnx__NodeProto *node = AS(Onnx__NodeProto, node_proto);
  if (!node) return NULL;
  ob_onnx_name(work->ops, op_key(work, node->domain, node->op_type), 0);
  ob_onnx_name(work->domains, ob_onnx_domain(node->domain), 0);
  return NULL;
}

static void drop_unused_imports(const compactor *work, Onnx__OperatorSetIdProto **imports,
                                size_t *count) {
  size_t kept = 0;
  for (size_t i = 0; i < *count; i++) {
    const char *domain = ob_onnx_domain(imports[i]->domain);
    if (!*domain || json_object_get(work->domains, domain)) imports[kept++] = imports[i];
  }
  *count = kept;
}

static ob_error *drop_unused(compactor *work) {
  Onnx__ModelProto *model = work->model;
  OB_TRY(ob_onnx_visit(&model->graph->base, note_use, work));
  size_t kept = 0;
  for (size_t f = 0; f < model->n_functions;) {
    Onnx__FunctionProto *function = model->functions[f++];
    if (!json_object_get(work->ops, op_key(work, function->domain, function->name))) continue;
    model->functions[f - 1] = model->functions[kept];
    model->functions[kept++] = function;
    OB_TRY(ob_onnx_visit(&function->base, note_use, work));
    f = kept; // it may call one that was passed over
  }
  model->n_functions = kept;
  drop_unused_imports(work, model->opset_import, &model->n_opset_import);
  for (size_t f = 0; f < kept; f++)
    drop_unused_imports(work, model->functions[f]->opset_import,
                        &model->functions[f]->n_opset_import);
  model->graph->n_quantization_annotation = 0;
  return NULL;
}

// Equal names stay equal, so scopes need no care.
static void replace(compactor *work, char **name, char letter) {
  if (!*name || !**name) return;
  if (ob_onnx_find(work->names, *name) < 0)
    ob_onnx_name(work->names, *name, (int32_t)json_object_size(work->names));
  *name = ob_arena_format(&work->arena, "%c%d", letter, ob_onnx_find(work->names, *name));
}

static void replace_all(compactor *work, char **names, size_t count) {
  for (size_t i = 0; i < count; i++) replace(work, &names[i], 't');
}

// `op` may be NULL.
static void replace_function(compactor *work, char **domain, char **op) {
  if (!json_object_get(work->own_domains, ob_onnx_domain(*domain))) return;
  replace(work, domain, 'd');
  if (op) replace(work, op, 'f');
}

// Fields newer than our onnx.proto go too, but for those that say which function runs, and how.
static void drop_unknown_fields(ProtobufCMessage *message) {
  unsigned kept = 0;
  for (unsigned i = 0; i < message->n_unknown_fields; i++) {
    uint32_t tag = message->unknown_fields[i].tag;
    if ((AS(void, node_proto) && tag == NODE_OVERLOAD) ||
        (AS(void, function_proto) && (tag == FUNCTION_DEFAULTS || tag == FUNCTION_OVERLOAD)))
      message->unknown_fields[kept++] = message->unknown_fields[i];
  }
  message->n_unknown_fields = kept;
}

static void drop_texts(ProtobufCMessage *message) {
  static const char *const fields[] = {"doc_string", "denotation", "producer_name",
                                       "producer_version"};
  for (size_t i = 0; i < OB_COUNT(fields); i++) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, fields[i]);
    if (field) *(char **)(void *)((char *)message + field->offset) = NULL;
  }
}

static ob_error *anonymise(ProtobufCMessage *message, void *context) {
  compactor *work = context;
  drop_unknown_fields(message);
  drop_texts(message);
  Onnx__NodeProto *node = AS(Onnx__NodeProto, node_proto);
  Onnx__FunctionProto *function = AS(Onnx__FunctionProto, function_proto);
  Onnx__GraphProto *graph = AS(Onnx__GraphProto, graph_proto);
  Onnx__TensorProto *tensor = AS(Onnx__TensorProto, tensor_proto);
  Onnx__ValueInfoProto *value = AS(Onnx__ValueInfoProto, value_info_proto);
  Onnx__OperatorSetIdProto *import = AS(Onnx__OperatorSetIdProto, operator_set_id_proto);
  Onnx__TensorShapeProto__Dimension *dim =
      AS(Onnx__TensorShapeProto__Dimension, tensor_shape_proto__dimension);
  if (node) {
    node->name = NULL;
    replace_all(work, node->input, node->n_input);
    replace_all(work, node->output, node->n_output);
    replace_function(work, &node->domain, &node->op_type);
  } else if (function) {
    replace_all(work, function->input, function->n_input);
    replace_all(work, function->output, function->n_output);
    replace_function(work, &function->domain, &function->name);
  } else if (graph) {
    graph->name = (char *)"graph";
    graph->n_quantization_annotation = 0;
  } else if (tensor || value) {
    replace(work, tensor ? &tensor->name : &value->name, 't');
  } else if (import) {
    replace_function(work, &import->domain, NULL);
  } else if (dim && dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM) {
    replace(work, &dim->dim_param, 'n');
  }
  return NULL;
}

static ob_error *anonymise_model(compactor *work) {
  Onnx__ModelProto *model = work->model;
  model->domain = NULL;
  model->has_model_version = false;
  model->n_metadata_props = 0;
  for (size_t f = 0; f < model->n_functions; f++) {
    const char *domain = ob_onnx_domain(model->functions[f]->domain);
    if (*domain && strcmp(domain, "com.microsoft") != 0) ob_onnx_name(work->own_domains, domain, 0);
  }
  return ob_onnx_visit(&model->base, anonymise, work);
}

ob_error *ob_onnx_compact(ob_patchwork *file, bool is_anonymous, ob_buffer *out_file) {
  ob_bytes contents;
  OB_TRY(ob_patchwork_lay_out(file, &contents));
  compactor work = {{0}, NULL, json_object(), json_object(), json_object(), json_object()};
  ProtobufCMessage *message = NULL;
  ob_error *error =
      ob_onnx_unpack(&onnx__model_proto__descriptor, contents, file, &work.arena, &message);
  work.model = (Onnx__ModelProto *)message;
  if (!error) error = drop_unused(&work);
  if (!error && is_anonymous) error = anonymise_model(&work);
  if (!error)
    onnx__model_proto__pack(
        work.model, ob_buffer_extend(out_file, onnx__model_proto__get_packed_size(work.model)));
  json_decref(work.ops);
  json_decref(work.domains);
  json_decref(work.own_domains);
  json_decref(work.names);
  ob_arena_clear(&work.arena);
  return error;
}
