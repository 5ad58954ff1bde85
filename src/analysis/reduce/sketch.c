#include "analysis/reduce/sketch.h"

#include <stdlib.h>
#include <string.h>

#define COPY(sketch, items, count)                                                                 \
  ob_arena_copy(&(sketch)->arena, (items), (count) * sizeof *(items))

static ob_sketch *copy_of(const ob_sketch *like) {
  const ob_comparison *origin = like->origin;
  size_t tensor_count = origin->graph->tensor_count, node_count = origin->graph->node_count;
  ob_sketch *sketch = ob_alloc(1, sizeof *sketch);
  *sketch = *like;
  sketch->arena = (ob_arena){0};
  sketch->members = COPY(sketch, like->members, node_count);
  sketch->nodes = COPY(sketch, like->nodes, node_count);
  sketch->tensors = COPY(sketch, like->tensors, tensor_count);
  sketch->sources = COPY(sketch, like->sources, tensor_count);
  sketch->scale_sources = COPY(sketch, like->scale_sources, tensor_count);
  sketch->samples = OB_NEW(&sketch->arena, ob_array *, like->sample_count);
  for (size_t s = 0; s < like->sample_count; s++)
    sketch->samples[s] = COPY(sketch, like->samples[s], tensor_count);
  ob_graph *graphs = COPY(sketch, origin->model->graphs, origin->model->graph_count);
  graphs[origin->graph_index].tensors = sketch->tensors;
  graphs[origin->graph_index].nodes = sketch->nodes;
  sketch->model = *origin->model;
  sketch->model.graphs = graphs;
  return sketch;
}

ob_sketch *ob_sketch_create(const ob_comparison *origin, ob_array **samples, size_t sample_count) {
  const ob_graph *graph = origin->graph;
  ob_source *sources = OB_NEW(origin->arena, ob_source, graph->tensor_count);
  ob_sketch *sketch =
      copy_of(&(ob_sketch){.origin = origin,
                           .members = OB_NEW(origin->arena, bool, graph->node_count),
                           .nodes = (ob_node *)graph->nodes,
                           .tensors = (ob_tensor *)graph->tensors,
                           .sources = sources,
                           .scale_sources = sources,
                           .samples = samples,
                           .sample_count = sample_count});
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (samples[0][t].data && !graph->tensors[t].data && !graph->tensors[t].is_state)
      sketch->tensors[t].shape = samples[0][t].shape;
  return sketch;
}

ob_sketch *ob_sketch_fork(ob_sketch *parent) {
  ob_sketch *sketch = copy_of(parent);
  sketch->parent = parent;
  sketch->absorbed = 0;
  return sketch;
}

void ob_sketch_destroy(ob_sketch *sketch) {
  for (size_t left = sketch ? sketch->absorbed + 1 : 0; left; left--) {
    ob_sketch *parent = sketch->parent;
    ob_arena_clear(&sketch->arena);
    free(sketch);
    sketch = parent;
  }
}

static bool can_be_port(const ob_tensor *tensor) {
  return ob_dtype_is_numeric(tensor->dtype) && !tensor->bits && !tensor->is_unnamed_result &&
         !ob_dtype_is_tiny_float(tensor->dtype);
}

// Returns, per tensor, how often members read it.
static size_t *close_members(ob_sketch *sketch) {
  const ob_comparison *origin = sketch->origin;
  const ob_graph *graph = origin->graph;
  size_t *reads = OB_NEW(&sketch->arena, size_t, graph->tensor_count);
  bool has_varying = false;
  for (size_t n = 0; n < graph->node_count; n++)
    has_varying |= sketch->members[n] && !origin->constants[n];
  sketch->member_count = 0;
  for (size_t n = graph->node_count; n--;) {
    const ob_node *node = &graph->nodes[n];
    bool is_read = false, is_needed = false;
    for (size_t i = 0; i < node->output_count; i++) {
      const ob_tensor *output = &graph->tensors[node->outputs[i]];
      if (!reads[node->outputs[i]] || output->is_state) continue;
      is_read = true;
      is_needed |= !can_be_port(output) && !output->data;
    }
    if (origin->constants[n] && !is_read && has_varying) sketch->members[n] = false;
    sketch->members[n] = (sketch->members[n] || is_needed) && strcmp(node->kind, "constant") != 0;
    sketch->member_count += sketch->members[n];
    for (size_t i = 0; sketch->members[n] && i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT) reads[node->inputs[i]]++;
  }
  return reads;
}

