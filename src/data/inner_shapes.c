#include "data/inner_shapes.h"

#include <stdlib.h>

#include "oracle/machine.h"

void ob_inner_shapes_clear(ob_inner_shapes *inner) {
  free(inner->shapes);
  free(inner->is_unsure);
  *inner = (ob_inner_shapes){0};
}

void ob_inner_shapes_infer(const ob_model *model, size_t graph_index, const ob_array *inputs,
                           ob_inner_shapes *inner) {
  const ob_graph *graph = &model->graphs[graph_index];
  ob_inner_shapes_clear(inner);
  inner->shapes = ob_alloc(graph->tensor_count, sizeof *inner->shapes);
  inner->is_unsure = ob_alloc(graph->tensor_count, sizeof *inner->is_unsure);
  ob_arena scratch = {0};
  ob_machine *machine = ob_machine_create(model, NULL);
  ob_array *values = ob_machine_values(machine, graph_index, &scratch);
  for (size_t i = 0; i < graph->input_count; i++)
    values[graph->inputs[i]] = inputs[graph->inputs[i]];
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    ob_error *error =
        ob_machine_step(machine, graph_index, n, (ob_choice){0}, NULL, values, &scratch);
    bool is_unsure = error || (ob_op_find(node->kind)->flags & OB_OP_DATA_SHAPED);
    ob_error_destroy(error);
    for (size_t i = 0; i < node->input_count; i++)
      is_unsure |= node->inputs[i] != OB_ABSENT && inner->is_unsure[node->inputs[i]];
    for (size_t i = 0; i < node->output_count; i++) inner->is_unsure[node->outputs[i]] = is_unsure;
  }
  for (size_t t = 0; t < graph->tensor_count; t++)
    inner->shapes[t] = values[t].data ? values[t].shape : (ob_shape){-1};
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
}
