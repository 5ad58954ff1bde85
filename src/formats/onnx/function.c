// The functions that a model defines for itself.
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/reader.h"

const char *ob_onnx_domain(const char *domain) {
  return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

// The caller frees it.
static char *key_of(const char *domain, const char *name, const ProtobufCMessage *message,
                    uint32_t overload_field) {
  ob_bytes overload = {(const uint8_t *)"", 0};
  for (size_t i = 0; i < message->n_unknown_fields; i++) {
    ob_bytes field = ob_onnx_newer_field(message, i, overload_field);
    if (field.data) overload = field;
  }
  return ob_format("%s\n%s\n%.*s", ob_onnx_domain(domain), ob_onnx_text(name), (int)overload.size,
                   (const char *)overload.data);
}

static Onnx__ValueInfoProto **untyped_values(ob_arena *arena, char **names, size_t count) {
  Onnx__ValueInfoProto **values = OB_NEW(arena, Onnx__ValueInfoProto *, count);
  for (size_t i = 0; i < count; i++) {
    values[i] = OB_NEW(arena, Onnx__ValueInfoProto, 1);
    onnx__value_info_proto__init(values[i]);
    values[i]->name = names[i];
  }
  return values;
}

static ob_error *unpack_newer(ob_arena *arena, const ProtobufCMessage *message, uint32_t number,
                              const ProtobufCMessageDescriptor *type, ProtobufCMessage ***out_list,
                              size_t *out_count) {
  *out_list = OB_NEW(arena, ProtobufCMessage *, message->n_unknown_fields);
  for (size_t i = 0; i < message->n_unknown_fields; i++) {
    ob_bytes field = ob_onnx_newer_field(message, i, number);
    if (field.data) OB_TRY(ob_onnx_unpack(type, field, NULL, arena, &(*out_list)[(*out_count)++]));
  }
  return NULL;
}

static ob_error *read_function(ob_arena *arena, const Onnx__FunctionProto *proto,
                               ob_onnx_function *function) {
  Onnx__GraphProto *body = &function->body;
  function->proto = proto;
  function->size = onnx__function_proto__get_packed_size(proto);
  onnx__graph_proto__init(body);
  body->name = proto->name;
  body->node = proto->node;
  body->n_node = proto->n_node;
  body->input = untyped_values(arena, proto->input, body->n_input = proto->n_input);
  body->output = untyped_values(arena, proto->output, body->n_output = proto->n_output);
  ProtobufCMessage **list;
  OB_TRY(unpack_newer(arena, &proto->base, FUNCTION_TYPES, &onnx__value_info_proto__descriptor,
                      &list, &body->n_value_info));
  body->value_info = (Onnx__ValueInfoProto **)list;
  OB_TRY(unpack_newer(arena, &proto->base, FUNCTION_DEFAULTS, &onnx__attribute_proto__descriptor,
                      &list, &function->default_count));
  function->defaults = (Onnx__AttributeProto **)list;
  return NULL;
}

ob_error *ob_onnx_read_functions(ob_onnx_reader *reader) {
  const Onnx__ModelProto *model = reader->parsed->proto;
  reader->functions = OB_NEW(reader->arena, ob_onnx_function, model->n_functions);
  for (size_t i = 0; i < model->n_functions; i++) {
    const Onnx__FunctionProto *proto = model->functions[i];
    OB_TRY(ob_error_context(read_function(reader->arena, proto, &reader->functions[i]),
                            "function %s", ob_onnx_text(proto->name)));
    char *key = key_of(proto->domain, proto->name, &proto->base, FUNCTION_OVERLOAD);
    ob_onnx_name(reader->function_indices, key, (int32_t)i);
    free(key);
  }
  return NULL;
}

const ob_onnx_function *ob_onnx_function_find(const ob_onnx_reader *reader,
                                              const Onnx__NodeProto *node) {
  char *key = key_of(node->domain, node->op_type, &node->base, NODE_OVERLOAD);
  int32_t index = ob_onnx_find(reader->function_indices, key);
  free(key);
  return index < 0 ? NULL : &reader->functions[index];
}
