#include "graph/graph.h"

#include <string.h>

#include "base/choices.h"

const ob_attribute *ob_node_attribute(const ob_node *node, const char *name) {
  for (size_t i = 0; i < node->attribute_count; i++)
    if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
  return NULL;
}

int64_t ob_node_integer_at(const ob_node *node, const char *name, size_t index, int64_t fallback) {
  const ob_attribute *attribute = ob_node_attribute(node, name);
  bool present = attribute && attribute->type == OB_ATTRIBUTE_INTEGERS && index < attribute->count;
  return present ? attribute->integers[index] : fallback;
}

int64_t ob_node_integer(const ob_node *node, const char *name, int64_t fallback) {
  return ob_node_integer_at(node, name, 0, fallback);
}

double ob_node_real(const ob_node *node, const char *name, double fallback) {
  const ob_attribute *attribute = ob_node_attribute(node, name);
  if (!attribute) return fallback;
  if (attribute->type == OB_ATTRIBUTE_REAL) return attribute->real;
  bool whole = attribute->type == OB_ATTRIBUTE_INTEGERS && attribute->count == 1;
  return whole ? (double)attribute->integers[0] : fallback;
}

const char *ob_node_text(const ob_node *node, const char *name, const char *fallback) {
  const ob_attribute *attribute = ob_node_attribute(node, name);
  return attribute && attribute->type == OB_ATTRIBUTE_TEXT ? attribute->text : fallback;
}

int32_t ob_node_input(const ob_node *node, int position) {
  return position >= 0 && (size_t)position < node->input_count ? node->inputs[position] : OB_ABSENT;
}

size_t ob_operand_count(const ob_node *node) {
  return node->operands ? node->operand_count : node->input_count;
}

int32_t ob_operand_tensor(const ob_node *node, size_t operand) {
  if (operand >= ob_operand_count(node)) return OB_ABSENT;
  return ob_node_input(node, node->operands ? node->operands[operand].input : (int)operand);
}

int32_t *ob_tensor_producers(const ob_graph *graph, ob_arena *arena) {
  int32_t *producers = OB_NEW(arena, int32_t, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) producers[t] = OB_ABSENT;
  for (size_t n = 0; n < graph->node_count; n++)
    for (size_t i = 0; i < graph->nodes[n].output_count; i++) {
      int32_t tensor = graph->nodes[n].outputs[i];
      if (tensor != OB_ABSENT && !graph->tensors[tensor].is_state) producers[tensor] = (int32_t)n;
    }
  return producers;
}

bool ob_tensor_is_dynamic(const ob_tensor *tensor) {
  for (int axis = 0; axis < tensor->signature.rank; axis++)
    if (tensor->signature.dims[axis] < 0) return true;
  return false;
}

ob_array ob_tensor_array(const ob_tensor *tensor) {
  return (ob_array){tensor->dtype, tensor->shape, (void *)tensor->data};
}

const ob_signature *ob_model_signature(const ob_model *model, size_t graph) {
  for (size_t i = 0; i < model->signature_count; i++)
    if (model->signatures[i].graph == graph) return &model->signatures[i];
  return NULL;
}

ob_error *ob_model_pick_graph(const ob_model *model, const char *signature, size_t *out_graph) {
  *out_graph = 0;
  if (!signature) return NULL;
  for (size_t i = 0; i < model->signature_count; i++) {
    *out_graph = model->signatures[i].graph;
    if (strcmp(model->signatures[i].name, signature) == 0) return NULL;
  }
  if (!model->signature_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the model has no signature '%s'", signature),
                         "it has none, so leave --signature out");
  ob_choices known = {.typed = signature};
  for (size_t i = 0; i < model->signature_count; i++)
    ob_choices_offer(&known, model->signatures[i].name, model->signatures[i].name);
  return ob_choices_fail("signature", &known);
}

const char *ob_signature_port_name(const ob_signature *signature, int32_t tensor) {
  if (!signature) return NULL;
  for (size_t i = 0; i < signature->input_count; i++)
    if (signature->inputs[i].tensor == tensor) return signature->inputs[i].name;
  for (size_t i = 0; i < signature->output_count; i++)
    if (signature->outputs[i].tensor == tensor) return signature->outputs[i].name;
  return NULL;
}

bool ob_model_has_state(const ob_model *model) {
  for (size_t g = 0; g < model->graph_count; g++)
    for (size_t t = 0; t < model->graphs[g].tensor_count; t++) {
      const ob_tensor *tensor = &model->graphs[g].tensors[t];
      if (tensor->is_state || tensor->dtype == OB_RESOURCE) return true;
    }
  return false;
}
