#include "analysis/shapes.h"

#include "oracle/lifetimes.h"

enum { COST_PER_OP = 200 };

// What can differ between samples, per tensor.
typedef struct ob_variation {
  bool values, shape;
} ob_variation;

static ob_variation variation_of(const ob_node *node, const ob_variation *variations) {
  const ob_op *op = ob_op_find(node->kind);
  unsigned flags = op ? op->flags : 0, shape_inputs = op ? op->shape_inputs : 0;
  ob_variation result = {.values = !op || (flags & OB_OP_EFFECTS)};
  for (size_t i = 0; i < node->input_count; i++) {
    if (node->inputs[i] == OB_ABSENT) continue;
    ob_variation input = variations[node->inputs[i]];
    bool decides_shape = (flags & OB_OP_DATA_SHAPED) || (i < 32 && (shape_inputs >> i & 1));
    result.values |= flags & OB_OP_SHAPE_ONLY ? input.shape : input.values;
    result.shape |= input.shape || (decides_shape && input.values);
  }
  result.values |= result.shape;
  return result;
}

static bool has_stored_shapes(const ob_graph *graph, const ob_node *node, const ob_array *values) {
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != OB_ABSENT &&
        !ob_shape_equal(&values[node->inputs[i]].shape, &graph->tensors[node->inputs[i]].shape))
      return false;
  return true;
}

bool ob_step_or_zeros(ob_machine *machine, size_t graph_index, size_t index, ob_array *values,
                      ob_arena *arena) {
  ob_error *error =
      ob_machine_step(machine, graph_index, index, (ob_choice){0}, NULL, values, arena);
  if (!error) return true;
  ob_error_destroy(error);
  const ob_graph *graph = &ob_machine_model(machine)->graphs[graph_index];
  const ob_node *node = &graph->nodes[index];
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t t = node->outputs[i];
    if (t != OB_ABSENT)
      values[t] = ob_array_create(arena, graph->tensors[t].dtype, &graph->tensors[t].shape);
  }
  return false;
}

ob_array *ob_run_or_zeros(ob_machine *machine, size_t graph_index, const ob_array *inputs,
                          ob_arena *arena) {
  const ob_graph *graph = &ob_machine_model(machine)->graphs[graph_index];
  ob_array *values = ob_machine_values(machine, graph_index, arena);
  for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = inputs[i];
  for (size_t n = 0; n < graph->node_count; n++)
    ob_step_or_zeros(machine, graph_index, n, values, arena);
  return values;
}

ob_shape *ob_shapes_infer(const ob_model *model, size_t graph_index, const ob_array *inputs,
                          ob_arena *arena, bool **out_foldable) {
  const ob_graph *graph = &model->graphs[graph_index];
  ob_arena scratch = {0};
  ob_machine *machine = ob_machine_create(model, NULL);
  ob_array *values = ob_machine_values(machine, graph_index, &scratch);
  ob_variation *variations = OB_NEW(&scratch, ob_variation, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++)
    variations[t].values = graph->tensors[t].is_state;
  for (size_t i = 0; i < graph->input_count; i++) {
    values[graph->inputs[i]] = inputs[i];
    variations[graph->inputs[i]].values = true;
  }
  ob_lifetimes lifetimes = ob_lifetimes_begin(graph, &scratch);
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    ob_variation variation = variation_of(node, variations);
    bool ran = ob_step_or_zeros(machine, graph_index, n, values, &lifetimes.arenas[n]);
    ob_lifetimes_pass(&lifetimes, n);
    if (!ran) { // trust the file, as long as the op's inputs are as the file says
      variation.values = true;
      variation.shape |= !has_stored_shapes(graph, node, values);
    }
    for (size_t i = 0; i < node->output_count; i++) {
      int32_t t = node->outputs[i];
      if (t == OB_ABSENT) continue;
      variations[t] = variation;
      variations[t].shape |= !ran && graph->tensors[t].shape.rank == 0; // or simply not stated
    }
  }
  ob_shape *shapes = OB_NEW(arena, ob_shape, graph->tensor_count);
  *out_foldable = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    shapes[t] = variations[t].shape ? (ob_shape){-1} : values[t].shape;
    (*out_foldable)[t] = !variations[t].values;
  }
  ob_lifetimes_end(&lifetimes);
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  return shapes;
}

size_t ob_shapes_cost(const ob_graph *graph, const ob_shape *shapes) {
  size_t cost = COST_PER_OP * (graph->node_count + 1);
  for (size_t t = 0; t < graph->tensor_count; t++)
    cost += ob_shape_count(shapes[t].rank < 0 ? &graph->tensors[t].shape : &shapes[t]);
  return cost;
}
