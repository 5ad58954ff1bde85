#include <stdlib.h>
#include <string.h>

#include "formats/edit_state.h"
#include "formats/format.h"

static ob_edit_op *ops_of(const ob_edit *edit) {
  return (ob_edit_op *)edit->ops.data;
}

static size_t op_count(const ob_edit *edit) {
  return edit->ops.size / sizeof(ob_edit_op);
}

static int32_t *copy_indices(ob_edit *edit, const int32_t *indices, size_t count) {
  return ob_arena_copy(&edit->arena, indices, count * sizeof *indices);
}

static ob_edit_op op_like(const ob_edit *edit, int32_t index) {
  const ob_node *node = &edit->graph->nodes[index];
  return (ob_edit_op){index,         node->inputs,       node->input_count,
                      node->outputs, node->output_count, .origin = index};
}

ob_edit *ob_edit_create(const ob_model *model, size_t graph) {
  ob_edit *edit = ob_alloc(1, sizeof *edit);
  const ob_graph *old = &model->graphs[graph];
  *edit = (ob_edit){model, graph, old};
  ob_edit_set_inputs(edit, old->inputs, old->input_count);
  ob_edit_set_outputs(edit, old->outputs, old->output_count);
  for (size_t t = 0; t < old->tensor_count; t++)
    ob_buffer_append(&edit->values, &(ob_edit_value){old->tensors[t]}, sizeof(ob_edit_value));
  for (size_t n = 0; n < old->node_count; n++) {
    ob_edit_op op = op_like(edit, (int32_t)n);
    ob_buffer_append(&edit->ops, &op, sizeof op);
  }
  return edit;
}

void ob_edit_destroy(ob_edit *edit) {
  if (!edit) return;
  ob_buffer_clear(&edit->values);
  ob_buffer_clear(&edit->ops);
  ob_arena_clear(&edit->arena);
  free(edit);
}

ob_arena *ob_edit_arena(ob_edit *edit) {
  return &edit->arena;
}

const ob_tensor *ob_edit_tensor(const ob_edit *edit, int32_t tensor) {
  return &ob_edit_values(edit)[tensor].tensor;
}

static ob_edit_value changed_value(const ob_tensor *tensor, const char *name) {
  ob_edit_value value = {*tensor, true};
  value.tensor.name = name;
  if (tensor->data || tensor->signature.rank != tensor->shape.rank)
    value.tensor.signature = tensor->shape;
  for (int axis = 0; axis < tensor->shape.rank; axis++)
    if (value.tensor.signature.dims[axis] >= 0)
      value.tensor.signature.dims[axis] = tensor->shape.dims[axis];
  return value;
}

int32_t ob_edit_add_tensor(ob_edit *edit, const ob_tensor *tensor) {
  ob_edit_value value =
      changed_value(tensor, ob_arena_format(&edit->arena, "%s", tensor->name ? tensor->name : ""));
  ob_buffer_append(&edit->values, &value, sizeof value);
  return (int32_t)ob_edit_tensor_count(edit) - 1;
}

int32_t ob_edit_add_constant(ob_edit *edit, const char *name, const ob_array *values) {
  return ob_edit_add_tensor(edit, &(ob_tensor){name, values->dtype, values->shape,
                                               .data = ob_array_copy(&edit->arena, values).data});
}

void ob_edit_set_tensor(ob_edit *edit, int32_t index, const ob_tensor *tensor) {
  ob_edit_value *value = (ob_edit_value *)edit->values.data + index;
  bool may_be_stated = !value->is_changed && value->tensor.data;
  *value = changed_value(tensor, value->tensor.name);
  for (size_t n = 0; may_be_stated && n < edit->graph->node_count; n++) {
    const ob_node *node = &edit->graph->nodes[n];
    if (node->output_count == 1 && node->outputs[0] == index && strcmp(node->kind, "constant") == 0)
      ob_edit_drop(edit, (int32_t)n);
  }
}

static void append_op(ob_edit *edit, ob_edit_op op) {
  op.inputs = copy_indices(edit, op.inputs, op.input_count);
  op.outputs = copy_indices(edit, op.outputs, op.output_count);
  op.attributes =
      ob_arena_copy(&edit->arena, op.attributes, op.attribute_count * sizeof *op.attributes);
  op.origin = edit->place;
  op.is_inserted = op.is_changed = true;
  ob_buffer_append(&edit->ops, &op, sizeof op);
}

void ob_edit_emit(ob_edit *edit, const ob_edit_op *op) {
  ob_edit_op new_op = *op;
  new_op.like = OB_ABSENT;
  append_op(edit, new_op);
}

static void append_copy(ob_edit *edit, const ob_draft *draft) {
  ob_edit_op op = op_like(edit, draft->like);
  if (draft->inputs) op.inputs = draft->inputs, op.input_count = draft->input_count;
  if (draft->outputs) op.outputs = draft->outputs, op.output_count = draft->output_count;
  op.attributes = draft->attributes;
  op.attribute_count = draft->attribute_count;
  append_op(edit, op);
}

ob_error *ob_edit_insert(ob_edit *edit, int32_t before, const ob_draft *draft) {
  edit->place = before;
  if (!draft->kind) {
    append_copy(edit, draft);
    return NULL;
  }
  size_t size = edit->ops.size;
  ob_error *error = ob_model_format_of(edit->model)->raise(edit, draft);
  if (error) edit->ops.size = size;
  return error;
}

ob_error *ob_edit_replace(ob_edit *edit, int32_t node, const ob_draft *draft) {
  OB_TRY(ob_edit_insert(edit, node, draft));
  ob_edit_drop(edit, node);
  return NULL;
}