static bool is_output(const ob_sketch *sketch, size_t tensor, size_t reads) {
  const ob_comparison *origin = sketch->origin;
  if (!sketch->is_made[tensor] || !can_be_port(&sketch->tensors[tensor])) return false;
  if (origin->ends[tensor]) return true;
  if (!reads) return origin->readers[tensor] || !sketch->keeps_unread;
  return sketch->context.gives_shared && origin->readers[tensor] > reads;
}

void ob_sketch_wire(ob_sketch *sketch) {
  const ob_comparison *origin = sketch->origin;
  size_t count = origin->graph->tensor_count;
  const size_t *reads = close_members(sketch);
  sketch->is_used = OB_NEW(&sketch->arena, bool, count);
  sketch->is_made = OB_NEW(&sketch->arena, bool, count);
  sketch->inputs = OB_NEW(&sketch->arena, int32_t, count);
  sketch->outputs = OB_NEW(&sketch->arena, int32_t, count);
  sketch->input_count = sketch->output_count = 0;
  for (size_t t = 0; t < count; t++) {
    ob_tensor *tensor = &sketch->tensors[t];
    int32_t producer = origin->producers[t];
    sketch->is_made[t] = producer != OB_ABSENT && sketch->members[producer];
    sketch->is_used[t] = sketch->is_made[t] || reads[t];
    // What is the same on every sample becomes a constant.
    if (producer != OB_ABSENT && origin->foldable[t] && !origin->graph->tensors[t].data)
      tensor->data = sketch->is_made[t] ? NULL : sketch->samples[0][t].data;
    if (reads[t] && !sketch->is_made[t] && !tensor->data && !tensor->is_state)
      sketch->inputs[sketch->input_count++] = (int32_t)t;
    if (is_output(sketch, t, reads[t])) sketch->outputs[sketch->output_count++] = (int32_t)t;
  }
}

bool ob_sketch_has_values(const ob_sketch *sketch, size_t tensor) {
  return sketch->is_used[tensor] && !sketch->is_made[tensor] && !sketch->tensors[tensor].is_state &&
         ob_dtype_is_numeric(sketch->tensors[tensor].dtype);
}

bool ob_sketch_is_number(const ob_sketch *sketch, size_t tensor) {
  const ob_sketch *first = sketch;
  while (first->parent) first = first->parent;
  return sketch->tensors[tensor].data && ob_shape_count(&first->tensors[tensor].shape) == 1;
}

size_t ob_sketch_array_count(const ob_sketch *sketch, size_t tensor) {
  return sketch->tensors[tensor].data ? 1 : sketch->sample_count;
}

ob_array ob_sketch_array(const ob_sketch *sketch, size_t tensor, size_t sample) {
  const ob_tensor *own = &sketch->tensors[tensor];
  return own->data ? ob_tensor_array(own) : sketch->samples[sample][tensor];
}

void ob_sketch_set_array(ob_sketch *sketch, size_t tensor, size_t sample, ob_array array) {
  ob_tensor *own = &sketch->tensors[tensor];
  own->shape = array.shape;
  if (own->data)
    own->data = array.data;
  else
    sketch->samples[sample][tensor] = array;
}

