#include "analysis/findings.h"

static ob_finding *add_finding(ob_comparison *comparison, ob_severity severity, ob_role side,
                               const ob_unit *unit, ob_status status, bool has_decoders) {
  ob_record *record = comparison->record;
  ob_finding *finding = ob_record_add(record, comparison->arena, severity);
  int32_t *ops = OB_NEW(comparison->arena, int32_t, unit->node_count);
  for (size_t i = 0; i < unit->node_count; i++) {
    int32_t node = unit->nodes[i];
    bool is_listed = has_decoders && ob_node_decodes(&comparison->graph->nodes[node]);
    if (comparison->decoders[node] && node != ob_unit_head(unit) && !is_listed) continue;
    ops[finding->op_count++] = node;
    if (status > record->ops[node].status) record->ops[node].status = status;
  }
  finding->side = side;
  finding->ops = ops;
  finding->main_op = ops[0];
  finding->op = record->ops[ops[0]].op;
  finding->tensor = record->ops[ob_unit_head(unit)].tensor;
  return finding;
}

ob_finding *ob_finding_for_unit(ob_comparison *comparison, ob_severity severity, ob_role side,
                                const ob_unit *unit, ob_status status) {
  return add_finding(comparison, severity, side, unit, status, false);
}

void ob_finding_centre(const ob_comparison *comparison, const ob_ledger *ledger, int32_t node,
                       ob_finding *finding) {
  if (ob_ledger_is_folded(comparison, ledger, node)) node = comparison->folds[node].op;
  for (size_t i = 0; i < finding->op_count; i++)
    if (finding->ops[i] == node) finding->main_op = node;
  finding->op = comparison->record->ops[finding->main_op].op;
}

ob_finding *ob_finding_for_ledger(ob_comparison *comparison, ob_severity severity,
                                  const ob_side *side, const ob_ledger *ledger, ob_status status) {
  int32_t head = ob_unit_head(&ledger->unit);
  bool is_folded = ob_ledger_is_folded(comparison, ledger, head);
  size_t ops = 0;
  for (size_t i = 0; i < ledger->unit.node_count; i++)
    ops += !comparison->decoders[ledger->unit.nodes[i]];
  ob_finding *finding =
      add_finding(comparison, severity, side->role, &ledger->unit, status, ops > 1);
  finding->is_folded = is_folded;
  if (is_folded) ob_finding_centre(comparison, ledger, head, finding);
  return finding;
}

ob_finding *ob_add_note(ob_comparison *comparison, ob_role side, const char *message,
                        const char *remedy) {
  ob_finding *note = ob_record_add(comparison->record, comparison->arena, OB_SEVERITY_NOTE);
  note->side = side;
  note->message = message;
  note->remedy = remedy;
  return note;
}

ob_finding *ob_add_fault_without_op(ob_comparison *comparison, const ob_side *side,
                                    const ob_cause *cause) {
  ob_finding *finding = ob_record_add(comparison->record, comparison->arena, OB_SEVERITY_FAULT);
  finding->side = side->role;
  finding->cause = cause->code;
  finding->remedy = cause->remedy;
  return finding;
}