void ob_edit_drop(ob_edit *edit, int32_t node) {
  ops_of(edit)[node].is_dropped = true;
}

void ob_edit_rewire(ob_edit *edit, int32_t reader, int32_t from, int32_t to) {
  size_t end = reader == OB_ABSENT ? edit->graph->node_count : (size_t)reader + 1;
  for (size_t n = reader == OB_ABSENT ? 0 : (size_t)reader; n < end; n++) {
    ob_edit_op *op = &ops_of(edit)[n];
    for (size_t i = 0; i < op->input_count; i++) {
      if (op->inputs[i] != from) continue;
      if (!op->is_changed) op->inputs = copy_indices(edit, op->inputs, op->input_count);
      op->is_changed = true;
      ((int32_t *)op->inputs)[i] = to;
    }
  }
}

void ob_edit_set_inputs(ob_edit *edit, const int32_t *tensors, size_t count) {
  edit->inputs = copy_indices(edit, tensors, count);
  edit->input_count = count;
}

void ob_edit_set_outputs(ob_edit *edit, const int32_t *tensors, size_t count) {
  edit->outputs = copy_indices(edit, tensors, count);
  edit->output_count = count;
}

int32_t ob_edit_origin(const ob_edit *edit, size_t new_node) {
  return new_node < edit->order_count ? edit->order[new_node]->origin : OB_ABSENT;
}

// What was put before a node comes just before it, and what was put at the end comes last.
static int by_place(const void *a, const void *b) {
  const ob_edit_op *first = *(const ob_edit_op *const *)a, *second = *(const ob_edit_op *const *)b;
  uint32_t places[] = {(uint32_t)first->origin, (uint32_t)second->origin};
  if (places[0] != places[1]) return places[0] < places[1] ? -1 : 1;
  if (first->is_inserted != second->is_inserted) return first->is_inserted ? -1 : 1;
  return (first > second) - (first < second);
}

// Per tensor: an op has yet to write it. Old files have tensors that nothing ever gives.
static bool *find_awaited(ob_edit *edit) {
  const ob_graph *graph = edit->graph;
  size_t count = ob_edit_tensor_count(edit);
  bool *awaited = OB_NEW(&edit->arena, bool, count);
  ob_mark_tensors(awaited, graph->inputs, graph->input_count, true);
  for (size_t n = 0; n < graph->node_count; n++)
    ob_mark_tensors(awaited, graph->nodes[n].outputs, graph->nodes[n].output_count, true);
  for (size_t t = 0; t < count; t++) {
    const ob_edit_value *value = &ob_edit_values(edit)[t];
    if (value->is_changed) awaited[t] = !value->tensor.data;
    if (value->tensor.is_state) awaited[t] = false;
  }
  ob_mark_tensors(awaited, edit->inputs, edit->input_count, false);
  return awaited;
}

static int32_t first_awaited(const bool *awaited, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT && awaited[tensors[i]]) return tensors[i];
  return OB_ABSENT;
}

ob_error *ob_edit_settle(ob_edit *edit) {
  const ob_edit_op **order = OB_NEW(&edit->arena, const ob_edit_op *, op_count(edit));
  size_t count = 0;
  for (size_t n = 0; n < op_count(edit); n++)
    if (!ops_of(edit)[n].is_dropped) order[count++] = &ops_of(edit)[n];
  qsort((void *)order, count, sizeof *order, by_place);
  bool *awaited = find_awaited(edit);
  bool *used = edit->is_used = OB_NEW(&edit->arena, bool, ob_edit_tensor_count(edit));
  int32_t missing = OB_ABSENT;
  for (size_t done = 0; done < count; done++) {
    size_t ready = done;
    for (; ready < count; ready++)
      if (first_awaited(awaited, order[ready]->inputs, order[ready]->input_count) == OB_ABSENT)
        break;
    if (ready == count) {
      missing = first_awaited(awaited, order[done]->inputs, order[done]->input_count);
      break;
    }
    const ob_edit_op *op = order[ready];
    memmove((void *)&order[done + 1], (void *)&order[done], (ready - done) * sizeof *order);
    order[done] = op;
    ob_mark_tensors(awaited, op->outputs, op->output_count, false);
    ob_mark_tensors(used, op->inputs, op->input_count, true);
    ob_mark_tensors(used, op->outputs, op->output_count, true);
  }
  if (missing == OB_ABSENT) missing = first_awaited(awaited, edit->outputs, edit->output_count);
  if (missing != OB_ABSENT)
    return ob_fail(OB_ERROR_USAGE, "tensor %d is read, but nothing gives it", missing);
  ob_mark_tensors(used, edit->inputs, edit->input_count, true);
  ob_mark_tensors(used, edit->outputs, edit->output_count, true);
  edit->order = order;
  edit->order_count = count;
  return NULL;
}

ob_bytes ob_tensor_packed(const ob_tensor *tensor, ob_arena *arena) {
  ob_array array = ob_tensor_array(tensor);
  if (!tensor->data) return (ob_bytes){0};
  if (!tensor->bits) return (ob_bytes){array.data, ob_array_size(&array)};
  size_t bits = (size_t)tensor->bits, count = ob_array_count(&array);
  size_t size = (count * bits + 7) / 8;
  uint8_t *packed = OB_NEW(arena, uint8_t, size + 1);
  for (size_t i = 0; i < count; i++) {
    unsigned pair = (((const uint8_t *)array.data)[i] & ((1U << bits) - 1)) << (i * bits % 8);
    packed[i * bits / 8] |= (uint8_t)pair;
    packed[i * bits / 8 + 1] |= (uint8_t)(pair >> 8);
  }
  return (ob_bytes){packed, size};
}
