#include "analysis/naming.h"

#include "analysis/cut.h"

typedef struct ob_prober {
  const ob_comparison *comparison;
  ob_side *side;
  const ob_unit *unit;
  ob_cut cut;
  bool has_failed;
} ob_prober;

static bool probe(void *context, ob_arena *arena, ob_exhibit *exhibit) {
  ob_prober *prober = context;
  if (prober->has_failed) return false;
  const ob_comparison *comparison = prober->comparison;
  ob_error *error = NULL;
  ob_array *values = NULL;
  if (!prober->cut.session)
    error = ob_cut_open(comparison, prober->side, prober->unit, exhibit->values, &prober->cut);
  if (!error) error = ob_cut_run(comparison, &prober->cut, exhibit->values, arena, &values);
  prober->has_failed = error != NULL;
  ob_error_destroy(error);
  if (prober->has_failed) return false;
  const ob_node *head = &comparison->graph->nodes[ob_unit_head(prober->unit)];
  exhibit->actual = OB_NEW(arena, ob_array, comparison->graph->tensor_count);
  for (size_t i = 0; i < head->output_count; i++)
    exhibit->actual[head->outputs[i]] = values[head->outputs[i]];
  return true;
}

ob_diagnosis ob_name_defect(const ob_comparison *comparison, ob_side *side,
                            const ob_ledger *ledger) {
  ob_prober prober = {comparison, side, &ledger->unit};
  bool can_probe =
      side->session && !ob_node_has_effects(comparison->graph,
                                            &comparison->graph->nodes[ob_unit_head(&ledger->unit)]);
  ob_case faulty = {
      .model = comparison->model,
      .graph = comparison->graph_index,
      .unit = ledger->unit,
      .exhibits = ledger->exhibits.items,
      .exhibit_count = ledger->exhibits.count,
      .declared = side->judge->options.declared,
      .profile = ob_side_profile(side),
      .probe = can_probe ? probe : NULL,
      .probe_context = &prober,
  };
  ob_diagnosis diagnosis = ob_diagnose(&faulty, comparison->arena);
  ob_cut_close(&prober.cut);
  return diagnosis;
}
