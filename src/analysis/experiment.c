#include "analysis/experiment.h"

static const ob_node *head_of(const ob_experiment *experiment) {
  return &experiment->comparison->graph->nodes[ob_unit_head(experiment->unit)];
}

ob_experiment ob_experiment_begin(const ob_comparison *comparison, ob_side *side,
                                  const ob_unit *unit) {
  ob_experiment experiment = {comparison, side, unit};
  experiment.has_failed =
      side->dump || ob_node_has_effects(comparison->graph, head_of(&experiment));
  return experiment;
}

void ob_experiment_end(ob_experiment *experiment) {
  ob_cut_close(&experiment->cut);
}

ob_exhibit ob_experiment_exhibit(const ob_experiment *experiment, const ob_array *values,
                                 ob_arena *arena) {
  size_t count = experiment->comparison->graph->tensor_count;
  ob_exhibit exhibit = {ob_arena_copy(arena, values, count * sizeof *values),
                        OB_NEW(arena, ob_array, count)};
  const ob_node *head = head_of(experiment);
  for (size_t i = 0; i < head->output_count; i++)
    exhibit.actual[head->outputs[i]] = values[head->outputs[i]];
  return exhibit;
}

bool ob_experiment_run(void *context, ob_arena *arena, ob_exhibit *exhibit) {
  ob_experiment *experiment = context;
  if (experiment->has_failed) return false;
  const ob_comparison *comparison = experiment->comparison;
  ob_error *error = NULL;
  ob_array *values = NULL;
  if (!experiment->cut.session)
    error = ob_cut_open(comparison, experiment->side, experiment->unit, OB_CUT_WINDOW,
                        exhibit->values, &experiment->cut);
  if (!error) error = ob_cut_run(comparison, &experiment->cut, exhibit->values, arena, &values);
  experiment->has_failed = error || !experiment->cut.session;
  ob_error_destroy(error);
  if (experiment->has_failed) return false;
  const ob_node *head = head_of(experiment);
  exhibit->actual = OB_NEW(arena, ob_array, comparison->graph->tensor_count);
  for (size_t i = 0; i < head->output_count; i++) {
    int32_t tensor = head->outputs[i];
    if (!experiment->cut.ends[tensor]) continue;
    exhibit->actual[tensor] = values[tensor];
    if (comparison->shapes[tensor].rank >= 0)
      ob_adopt_shape(&exhibit->actual[tensor], &comparison->shapes[tensor]);
  }
  return true;
}

ob_status ob_experiment_judge(const ob_experiment *experiment, const ob_exhibit *exhibit) {
  const ob_comparison *comparison = experiment->comparison;
  const ob_graph *graph = comparison->graph;
  ob_arena arena = {0};
  bool *is_inner = OB_NEW(&arena, bool, graph->node_count),
       *known = OB_NEW(&arena, bool, graph->tensor_count),
       *is_head = OB_NEW(&arena, bool, graph->node_count);
  for (size_t i = 0; i < experiment->unit->node_count; i++)
    is_inner[experiment->unit->nodes[i]] = true;
  is_head[ob_unit_head(experiment->unit)] = true;
  for (size_t t = 0; t < graph->tensor_count; t++) {
    int32_t source = comparison->producers[t];
    known[t] = source == OB_ABSENT || !is_inner[source] || exhibit->actual[t].data;
  }
  ob_judge *judge = ob_side_judge(comparison, experiment->side, known, is_head);
  ob_judge_apart(judge, 0, exhibit->values, exhibit->actual);
  ob_status status = judge->ledger_count ? ob_judge_status(judge) : OB_STATUS_UNCHECKED;
  ob_judge_destroy(judge);
  ob_arena_clear(&arena);
  return status;
}

ob_status ob_experiment_try(ob_experiment *experiment, ob_arena *arena, ob_exhibit exhibit) {
  return ob_experiment_run(experiment, arena, &exhibit) ? ob_experiment_judge(experiment, &exhibit)
                                                        : OB_STATUS_UNCHECKED;
}
