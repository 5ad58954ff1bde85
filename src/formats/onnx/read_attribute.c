#include <string.h>

#include "formats/onnx/reader.h"

#define TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

Onnx__AttributeProto__AttributeType ob_onnx_attribute_type(const Onnx__AttributeProto *proto) {
  if (proto->type != TYPE(UNDEFINED)) return proto->type;
  // The oldest files don't say.
  if (proto->has_f) return TYPE(FLOAT);
  if (proto->has_i) return TYPE(INT);
  if (proto->has_s) return TYPE(STRING);
  if (proto->t) return TYPE(TENSOR);
  if (proto->g) return TYPE(GRAPH);
  if (proto->n_floats) return TYPE(FLOATS);
  return proto->n_strings ? TYPE(STRINGS) : TYPE(INTS);
}

static ob_error *read_text(ob_onnx_reader *reader, ProtobufCBinaryData bytes,
                           const char **out_text) {
  OB_TRY(ob_onnx_spend(reader, bytes.len + 32));
  char *text = ob_arena_alloc(reader->arena, bytes.len + 1, 1);
  if (bytes.len) memcpy(text, bytes.data, bytes.len);
  *out_text = text;
  return NULL;
}

static ob_error *read_texts(ob_onnx_reader *reader, const Onnx__AttributeProto *proto,
                            ob_attribute *attribute) {
  const char **texts = OB_NEW(reader->arena, const char *, proto->n_strings);
  attribute->type = OB_ATTRIBUTE_TEXTS;
  attribute->texts = texts;
  attribute->count = proto->n_strings;
  for (size_t i = 0; i < proto->n_strings; i++)
    OB_TRY(read_text(reader, proto->strings[i], &texts[i]));
  return NULL;
}

static ob_error *read_reals(ob_onnx_reader *reader, const Onnx__AttributeProto *proto,
                            ob_attribute *attribute) {
  OB_TRY(ob_onnx_spend(reader, proto->n_floats * sizeof(double)));
  double *reals = OB_NEW(reader->arena, double, proto->n_floats);
  for (size_t i = 0; i < proto->n_floats; i++) reals[i] = proto->floats[i];
  attribute->type = OB_ATTRIBUTE_REALS;
  attribute->reals = reals;
  attribute->count = proto->n_floats;
  return NULL;
}

static ob_error *read_tensor(ob_onnx_reader *reader, const Onnx__AttributeProto *proto,
                             ob_attribute *attribute) {
  ob_tensor *tensor = OB_NEW(reader->arena, ob_tensor, 1);
  attribute->type = OB_ATTRIBUTE_TENSOR;
  attribute->tensor = tensor;
  if (proto->t) return ob_onnx_read_tensor(reader, proto->t, NULL, tensor);
  if (proto->sparse_tensor) return ob_onnx_read_sparse(reader, proto->sparse_tensor, tensor);
  return ob_fail(OB_ERROR_DATA, "attribute %s has no tensor", attribute->name);
}

ob_error *ob_onnx_read_attribute(ob_onnx_reader *reader, const char *name,
                                 const Onnx__AttributeProto *proto, ob_attribute *out_attribute) {
  *out_attribute = (ob_attribute){name};
  switch (ob_onnx_attribute_type(proto)) {
    case TYPE(INT): *out_attribute = (ob_attribute){name, .integers = &proto->i, 1}; return NULL;
    case TYPE(INTS):
      out_attribute->integers = proto->n_ints ? proto->ints : &proto->i;
      out_attribute->count = proto->n_ints;
      return NULL;
    case TYPE(FLOAT):
      *out_attribute = (ob_attribute){name, OB_ATTRIBUTE_REAL, .real = proto->f};
      return NULL;
    case TYPE(STRING):
      out_attribute->type = OB_ATTRIBUTE_TEXT;
      return read_text(reader, proto->s, &out_attribute->text);
    case TYPE(FLOATS): return read_reals(reader, proto, out_attribute);
    case TYPE(STRINGS): return read_texts(reader, proto, out_attribute);
    case TYPE(TENSOR):
    case TYPE(SPARSE_TENSOR): return read_tensor(reader, proto, out_attribute);
    case TYPE(GRAPH): // so that a lowering can tell which of the optional ones are there
      *out_attribute = (ob_attribute){name, OB_ATTRIBUTE_TEXT, .text = "graph"};
      return NULL;
    default: out_attribute->name = NULL; return NULL;
  }
}

static ob_error *constant_of(ob_onnx_reader *reader, const ob_attribute *value,
                             ob_tensor *out_tensor) {
  bool is_list = value->name[strlen(value->name) - 1] == 's';
  if (value->type == OB_ATTRIBUTE_TENSOR) {
    *out_tensor = *value->tensor;
    return NULL;
  }
  bool is_single = value->type == OB_ATTRIBUTE_REAL || value->type == OB_ATTRIBUTE_TEXT;
  size_t count = is_single ? 1 : value->count;
  ob_shape shape = is_list || count != 1 ? (ob_shape){1, {(int64_t)count}} : (ob_shape){0};
  *out_tensor = (ob_tensor){"", OB_OPAQUE, shape, shape, .data = ""};
  if (value->type == OB_ATTRIBUTE_INTEGERS) {
    out_tensor->dtype = OB_INT64;
    out_tensor->data = value->integers;
  } else if (value->type == OB_ATTRIBUTE_REAL || value->type == OB_ATTRIBUTE_REALS) {
    OB_TRY(ob_onnx_spend(reader, count * sizeof(float)));
    float *reals = OB_NEW(reader->arena, float, count);
    for (size_t i = 0; i < count; i++)
      reals[i] = (float)(is_single ? value->real : value->reals[i]);
    out_tensor->dtype = OB_FLOAT32;
    out_tensor->data = reals;
  }
  return NULL;
}

ob_error *ob_onnx_read_constant(ob_onnx_reader *reader, const ob_node *node, ob_tensor *tensor) {
  for (size_t i = 0; i < node->attribute_count; i++) {
    if (!strstr(node->attributes[i].name, "value")) continue;
    ob_tensor constant;
    OB_TRY(constant_of(reader, &node->attributes[i], &constant));
    constant.name = tensor->name;
    constant.is_unnamed_result = tensor->is_unnamed_result;
    *tensor = constant;
    return NULL;
  }
  return ob_fail(OB_ERROR_DATA, "it has no value");
}
