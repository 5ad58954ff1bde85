#include "formats/onnx/edit.h"

#include <string.h>

#include "formats/onnx/lower.h"

enum { LAST_TYPE_CODE = 63, COPY_OPSET = 13 };
static const char prefix_stem[] = "opblame";

void *ob_onnx_edit_message(ob_onnx_edit *edit, const ProtobufCMessageDescriptor *type) {
  void *message = ob_arena_alloc(&edit->arena, 1, type->sizeof_message);
  protobuf_c_message_init(type, message);
  return message;
}

static void note_name(const char *name, size_t *longest) {
  size_t stem = strlen(prefix_stem);
  if (!name || strncmp(name, prefix_stem, stem) != 0) return;
  size_t underscores = strspn(name + stem, "_");
  if (underscores > *longest) *longest = underscores;
}

static ob_error *note_names(ProtobufCMessage *message, void *longest) {
  if (message->descriptor == &onnx__value_info_proto__descriptor)
    note_name(((const Onnx__ValueInfoProto *)message)->name, longest);
  if (message->descriptor == &onnx__tensor_proto__descriptor)
    note_name(((const Onnx__TensorProto *)message)->name, longest);
  if (message->descriptor != &onnx__node_proto__descriptor) return NULL;
  const Onnx__NodeProto *node = (const Onnx__NodeProto *)message;
  note_name(node->name, longest);
  for (size_t i = 0; i < node->n_output; i++) note_name(node->output[i], longest);
  return NULL;
}

ob_error *ob_onnx_edit_start(const ob_model *model, ob_onnx_edit *out_edit) {
  *out_edit = (ob_onnx_edit){{0}, &model->graphs[0], ob_model_file_of(model)->parsed};
  size_t underscores = 0, stem = strlen(prefix_stem);
  OB_TRY(ob_onnx_visit(&out_edit->parsed->proto->graph->base, note_names, &underscores));
  char *prefix = ob_arena_alloc(&out_edit->arena, stem + underscores + 2, 1);
  memset(mempcpy(prefix, prefix_stem, stem), '_', underscores + 1);
  out_edit->prefix = prefix;
  return NULL;
}

void ob_onnx_edit_clear(ob_onnx_edit *edit) {
  ob_buffer *lists[] = {&edit->nodes,        &edit->inputs,       &edit->outputs,
                        &edit->inner_values, &edit->initializers, &edit->sparse_initializers};
  for (size_t i = 0; i < OB_COUNT(lists); i++) ob_buffer_clear(lists[i]);
  ob_arena_clear(&edit->arena);
}

void ob_onnx_list_add(ob_buffer *list, const void *message) {
  ob_buffer_append(list, (const void *)&message, sizeof message);
}

char *ob_onnx_edit_name(ob_onnx_edit *edit, const char *like) {
  return ob_arena_format(&edit->arena, "%s%zu_%s", edit->prefix, edit->name_count++, like);
}

int32_t ob_onnx_type_code(ob_dtype dtype, int bits) {
  for (int32_t code = 1; code <= LAST_TYPE_CODE; code++) {
    int its_bits;
    if (ob_onnx_dtype(code, &its_bits) == dtype && its_bits == bits) return code;
  }
  return 0;
}

static Onnx__TensorShapeProto *new_shape(ob_onnx_edit *edit, const ob_shape *shape) {
  Onnx__TensorShapeProto *proto = ob_onnx_edit_message(edit, &onnx__tensor_shape_proto__descriptor);
  proto->n_dim = (size_t)shape->rank;
  proto->dim = OB_NEW(&edit->arena, Onnx__TensorShapeProto__Dimension *, proto->n_dim);
  for (int axis = 0; axis < shape->rank; axis++) {
    proto->dim[axis] = ob_onnx_edit_message(edit, &onnx__tensor_shape_proto__dimension__descriptor);
    if (shape->dims[axis] < 0) continue;
    proto->dim[axis]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    proto->dim[axis]->dim_value = shape->dims[axis];
  }
  return proto;
}

Onnx__ValueInfoProto *ob_onnx_edit_value(ob_onnx_edit *edit, const char *name, int32_t type_code,
                                         const ob_shape *shape) {
  Onnx__TypeProto__Tensor *type = ob_onnx_edit_message(edit, &onnx__type_proto__tensor__descriptor);
  type->has_elem_type = true;
  type->elem_type = type_code;
  if (shape) type->shape = new_shape(edit, shape);
  Onnx__ValueInfoProto *value = ob_onnx_edit_message(edit, &onnx__value_info_proto__descriptor);
  value->name = (char *)name;
  value->type = ob_onnx_edit_message(edit, &onnx__type_proto__descriptor);
  value->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
  value->type->tensor_type = type;
  return value;
}

Onnx__ValueInfoProto *ob_onnx_edit_port(ob_onnx_edit *edit, int32_t index, const char *name,
                                        const ob_shape *shapes) {
  const ob_tensor *tensor = &edit->graph->tensors[index];
  Onnx__TypeProto *stated = edit->parsed->sources[index].type;
  const ob_shape *shape = tensor->data ? &tensor->shape : NULL;
  if (shapes && shapes[index].rank >= 0) shape = &shapes[index];
  Onnx__ValueInfoProto *port = ob_onnx_edit_value(
      edit, name, ob_onnx_type_code(tensor->dtype, ob_onnx_is_widened(tensor) ? 0 : tensor->bits),
      shape);
  if (!shape)
    port->type->tensor_type->shape = (Onnx__TensorShapeProto *)ob_onnx_stated_shape(stated);
  if (tensor->dtype == OB_OPAQUE) port->type = stated;
  return port;
}

