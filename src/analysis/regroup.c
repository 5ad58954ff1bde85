#include "analysis/regroup.h"

#include "analysis/experiment.h"

enum { MOST_STEPS_BACK = 4, MOST_GROUP_NODES = 24 };

// The unit with the ops that make its inputs.
static ob_unit widened(const ob_comparison *comparison, const ob_unit *unit, ob_arena *arena) {
  const ob_graph *graph = comparison->graph;
  bool *members = OB_NEW(arena, bool, graph->node_count);
  for (size_t member = 0; member < unit->node_count; member++) members[unit->nodes[member]] = true;
  for (size_t member = unit->node_count; member-- > 0;) {
    const ob_node *node = &graph->nodes[unit->nodes[member]];
    for (size_t i = 0; i < node->input_count; i++) {
      int32_t source =
          node->inputs[i] == OB_ABSENT ? OB_ABSENT : comparison->producers[node->inputs[i]];
      if (source != OB_ABSENT && !comparison->constants[source]) members[source] = true;
    }
  }
  return ob_unit_of(comparison, members, arena);
}

// Whether a unit is judged on what it gave in the exposed run, or is built and run by itself.
typedef enum ob_setting { IN_PLACE, ALONE } ob_setting;

static ob_status status_of(const ob_comparison *comparison, ob_side *side, const ob_unit *unit,
                           const ob_array *captured, ob_setting setting) {
  ob_arena arena = {0};
  ob_experiment experiment = ob_experiment_begin(comparison, side, unit);
  ob_exhibit exhibit = ob_experiment_exhibit(&experiment, captured, &arena);
  ob_status status = setting == ALONE ? ob_experiment_try(&experiment, &arena, exhibit)
                                      : ob_experiment_judge(&experiment, &exhibit);
  ob_experiment_end(&experiment);
  ob_arena_clear(&arena);
  return status;
}

static bool holds_a_fault(const ob_judge *judge, const ob_unit *unit) {
  for (size_t i = 0; i < judge->ledger_count; i++)
    for (size_t member = 0; judge->ledgers[i].faulty_samples && member + 1 < unit->node_count;
         member++)
      if (ob_unit_head(&judge->ledgers[i].unit) == unit->nodes[member]) return true;
  return false;
}

static void regroup(const ob_comparison *comparison, ob_side *side, ob_ledger *ledger,
                    size_t sample, const ob_array *captured) {
  if (status_of(comparison, side, &ledger->unit, captured, ALONE) > OB_STATUS_ROUNDING) return;
  ob_unit group = ledger->unit;
  for (int step = 0; step < MOST_STEPS_BACK; step++) {
    size_t before = group.node_count;
    group = widened(comparison, &group, &side->judge->arena);
    if (group.node_count == before || group.node_count > MOST_GROUP_NODES ||
        holds_a_fault(side->judge, &group))
      return;
    ob_status status = status_of(comparison, side, &group, captured, IN_PLACE);
    if (status <= OB_STATUS_ROUNDING ||
        (status == OB_STATUS_FAULT &&
         status_of(comparison, side, &group, captured, ALONE) == OB_STATUS_FAULT)) {
      ob_judge_regroup(side->judge, ledger, &group, sample, captured);
      return;
    }
  }
}

void ob_regroup(const ob_comparison *comparison, ob_side *side, size_t sample,
                const ob_array *captured) {
  for (size_t i = 0; i < side->judge->ledger_count; i++) {
    ob_ledger *ledger = &side->judge->ledgers[i];
    if (ledger->faulty_samples == 1 && ledger->worst.sample == sample && ledger->exhibits.count)
      regroup(comparison, side, ledger, sample, captured);
  }
}
