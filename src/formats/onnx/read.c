// The model as a whole.
#include <string.h>

#include "formats/onnx/reader.h"

enum { GRAPH_FIELD = 7, IR_VERSION_TAG = 0x08, MAX_OPSETS = 1024 };

static ob_error *read_header(ob_model_file *file, const Onnx__ModelProto *proto) {
  ob_arena *arena = &file->arena;
  const char *version = ob_onnx_text(proto->producer_version);
  file->model.description = ob_arena_format(arena, "%s%s%s", ob_onnx_text(proto->producer_name),
                                            *version ? " " : "", version);
  ob_metadata *metadata = OB_NEW(arena, ob_metadata, proto->n_metadata_props);
  for (size_t i = 0; i < proto->n_metadata_props; i++) {
    const char *value = ob_onnx_text(proto->metadata_props[i]->value);
    metadata[i] = (ob_metadata){ob_onnx_text(proto->metadata_props[i]->key),
                                {(const uint8_t *)value, strlen(value)}};
  }
  file->model.metadata = metadata;
  file->model.metadata_count = proto->n_metadata_props;

  if (proto->n_opset_import > MAX_OPSETS)
    return ob_fail(OB_ERROR_DATA, "it is past the limit of %d op sets", MAX_OPSETS);
  ob_version *versions = OB_NEW(arena, ob_version, proto->n_opset_import + 1);
  versions[0] = (ob_version){"IR", proto->ir_version};
  for (size_t i = 0; i < proto->n_opset_import; i++) {
    const char *domain = ob_onnx_domain(proto->opset_import[i]->domain);
    versions[i + 1] = (ob_version){*domain ? domain : "opset", proto->opset_import[i]->version};
  }
  file->versions = versions;
  file->version_count = proto->n_opset_import + 1;
  return NULL;
}

static void name_dims(ob_model_file *file, const ob_onnx_scope *scope) {
  file->dim_names = OB_NEW(&file->arena, const char *const *, scope->tensor_count);
  for (size_t t = 0; t < scope->tensor_count; t++) {
    const Onnx__TensorShapeProto *shape = ob_onnx_stated_shape(scope->sources[t].type);
    if (!shape || !ob_tensor_is_dynamic(&scope->tensors[t])) continue;
    const char **names = OB_NEW(&file->arena, const char *, OB_MAX_RANK);
    for (size_t axis = 0; axis < shape->n_dim && axis < OB_MAX_RANK; axis++) {
      const Onnx__TensorShapeProto__Dimension *dim = shape->dim[axis];
      bool is_named = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
      if (is_named && *dim->dim_param && strcmp(dim->dim_param, "?") != 0)
        names[axis] = dim->dim_param;
    }
    file->dim_names[t] = names;
  }
}

