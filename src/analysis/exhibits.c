#include "analysis/exhibits.h"

static ob_exhibit copy_of(const ob_trial *trial, ob_arena *arena) {
  const ob_graph *graph = &ob_machine_model(trial->machine)->graphs[trial->graph];
  ob_exhibit exhibit = {OB_NEW(arena, ob_array, graph->tensor_count),
                        OB_NEW(arena, ob_array, graph->tensor_count)};
  for (size_t t = 0; t < graph->tensor_count; t++)
    exhibit.values[t] = ob_tensor_array(&graph->tensors[t]);
  for (size_t member = 0; member < trial->unit->node_count; member++) {
    const ob_node *node = &graph->nodes[trial->unit->nodes[member]];
    for (size_t i = 0; i < node->input_count; i++) {
      int32_t tensor = node->inputs[i];
      if (tensor != OB_ABSENT && (!exhibit.values[tensor].data || graph->tensors[tensor].is_state))
        exhibit.values[tensor] = ob_array_copy(arena, &trial->values[tensor]);
    }
  }
  for (size_t i = 0; i < graph->input_count; i++)
    if (!exhibit.values[graph->inputs[i]].data)
      exhibit.values[graph->inputs[i]] = ob_array_copy(arena, &trial->values[graph->inputs[i]]);
  for (size_t i = 0; i < trial->call.output_count; i++)
    exhibit.actual[trial->call.node->outputs[i]] = ob_array_copy(arena, &trial->actual[i]);
  return exhibit;
}

// Only an op that makes an output can have it come back as another.
static ob_array *copy_outputs(const ob_trial *trial, const ob_exhibit *exhibit, ob_arena *arena) {
  const ob_graph *graph = &ob_machine_model(trial->machine)->graphs[trial->graph];
  bool makes_output = false;
  for (size_t i = 0; i < graph->output_count; i++)
    makes_output |= exhibit->actual[graph->outputs[i]].data != NULL;
  if (!makes_output) return NULL;
  ob_array *outputs = OB_NEW(arena, ob_array, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++)
    outputs[graph->outputs[i]] = ob_array_copy(arena, &trial->values[graph->outputs[i]]);
  return outputs;
}

void ob_exhibits_add(ob_exhibits *exhibits, const ob_trial *trial, bool is_worst) {
  size_t slot = exhibits->count;
  if (slot == OB_MAX_EXHIBITS) {
    if (!is_worst) return;
    slot = 0;
    ob_arena_clear(&exhibits->arenas[0]);
  } else {
    exhibits->count++;
    if (is_worst && slot) {
      exhibits->items[slot] = exhibits->items[0];
      exhibits->outputs[slot] = exhibits->outputs[0];
      exhibits->arenas[slot] = exhibits->arenas[0];
      exhibits->arenas[0] = (ob_arena){0};
      slot = 0;
    }
  }
  exhibits->items[slot] = copy_of(trial, &exhibits->arenas[slot]);
  exhibits->outputs[slot] = copy_outputs(trial, &exhibits->items[slot], &exhibits->arenas[slot]);
}

void ob_exhibits_clear(ob_exhibits *exhibits) {
  for (size_t i = 0; i < exhibits->count; i++) ob_arena_clear(&exhibits->arenas[i]);
  exhibits->count = 0;
}
