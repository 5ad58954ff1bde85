// Turns a neutral edit into the first graph's new lists.
#include <string.h>

#include "formats/edit_state.h"
#include "formats/onnx/edit.h"

#define TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

enum { FIRST_IR_WITH_PLAIN_INITIALIZERS = 4 };

typedef struct translator {
  ob_onnx_edit file;
  const ob_edit *edit;
  ob_edit_mode mode;
  const char **names; // by tensor
  bool *is_port;      // by tensor
} translator;

static const ob_onnx_source *source_of(const translator *work, size_t index) {
  static const ob_onnx_source none = {.producer = OB_ABSENT};
  return index < work->edit->graph->tensor_count ? &work->file.parsed->sources[index] : &none;
}

static Onnx__TensorProto *new_tensor(translator *work, const ob_tensor *tensor, const char *name) {
  ob_arena *arena = &work->file.arena;
  Onnx__TensorProto *proto = ob_onnx_edit_message(&work->file, &onnx__tensor_proto__descriptor);
  proto->name = (char *)name;
  proto->n_dims = (size_t)tensor->shape.rank;
  proto->dims = ob_arena_copy(arena, tensor->shape.dims, sizeof tensor->shape.dims);
  proto->has_data_type = proto->has_raw_data = true;
  proto->data_type = ob_onnx_type_code(tensor->dtype, tensor->bits);
  ob_bytes data = ob_tensor_packed(tensor, arena);
  proto->raw_data = (ProtobufCBinaryData){data.size, (uint8_t *)data.data};
  return proto;
}

// A list of one integer is no integer to a runtime.
static bool is_list(const ob_attribute *attribute, const Onnx__AttributeProto *old) {
  static const char *const lists[] = {"axes",           "dilations",    "ends",   "kernel_shape",
                                      "output_padding", "output_shape", "pads",   "perm",
                                      "shape",          "split",        "starts", "strides"};
  if (old) return ob_onnx_attribute_type(old) == TYPE(INTS);
  for (size_t i = 0; i < OB_COUNT(lists); i++)
    if (strcmp(attribute->name, lists[i]) == 0) return true;
  return attribute->count != 1;
}

static ob_error *fill_attribute(translator *work, const ob_attribute *attribute,
                                const Onnx__AttributeProto *old, Onnx__AttributeProto *proto) {
  proto->name = (char *)attribute->name;
  proto->has_type = true;
  if (attribute->type == OB_ATTRIBUTE_INTEGERS && (!attribute->count || is_list(attribute, old))) {
    proto->type = TYPE(INTS);
    proto->ints = (int64_t *)attribute->integers;
    proto->n_ints = attribute->count;
  } else if (attribute->type == OB_ATTRIBUTE_INTEGERS) {
    proto->type = TYPE(INT);
    proto->has_i = true;
    proto->i = attribute->integers[0];
  } else if (attribute->type == OB_ATTRIBUTE_REAL) {
    proto->type = TYPE(FLOAT);
    proto->has_f = true;
    proto->f = (float)ob_float_round(&ob_fp32, attribute->real);
  } else if (attribute->type == OB_ATTRIBUTE_TEXT) {
    proto->type = TYPE(STRING);
    proto->has_s = true;
    proto->s = (ProtobufCBinaryData){strlen(attribute->text), (uint8_t *)attribute->text};
  } else if (attribute->type == OB_ATTRIBUTE_TENSOR) {
    proto->type = TYPE(TENSOR);
    proto->t = new_tensor(work, attribute->tensor, NULL);
  } else {
    return ob_fail(OB_ERROR_UNSUPPORTED, "attribute %s can't be written", attribute->name);
  }
  return NULL;
}

// The node's list has room for one more.
static ob_error *set_attribute(translator *work, const ob_attribute *attribute,
                               Onnx__NodeProto *node) {
  size_t at = 0;
  while (at < node->n_attribute &&
         strcmp(ob_onnx_text(node->attribute[at]->name), attribute->name) != 0)
    at++;
  const Onnx__AttributeProto *old = at < node->n_attribute ? node->attribute[at] : NULL;
  if (attribute->type == OB_ATTRIBUTE_INTEGERS && !attribute->integers) {
    if (old) node->attribute[at] = node->attribute[--node->n_attribute];
    return NULL;
  }
  if (!old) node->n_attribute++;
  node->attribute[at] = ob_onnx_edit_message(&work->file, &onnx__attribute_proto__descriptor);
  return fill_attribute(work, attribute, old, node->attribute[at]);
}