// A runtime will open every file that the model names, whether or not we read the tensor.
static ob_error *confine(ProtobufCMessage *message, void *reader) {
  const Onnx__TensorProto *tensor = (const Onnx__TensorProto *)message;
  if (message->descriptor != &onnx__tensor_proto__descriptor ||
      tensor->data_location != ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    return NULL;
  ob_bytes bytes;
  return ob_error_context(ob_onnx_read_external(reader, tensor, &bytes), "tensor %s",
                          ob_onnx_text(tensor->name));
}

static ob_error *confine_all(ob_onnx_reader *reader) {
  Onnx__ModelProto *proto = reader->parsed->proto;
  for (size_t f = 0; f < proto->n_functions; f++)
    for (size_t i = 0; i < reader->functions[f].default_count; i++)
      OB_TRY(ob_onnx_visit(&reader->functions[f].defaults[i]->base, confine, reader));
  return ob_onnx_visit(&proto->base, confine, reader);
}

// Old exporters repeat names, and a name that is repeated says nothing about the values.
static void index_inherited(ob_onnx_reader *reader, const ob_model_file *origin) {
  const ob_graph *graph = &origin->model.graphs[0];
  const ob_onnx_parsed *parsed = origin->parsed;
  for (size_t t = 0; t < graph->tensor_count; t++) {
    if (!parsed->sources[t].initializer) continue;
    const char *name = graph->tensors[t].name;
    bool is_repeated = ob_onnx_find(reader->inherited, name) != OB_ONNX_UNNAMED;
    ob_onnx_name(reader->inherited, name, is_repeated ? OB_ABSENT : (int32_t)t);
  }
}

static ob_error *read_parts(ob_onnx_reader *reader) {
  ob_model_file *file = reader->file;
  ProtobufCMessage *message;
  OB_TRY(ob_onnx_unpack(&onnx__model_proto__descriptor, file->contents, &file->written,
                        reader->arena, &message));
  Onnx__ModelProto *proto = reader->parsed->proto = (Onnx__ModelProto *)message;
  if (!proto->graph) return ob_fail(OB_ERROR_DATA, "it has no graph");
  OB_TRY(read_header(file, proto));
  OB_TRY(ob_onnx_read_functions(reader));
  OB_TRY(confine_all(reader));
  if (file->origin && !file->has_own_constants) index_inherited(reader, file->origin);
  ob_onnx_scope scope = {reader, proto->graph};
  int32_t index;
  OB_TRY(ob_onnx_read_graph(&scope, &index));
  reader->parsed->sources = scope.sources;
  name_dims(file, &scope);
  return NULL;
}

static ob_error *read_model(ob_model_file *file) {
  ob_model *model = &file->model;
  ob_onnx_reader reader = {file,
                           &file->arena,
                           OB_NEW(&file->arena, ob_onnx_parsed, 1),
                           .sidecar_indices = json_object(),
                           .function_indices = json_object(),
                           .inherited = json_object(),
                           .allowance = ob_onnx_allowance(model->bytes.size)};
  file->parsed = reader.parsed;
  ob_error *error = read_parts(&reader);
  model->graph_count = reader.graphs.size / sizeof(ob_graph);
  model->graphs = (const ob_graph *)ob_buffer_finish(&reader.graphs, reader.arena);
  model->sidecar_count = reader.sidecars.size / sizeof(ob_sidecar);
  model->sidecars = (const ob_sidecar *)ob_buffer_finish(&reader.sidecars, reader.arena);
  json_decref(reader.sidecar_indices);
  json_decref(reader.function_indices);
  json_decref(reader.inherited);
  return error;
}

static const ob_attribute *stated_attributes(const ob_model *model, size_t node, ob_arena *arena,
                                             size_t *out_count) {
  const ob_onnx_parsed *parsed = ob_model_file_of(model)->parsed;
  const Onnx__NodeProto *proto = parsed->nodes[node];
  ob_onnx_reader reader = {.arena = arena, .allowance = ob_onnx_allowance(model->bytes.size)};
  ob_attribute *attributes = OB_NEW(arena, ob_attribute, proto->n_attribute);
  *out_count = 0;
  for (size_t i = 0; i < proto->n_attribute; i++) {
    Onnx__AttributeProto *each = proto->attribute[i];
    ob_error *error =
        ob_onnx_read_attribute(&reader, ob_onnx_text(each->name), each, &attributes[*out_count]);
    *out_count += !error && attributes[*out_count].name;
    ob_error_destroy(error);
  }
  return attributes;
}

// There is no magic. A file that starts as usual and then breaks off is taken for a damaged one.
static bool recognises(ob_bytes file) {
  if (ob_onnx_has_field(file, GRAPH_FIELD)) return true;
  return file.size >= 8 && file.data[0] == IR_VERSION_TAG && !ob_onnx_is_whole(file) &&
         memcmp(file.data + 4, "ORTM", 4) != 0;
}

const ob_model_format ob_onnx_format = {"onnx",
                                        recognises,
                                        read_model,
                                        ob_onnx_rewrite,
                                        ob_onnx_raise,
                                        ob_onnx_write_edit,
                                        ob_onnx_tool_file,
                                        ob_onnx_tool_commands,
                                        stated_attributes,
                                        .has_lanes = true};
