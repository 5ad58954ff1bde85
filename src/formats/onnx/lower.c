#include "formats/onnx/lower.h"

#include <string.h>

static const ob_onnx_op *const families[] = {ob_onnx_linear_ops,      ob_onnx_pointwise_ops,
                                             ob_onnx_movement_ops,    ob_onnx_sequence_ops,
                                             ob_onnx_transformer_ops, ob_onnx_uncomputed_ops};

const ob_onnx_op *ob_onnx_op_find(const char *name) {
  for (size_t i = 0; i < OB_COUNT(families); i++)
    for (const ob_onnx_op *op = families[i]; op->name; op++)
      if (strcmp(op->name, name) == 0) return op;
  return NULL;
}

const ob_tensor *ob_lower_input(const ob_lowering *lowering, int position) {
  int32_t tensor = ob_node_input(lowering->node, position);
  return tensor == OB_ABSENT ? NULL : &lowering->tensors[tensor];
}

ob_dtype ob_lower_element_type(const ob_lowering *lowering, int position) {
  int32_t tensor = ob_node_input(lowering->node, position);
  return tensor == OB_ABSENT ? OB_OPAQUE : lowering->element_types[tensor];
}

static void set_type(ob_lowering *lowering, size_t output, ob_dtype dtype, int bits) {
  if (output >= lowering->node->output_count) return;
  ob_tensor *tensor = &lowering->tensors[lowering->node->outputs[output]];
  tensor->dtype = dtype;
  tensor->bits = bits;
}

void ob_lower_set_type(ob_lowering *lowering, size_t output, ob_dtype dtype) {
  set_type(lowering, output, dtype, 0);
}

void ob_lower_set_type_code(ob_lowering *lowering, size_t output, int64_t code) {
  int bits;
  ob_dtype dtype = ob_onnx_dtype(code, &bits);
  set_type(lowering, output, dtype, bits);
}

void ob_lower_set_type_like(ob_lowering *lowering, size_t output, int input) {
  const ob_tensor *like = ob_lower_input(lowering, input);
  if (like) set_type(lowering, output, like->dtype, like->bits);
}

void ob_lower_typed(ob_lowering *lowering) {
  if (ob_node_attribute(lowering->node, "dtype"))
    ob_lower_set_type_code(lowering, 0, ob_node_integer(lowering->node, "dtype", 0));
}

void ob_lower_set(ob_lowering *lowering, ob_attribute attribute) {
  ob_node *node = lowering->node;
  ob_attribute *attributes = OB_NEW(lowering->arena, ob_attribute, node->attribute_count + 1);
  size_t count = 0;
  for (size_t i = 0; i < node->attribute_count; i++)
    if (strcmp(node->attributes[i].name, attribute.name) != 0)
      attributes[count++] = node->attributes[i];
  attributes[count++] = attribute;
  node->attributes = attributes;
  node->attribute_count = count;
}

void ob_lower_set_integers(ob_lowering *lowering, const char *name, const int64_t *integers,
                           size_t count) {
  const int64_t *kept = ob_arena_copy(lowering->arena, integers, count * sizeof *integers);
  ob_lower_set(lowering, (ob_attribute){name, OB_ATTRIBUTE_INTEGERS, kept, count});
}

void ob_lower_set_integer(ob_lowering *lowering, const char *name, int64_t integer) {
  ob_lower_set_integers(lowering, name, &integer, 1);
}

void ob_lower_set_real(ob_lowering *lowering, const char *name, double real) {
  ob_lower_set(lowering, (ob_attribute){name, OB_ATTRIBUTE_REAL, .real = real});
}

void ob_lower_set_text(ob_lowering *lowering, const char *name, const char *text) {
  ob_lower_set(lowering, (ob_attribute){name, OB_ATTRIBUTE_TEXT, .text = text});
}

void ob_lower_rename(ob_lowering *lowering, const char *from, const char *to) {
  ob_node *node = lowering->node;
  const ob_attribute *found = ob_node_attribute(node, from);
  if (!found) return;
  ob_attribute *attributes =
      ob_arena_copy(lowering->arena, node->attributes, node->attribute_count * sizeof *attributes);
  attributes[found - node->attributes].name = to;
  node->attributes = attributes;
}

ob_link ob_link_quantized(int input, int scale, int zero_point, int axis) {
  return (ob_link){input, NULL, scale, zero_point, axis};
}

ob_link ob_link_input(int input) {
  return ob_link_quantized(input, OB_ABSENT, OB_ABSENT, 0);
}

static ob_link link_to(ob_lowering *lowering, const ob_array *array) {
  ob_tensor *tensor = OB_NEW(lowering->arena, ob_tensor, 1);
  *tensor = (ob_tensor){"", array->dtype, array->shape, array->shape, .data = array->data};
  ob_link link = ob_link_input(OB_ABSENT);
  link.constant = tensor;
  return link;
}

ob_link ob_link_integers(ob_lowering *lowering, const int64_t *integers, size_t count) {
  ob_array array = ob_array_create(lowering->arena, OB_INT64, &(ob_shape){1, {(int64_t)count}});
  for (size_t i = 0; i < count; i++) ob_array_set_integer(&array, i, integers[i]);
  return link_to(lowering, &array);
}

ob_link ob_link_scalar(ob_lowering *lowering, ob_dtype dtype, double value) {
  if (!ob_dtype_is_numeric(dtype)) return ob_link_input(OB_ABSENT);
  ob_array array = ob_array_create(lowering->arena, dtype, &(ob_shape){0});
  ob_array_set_real(&array, 0, value);
  return link_to(lowering, &array);
}

void ob_lower_set_operands(ob_lowering *lowering, const ob_link *links, size_t count) {
  lowering->node->operands = ob_arena_copy(lowering->arena, links, count * sizeof *links);
  lowering->node->operand_count = count;
}

void ob_lower_set_result(ob_lowering *lowering, size_t output, ob_link link) {
  ob_node *node = lowering->node;
  ob_link *results = OB_NEW(lowering->arena, ob_link, node->output_count);
  for (size_t i = 0; i < node->output_count; i++)
    results[i] = i == output ? link : node->results ? node->results[i] : ob_link_input(OB_ABSENT);
  node->results = results;
}
