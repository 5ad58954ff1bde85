// What rewrites ask about the graph, and their new tensors.
#include "analysis/fix/patch.h"

#include <string.h>

#include "analysis/unit.h"

ob_patch ob_patch_blank(const ob_graph *graph, const ob_shape *shapes, ob_arena *arena) {
  return (ob_patch){graph, shapes, ob_tensor_producers(graph, arena),
                    ob_tensor_readers(graph, arena)};
}

ob_patch ob_patch_start(const ob_patch *blank, const ob_model *model, size_t graph, int variant) {
  ob_patch patch = *blank;
  patch.edit = ob_edit_create(model, graph);
  patch.arena = ob_edit_arena(patch.edit);
  patch.is_touched = OB_NEW(patch.arena, bool, patch.graph->node_count);
  patch.variant = variant;
  return patch;
}

ob_attribute ob_patch_integers(ob_patch *patch, const char *name, const int64_t *values,
                               size_t count) {
  return (ob_attribute){name, OB_ATTRIBUTE_INTEGERS,
                        ob_arena_copy(patch->arena, values, count * sizeof *values), count};
}

ob_attribute ob_patch_text(const char *name, const char *text) {
  return (ob_attribute){name, OB_ATTRIBUTE_TEXT, .text = text};
}

bool ob_patch_is(const ob_patch *patch, const char *kind) {
  return strcmp(patch->node->kind, kind) == 0;
}

ob_tensor ob_patch_tensor(const ob_patch *patch, int32_t tensor) {
  return tensor < 0 ? (ob_tensor){""} : *ob_edit_tensor(patch->edit, tensor);
}

ob_shape ob_patch_shape(const ob_patch *patch, int32_t tensor) {
  ob_tensor own = ob_patch_tensor(patch, tensor);
  if (tensor < 0 || (own.is_shapeless && (size_t)tensor >= patch->graph->tensor_count))
    return (ob_shape){-1};
  if (own.data) return own.shape;
  return (size_t)tensor < patch->graph->tensor_count ? patch->shapes[tensor] : own.signature;
}

bool ob_shape_is_fixed(const ob_shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] <= 0) return false;
  return shape->rank >= 0;
}

ob_shape ob_shape_raised(const ob_shape *shape, int rank) {
  if (shape->rank < 0 || shape->rank >= rank) return *shape;
  ob_shape raised = {rank};
  for (int axis = 0, added = rank - shape->rank; axis < rank; axis++)
    raised.dims[axis] = axis < added ? 1 : shape->dims[axis - added];
  return raised;
}

bool ob_patch_is_float(const ob_patch *patch, int32_t tensor) {
  ob_dtype dtype = ob_patch_tensor(patch, tensor).dtype;
  return ob_dtype_is_float(dtype) && !ob_dtype_is_tiny_float(dtype);
}

bool ob_patch_is_output(const ob_patch *patch, int32_t tensor) {
  for (size_t i = 0; i < patch->graph->output_count; i++)
    if (patch->graph->outputs[i] == tensor) return true;
  return false;
}

int32_t ob_patch_operand(const ob_patch *patch, size_t operand) {
  return ob_operand_tensor(patch->node, operand);
}

ob_array ob_patch_values(const ob_patch *patch, size_t operand) {
  const ob_node *node = patch->node;
  if (node->operands && operand < node->operand_count && node->operands[operand].constant)
    return ob_tensor_array(node->operands[operand].constant);
  ob_tensor tensor = ob_patch_tensor(patch, ob_patch_operand(patch, operand));
  return ob_tensor_array(&tensor);
}

int ob_patch_position(const ob_patch *patch, size_t operand) {
  return patch->node->operands ? patch->node->operands[operand].input : (int)operand;
}

bool ob_patch_is_plain(const ob_patch *patch) {
  const ob_node *node = patch->node;
  for (size_t i = 0; node->operands && i < node->operand_count; i++)
    if (ob_node_input(node, node->operands[i].scale) != OB_ABSENT ||
        ob_node_input(node, node->operands[i].zero_point) != OB_ABSENT)
      return false;
  return !node->results;
}

bool ob_patch_has_activation(const ob_patch *patch) {
  return strcmp(ob_node_text(patch->node, "activation", "none"), "none") != 0 ||
         ob_node_attribute(patch->node, "curve");
}

int32_t ob_patch_only_reader(const ob_patch *patch, int32_t tensor) {
  if (ob_patch_is_output(patch, tensor)) return OB_ABSENT;
  int32_t reader = OB_ABSENT;
  for (size_t n = 0; n < patch->graph->node_count; n++)
    for (size_t i = 0; i < patch->graph->nodes[n].input_count; i++) {
      if (patch->graph->nodes[n].inputs[i] != tensor) continue;
      if (reader != OB_ABSENT && reader != (int32_t)n) return OB_ABSENT;
      reader = (int32_t)n;
    }
  return reader;
}

int32_t ob_patch_like(ob_patch *patch, int32_t like, const ob_shape *shape) {
  ob_tensor old = ob_patch_tensor(patch, like);
  ob_tensor new = {"fixed", old.dtype, .quant = old.quant, .bits = old.bits};
  new.signature = shape ? *shape : ob_patch_shape(patch, like);
  patch->has_failed |= like < 0 || old.quant.count > 1 || !ob_dtype_is_numeric(old.dtype);
  if (new.signature.rank < 0) {
    new.signature = old.signature;
    new.is_shapeless = true;
  }
  new.shape = new.signature;
  for (int axis = 0; axis < new.shape.rank; axis++)
    if (new.shape.dims[axis] < 0) new.shape.dims[axis] = 1;
  return patch->has_failed ? 0 : ob_edit_add_tensor(patch->edit, &new);
}

int32_t ob_patch_constant(ob_patch *patch, int32_t like, const ob_array *values) {
  patch->has_failed |= !values->data;
  if (patch->has_failed) return 0;
  return ob_edit_add_tensor(patch->edit, &(ob_tensor){"fixed", values->dtype, values->shape,
                                                      .quant = ob_patch_tensor(patch, like).quant,
                                                      .data = values->data});
}

int32_t ob_patch_filled(ob_patch *patch, int32_t like, const ob_shape *shape, double stored) {
  ob_dtype dtype = ob_patch_tensor(patch, like).dtype;
  patch->has_failed |= !ob_shape_is_fixed(shape) || !ob_dtype_is_numeric(dtype);
  if (patch->has_failed) return 0;
  ob_array values = ob_array_create(patch->arena, dtype, shape);
  for (size_t i = 0, count = ob_array_count(&values); i < count; i++)
    ob_array_set_real(&values, i, stored);
  return ob_patch_constant(patch, like, &values);
}

int32_t ob_patch_scalar(ob_patch *patch, int32_t like, double stored) {
  return ob_patch_filled(patch, like, &(ob_shape){0}, stored);
}

static int32_t add_integers(ob_patch *patch, const int64_t *values, const ob_shape *shape) {
  ob_array array = ob_array_create(patch->arena, OB_INT32, shape);
  for (size_t i = 0; i < ob_array_count(&array); i++) ob_array_set_integer(&array, i, values[i]);
  return ob_patch_constant(patch, OB_ABSENT, &array);
}

int32_t ob_patch_indices(ob_patch *patch, const int64_t *values, size_t count) {
  return add_integers(patch, values, &(ob_shape){1, {(int64_t)count}});
}

int32_t ob_patch_pairs(ob_patch *patch, const int64_t *pairs, int rank) {
  return add_integers(patch, pairs, &(ob_shape){2, {rank, 2}});
}