int32_t ob_sketch_infer(ob_sketch *sketch) {
  const ob_comparison *origin = sketch->origin;
  ob_arena scratch = {0};
  ob_machine *machine = ob_machine_create(&sketch->model, NULL);
  ob_array *values = ob_machine_values(machine, origin->graph_index, &scratch);
  for (size_t i = 0; i < sketch->input_count; i++)
    values[sketch->inputs[i]] = sketch->samples[0][sketch->inputs[i]];
  int32_t failed = OB_ABSENT;
  for (size_t n = 0; n < origin->graph->node_count && failed == OB_ABSENT; n++) {
    if (!sketch->members[n]) continue;
    ob_error *error =
        ob_machine_step(machine, origin->graph_index, n, (ob_choice){0}, NULL, values, &scratch);
    if (error) failed = (int32_t)n;
    for (size_t i = 0; !error && i < sketch->nodes[n].output_count; i++) {
      ob_tensor *output = &sketch->tensors[sketch->nodes[n].outputs[i]];
      if (!output->is_state) output->shape = values[sketch->nodes[n].outputs[i]].shape;
    }
    ob_error_destroy(error);
  }
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  return failed;
}

size_t ob_sketch_weight(const ob_sketch *sketch) {
  size_t weight = 0;
  for (size_t t = 0; t < sketch->origin->graph->tensor_count; t++)
    if (sketch->is_used[t]) weight += ob_shape_count(&sketch->tensors[t].shape);
  return weight;
}

static void state_tensor(const ob_sketch *sketch, size_t index, ob_edit *edit) {
  ob_tensor tensor = sketch->tensors[index];
  bool is_open = sketch->is_made[index] && sketch->origin->shapes[index].rank < 0;
  if (!ob_dtype_is_numeric(tensor.dtype) || tensor.is_unnamed_result) return;
  if (!is_open && !sketch->context.keeps_dynamic) tensor.signature = tensor.shape;
  if (!is_open && !(sketch->context.keeps_dynamic && sketch->is_made[index]))
    tensor.is_shapeless = false;
  ob_edit_set_tensor(edit, (int32_t)index, &tensor);
}

static ob_error *state_node(const ob_sketch *sketch, size_t index, ob_edit *edit) {
  const ob_node *old = &sketch->origin->graph->nodes[index], *node = &sketch->nodes[index];
  ob_attribute *changes = OB_NEW(ob_edit_arena(edit), ob_attribute, node->attribute_count);
  ob_draft draft = {.like = (int32_t)index, .attributes = changes};
  for (size_t i = 0; i < node->attribute_count; i++)
    if (node->attributes[i].integers != old->attributes[i].integers)
      changes[draft.attribute_count++] = node->attributes[i];
  return draft.attribute_count ? ob_edit_replace(edit, (int32_t)index, &draft) : NULL;
}

ob_error *ob_sketch_build(const ob_sketch *sketch, ob_model **out_model) {
  const ob_comparison *origin = sketch->origin;
  ob_edit *edit = ob_edit_create(origin->model, origin->graph_index);
  ob_error *error = NULL;
  *out_model = NULL;
  for (size_t n = 0; !error && n < origin->graph->node_count; n++) {
    if (sketch->members[n]) {
      error = state_node(sketch, n, edit);
      continue;
    }
    const ob_node *node = &origin->graph->nodes[n];
    bool states_text = strcmp(node->kind, "constant") == 0 && sketch->is_used[node->outputs[0]] &&
                       !ob_dtype_is_numeric(sketch->tensors[node->outputs[0]].dtype);
    if (!states_text) ob_edit_drop(edit, (int32_t)n);
  }
  for (size_t t = 0; t < origin->graph->tensor_count; t++)
    if (sketch->is_used[t]) state_tensor(sketch, t, edit);
  ob_edit_set_inputs(edit, sketch->inputs, sketch->input_count);
  ob_edit_set_outputs(edit, sketch->outputs, sketch->output_count);
  if (!error)
    error = ob_edit_finish(edit, sketch->context.keeps_names ? OB_EDIT_COMPACT : OB_EDIT_ANONYMOUS,
                           out_model);
  ob_edit_destroy(edit);
  return error;
}

bool ob_node_is_shaped_by(const ob_node *node, int32_t tensor) {
  const ob_op *op = ob_op_find(node->kind);
  for (size_t i = 0; op && i < ob_operand_count(node) && i < 32; i++)
    if ((op->shape_inputs >> i & 1) && ob_operand_tensor(node, i) == tensor) return true;
  return false;
}