static char **names_of(translator *work, const int32_t *tensors, size_t count) {
  char **names = OB_NEW(&work->file.arena, char *, count);
  for (size_t i = 0; i < count; i++)
    names[i] = (char *)(tensors[i] == OB_ABSENT ? "" : work->names[tensors[i]]);
  return names;
}

// What subgraphs read from outside is listed last, and they name it themselves.
static ob_error *count_own_inputs(const ob_edit_op *op, const ob_node *old, Onnx__NodeProto *node) {
  size_t captures = old->input_count > node->n_input ? old->input_count - node->n_input : 0;
  if (captures && (op->input_count < captures ||
                   memcmp(op->inputs + op->input_count - captures, old->inputs + node->n_input,
                          captures * sizeof *op->inputs) != 0))
    return ob_fail(OB_ERROR_UNSUPPORTED, "what a subgraph of op %d reads can't change", op->like);
  node->n_input = op->input_count - captures;
  return NULL;
}

static ob_error *add_node(translator *work, const ob_edit_op *op, bool *is_copied) {
  ob_onnx_edit *file = &work->file;
  const ob_node *old = op->like == OB_ABSENT ? NULL : &work->edit->graph->nodes[op->like];
  Onnx__NodeProto *node = ob_onnx_edit_message(file, &onnx__node_proto__descriptor);
  ob_onnx_list_add(&file->nodes, node);
  if (old) {
    *node = *file->parsed->nodes[op->like];
    if (is_copied[op->like] && old->name) node->name = ob_onnx_edit_name(file, old->name);
    is_copied[op->like] = true;
    if (!op->is_changed) return NULL;
    OB_TRY(count_own_inputs(op, old, node));
  } else {
    node->name = ob_onnx_edit_name(file, op->op);
    node->op_type = (char *)op->op;
    node->n_input = op->input_count;
    if (op->domain) file->new_domain = node->domain = (char *)op->domain;
  }
  node->input = names_of(work, op->inputs, node->n_input);
  node->output = names_of(work, op->outputs, op->output_count);
  node->n_output = op->output_count;
  Onnx__AttributeProto **attributes =
      OB_NEW(&file->arena, Onnx__AttributeProto *, node->n_attribute + op->attribute_count);
  for (size_t i = 0; i < node->n_attribute; i++) attributes[i] = node->attribute[i];
  node->attribute = attributes;
  for (size_t i = 0; i < op->attribute_count; i++) {
    ob_attribute attribute = op->attributes[i];
    if (old) attribute = ob_onnx_raise_attribute(old, attribute);
    OB_TRY(set_attribute(work, &attribute, node));
  }
  return NULL;
}

// `stated` is the file's entry for it in the same list, or NULL.
static const Onnx__ValueInfoProto *describe(translator *work, size_t index,
                                            const Onnx__ValueInfoProto *stated) {
  const ob_edit_value *value = &ob_edit_values(work->edit)[index];
  const ob_tensor *tensor = &value->tensor;
  if (!value->is_changed && stated) return stated;
  if (!value->is_changed)
    return ob_onnx_edit_port(&work->file, (int32_t)index, work->names[index], NULL);
  return ob_onnx_edit_value(&work->file, work->names[index],
                            ob_onnx_type_code(tensor->dtype, tensor->bits),
                            tensor->is_shapeless ? NULL : &tensor->signature);
}

static void add_ports(translator *work) {
  const ob_edit *edit = work->edit;
  for (size_t i = 0; i < edit->input_count; i++) {
    size_t input = (size_t)edit->inputs[i];
    work->is_port[input] = true;
    ob_onnx_list_add(&work->file.inputs, describe(work, input, source_of(work, input)->as_input));
  }
  for (size_t i = 0; i < edit->output_count; i++) {
    const Onnx__ValueInfoProto *stated = NULL;
    for (size_t o = 0; o < edit->graph->output_count; o++)
      if (edit->graph->outputs[o] == edit->outputs[i])
        stated = work->file.parsed->proto->graph->output[o];
    work->is_port[edit->outputs[i]] = true;
    ob_onnx_list_add(&work->file.outputs, describe(work, (size_t)edit->outputs[i], stated));
  }
}

