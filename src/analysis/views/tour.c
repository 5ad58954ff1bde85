#include "analysis/views/tour.h"

// A live side with state goes on from where its judge is; a recorded one starts again.
ob_machine *ob_tour_machine(const ob_tour *tour, const ob_model *model) {
  const ob_side *side = tour->side;
  return tour->comparison->has_state && !side->dump && !side->playback
             ? ob_machine_fork(side->judge->machine)
             : ob_machine_create(model, NULL);
}

ob_array *ob_tour_values(const ob_tour *tour, ob_machine *machine, const ob_array *known,
                         ob_arena *arena) {
  const ob_graph *graph = tour->comparison->graph;
  ob_array *values = ob_machine_values(machine, tour->comparison->graph_index, arena);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (known[t].data && !values[t].data) values[t] = known[t];
  return values;
}

bool ob_tour_step(const ob_tour *tour, ob_machine *machine, int32_t node, ob_choice choice,
                  ob_array *values, ob_arena *arena) {
  ob_error *error = ob_machine_step(machine, tour->comparison->graph_index, (size_t)node, choice,
                                    NULL, values, arena);
  bool has_run = !error;
  ob_error_destroy(error);
  return has_run;
}

const ob_array *ob_tour_reference(const ob_tour *tour, const ob_array *shown) {
  const ob_graph *graph = tour->comparison->graph;
  ob_arena *arena = tour->shelf->arena, scratch = {0};
  ob_machine *machine = ob_tour_machine(tour, tour->comparison->model);
  ob_array *values =
      ob_tour_values(tour, machine, ob_sample_values(tour->comparison, tour->sample), arena);
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    bool is_shown = shown && node->output_count && !ob_node_has_effects(graph, node), is_fed = true;
    for (size_t i = 0; is_shown && i < node->output_count; i++)
      is_shown = node->outputs[i] == OB_ABSENT || shown[node->outputs[i]].data;
    for (size_t i = 0; i < node->input_count; i++)
      is_fed &= node->inputs[i] == OB_ABSENT || values[node->inputs[i]].data;
    if (is_fed && !is_shown) {
      ob_tour_step(tour, machine, (int32_t)n, tour->choices[n], values, &scratch);
      ob_shelf_keep_results(tour->shelf, graph, node, values, &scratch);
    }
    for (size_t i = 0; shown && i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT && shown[node->outputs[i]].data)
        values[node->outputs[i]] = shown[node->outputs[i]];
  }
  ob_machine_destroy(machine);
  return values;
}

ob_array ob_tour_recompute(const ob_tour *tour, const ob_machine *start, const ob_unit *unit,
                           int32_t tensor, ob_array *values, const ob_choice *choice) {
  const ob_graph *graph = &ob_machine_model(start)->graphs[tour->comparison->graph_index];
  ob_arena scratch = {0};
  ob_machine *machine = ob_machine_fork(start);
  ob_array **saved = OB_NEW(&scratch, ob_array *, unit->node_count);
  size_t steps = 0;
  bool has_run = true;
  for (; has_run && steps < unit->node_count; steps++) {
    int32_t n = unit->nodes[steps];
    const ob_node *node = &graph->nodes[n];
    saved[steps] = OB_NEW(&scratch, ob_array, node->output_count);
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) saved[steps][i] = values[node->outputs[i]];
    has_run = ob_tour_step(tour, machine, n, choice ? *choice : tour->choices[n], values, &scratch);
  }
  ob_array result = has_run ? ob_shelf_keep(tour->shelf, &values[tensor]) : (ob_array){0};
  while (steps--) {
    const ob_node *node = &graph->nodes[unit->nodes[steps]];
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) values[node->outputs[i]] = saved[steps][i];
  }
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  return result;
}
