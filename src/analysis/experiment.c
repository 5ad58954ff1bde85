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
  const ob_node *head = head_of(experiment);
  ob_arena arena = {0};
  ob_machine *machine = ob_machine_create(comparison->model, NULL);
  ob_array *actual = OB_NEW(&arena, ob_array, head->output_count);
  for (size_t i = 0; i < head->output_count; i++) actual[i] = exhibit->actual[head->outputs[i]];
  ob_ledger ledger = {*experiment->unit};
  ob_trial trial = {machine, comparison->graph_index, experiment->unit, exhibit->values,
                    experiment->side->declared};
  ob_ledger_try(&ledger, &trial, actual, 0, false, &arena);
  ob_status status = ob_ledger_status(&ledger);
  ob_exhibits_clear(&ledger.exhibits);
  ob_machine_destroy(machine);
  ob_arena_clear(&arena);
  return status;
}