static ob_error *add_constant(translator *work, size_t index) {
  ob_onnx_edit *file = &work->file;
  const ob_edit_value *value = &ob_edit_values(work->edit)[index];
  const ob_onnx_source *source = source_of(work, index);
  if (!value->is_changed && source->producer != OB_ABSENT) return NULL;
  bool is_outside = source->initializer && source->initializer->data_location ==
                                               ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
  if (value->is_changed || (is_outside && work->mode != OB_EDIT_KEEP)) {
    if (!ob_onnx_type_code(value->tensor.dtype, value->tensor.bits) ||
        value->tensor.dtype == OB_OPAQUE)
      return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %zu has a type that can't be written", index);
    ob_onnx_list_add(&file->initializers, new_tensor(work, &value->tensor, work->names[index]));
  } else if (source->initializer) {
    ob_onnx_list_add(&file->initializers, source->initializer);
  } else {
    ob_onnx_list_add(&file->sparse_initializers, source->sparse_initializer);
  }
  bool was_constant = source->initializer || source->sparse_initializer;
  if ((was_constant && source->as_input) ||
      file->parsed->proto->ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS)
    ob_onnx_list_add(&file->inputs, describe(work, index, source->as_input));
  return NULL;
}

// Runtimes warn of constants that nothing reads, so those that the edit has made so are dropped.
static ob_error *add_values(translator *work) {
  const ob_edit *edit = work->edit;
  const ob_graph *graph = edit->graph;
  bool *was_read = OB_NEW(&work->file.arena, bool, graph->tensor_count);
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT) was_read[node->inputs[i]] = true;
  for (size_t t = 0; t < ob_edit_tensor_count(edit); t++) {
    const ob_edit_value *value = &ob_edit_values(edit)[t];
    bool is_spare = work->mode == OB_EDIT_KEEP && t < graph->tensor_count && !was_read[t];
    if (value->tensor.data && (edit->is_used[t] || is_spare)) OB_TRY(add_constant(work, t));
    if (value->tensor.data || !edit->is_used[t] || work->is_port[t] || !*work->names[t]) continue;
    if (value->is_changed || source_of(work, t)->type)
      ob_onnx_list_add(&work->file.inner_values, describe(work, t, source_of(work, t)->as_inner));
  }
  return NULL;
}

static ob_error *translate(translator *work) {
  const ob_edit *edit = work->edit;
  ob_arena *arena = &work->file.arena;
  size_t count = ob_edit_tensor_count(edit);
  work->names = OB_NEW(arena, const char *, count);
  work->is_port = OB_NEW(arena, bool, count);
  for (size_t t = 0; t < count; t++) {
    const char *name = ob_edit_tensor(edit, (int32_t)t)->name;
    work->names[t] = t < edit->graph->tensor_count ? name : ob_onnx_edit_name(&work->file, name);
  }
  bool *is_copied = OB_NEW(arena, bool, edit->graph->node_count);
  for (size_t n = 0; n < edit->order_count; n++) OB_TRY(add_node(work, edit->order[n], is_copied));
  add_ports(work);
  return add_values(work);
}

ob_error *ob_onnx_write_edit(ob_edit *edit, ob_edit_mode mode, ob_patchwork *out_file) {
  if (edit->graph_index) return ob_fail(OB_ERROR_UNSUPPORTED, "only the first graph can change");
  translator work = {.edit = edit, .mode = mode};
  ob_patchwork loose = {0};
  ob_error *error = ob_onnx_edit_start(edit->model, &work.file);
  work.file.is_whole = mode == OB_EDIT_KEEP;
  if (!error) error = translate(&work);
  if (!error) error = ob_onnx_edit_write(&work.file, true, work.file.is_whole ? out_file : &loose);
  if (!error && !work.file.is_whole)
    error = ob_onnx_compact(&loose, mode == OB_EDIT_ANONYMOUS, &out_file->own);
  ob_patchwork_clear(&loose);
  ob_onnx_edit_clear(&work.file);
  return error;
}