// An Identity, or with a type's code a Cast.
static void add_copy(ob_onnx_edit *edit, const char *from, const char *to, int32_t cast_to) {
  char **ends = OB_NEW(&edit->arena, char *, 2);
  ends[0] = (char *)from;
  ends[1] = (char *)to;
  Onnx__NodeProto *copy = ob_onnx_edit_message(edit, &onnx__node_proto__descriptor);
  copy->op_type = (char *)(cast_to ? "Cast" : "Identity");
  copy->name = ob_onnx_edit_name(edit, "copy");
  copy->input = ends;
  copy->output = ends + 1;
  copy->n_input = copy->n_output = 1;
  ob_onnx_list_add(&edit->nodes, copy);
  if (!cast_to) return;
  Onnx__AttributeProto *type = ob_onnx_edit_message(edit, &onnx__attribute_proto__descriptor);
  type->name = (char *)"to";
  type->has_type = type->has_i = true;
  type->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
  type->i = cast_to;
  copy->attribute = OB_NEW(&edit->arena, Onnx__AttributeProto *, 1);
  copy->attribute[copy->n_attribute++] = type;
}

void ob_onnx_edit_expose(ob_onnx_edit *edit, int32_t index, const char *name,
                         const ob_shape *shapes) {
  const ob_tensor *tensor = &edit->graph->tensors[index];
  const char *port = ob_onnx_edit_name(edit, tensor->name);
  add_copy(edit, name, port, ob_onnx_is_widened(tensor) ? ob_onnx_type_code(tensor->dtype, 0) : 0);
  ob_onnx_list_add(&edit->outputs, ob_onnx_edit_port(edit, index, port, shapes));
}

void ob_onnx_edit_feed(ob_onnx_edit *edit, int32_t index, const char *name,
                       const ob_shape *shapes) {
  const ob_tensor *tensor = &edit->graph->tensors[index];
  const char *port = ob_onnx_is_widened(tensor) ? ob_onnx_edit_name(edit, tensor->name) : name;
  if (port != name) add_copy(edit, port, name, ob_onnx_type_code(tensor->dtype, tensor->bits));
  ob_onnx_list_add(&edit->inputs, ob_onnx_edit_port(edit, index, port, shapes));
}

static bool uses_domain(const Onnx__GraphProto *graph, const char *domain) {
  for (size_t n = 0; n < graph->n_node; n++)
    if (strcmp(ob_onnx_domain(graph->node[n]->domain), domain) == 0) return true;
  return false;
}

// A model may use only other domains' ops, but copies are ONNX's own. If it uses a domain without
// importing it, an import would change what its ops mean.
static void import_domain(ob_onnx_edit *edit, Onnx__ModelProto *model, const char *domain) {
  size_t count = model->n_opset_import;
  for (size_t i = 0; i < count; i++)
    if (strcmp(ob_onnx_domain(model->opset_import[i]->domain), domain) == 0) return;
  if (!count || uses_domain(edit->parsed->proto->graph, domain)) return;
  Onnx__OperatorSetIdProto **imports = OB_NEW(&edit->arena, Onnx__OperatorSetIdProto *, count + 1);
  for (size_t i = 0; i < count; i++) imports[i] = model->opset_import[i];
  imports[count] = ob_onnx_edit_message(edit, &onnx__operator_set_id_proto__descriptor);
  imports[count]->has_version = true;
  imports[count]->version = *domain ? 1 : COPY_OPSET;
  if (*domain) imports[count]->domain = (char *)domain;
  model->opset_import = imports;
  model->n_opset_import++;
}

#define SET_LIST(message, field, list)                                                             \
  ((message).field = (void *)(list).data, (message).n_##field = (list).size / sizeof(void *))

ob_error *ob_onnx_edit_write(ob_onnx_edit *edit, bool is_cut, ob_patchwork *out_file) {
  Onnx__ModelProto model = *edit->parsed->proto;
  Onnx__GraphProto graph = *model.graph;
  model.graph = &graph;
  SET_LIST(graph, node, edit->nodes);
  SET_LIST(graph, output, edit->outputs);
  if (is_cut) {
    SET_LIST(graph, input, edit->inputs);
    SET_LIST(graph, value_info, edit->inner_values);
    SET_LIST(graph, initializer, edit->initializers);
    SET_LIST(graph, sparse_initializer, edit->sparse_initializers);
  }
  if (is_cut && !edit->is_whole) model.n_training_info = 0;
  if (edit->name_count) import_domain(edit, &model, "");
  if (edit->new_domain) import_domain(edit, &model, edit->new_domain);
  size_t size = onnx__model_proto__get_packed_size(&model);
  if (size > INT32_MAX)
    return ob_error_hint(ob_fail(OB_ERROR_UNSUPPORTED, "it would be larger than ONNX's 2 GiB"),
                         "save the model with its weights as external data");
  return ob_onnx_pack(&model.base, &edit->parsed->proto->base, out_file);
}
