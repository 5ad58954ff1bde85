// Notes on the ops that could not be checked, and why.
#include "analysis/findings.h"
#include "analysis/groups.h"
#include "analysis/pieces.h"
#include "analysis/solo.h"
#include "base/text.h"

static void doubt(ob_comparison *comparison, const ob_side *side, const ob_ledger *ledger,
                  const char *context) {
  const ob_solo *solo =
      ledger->lacks_op ? ob_solo_of(comparison, ob_unit_head(&ledger->unit)) : NULL;
  if (solo && !solo->doubt) return;
  if (comparison->record->ops[ob_unit_head(&ledger->unit)].status >= OB_STATUS_UNCHECKED) return;
  ob_finding *note = ob_finding_for_unit(comparison, OB_SEVERITY_NOTE, side->role, &ledger->unit,
                                         OB_STATUS_UNCHECKED);
  const char *reason =
      ledger->unchecked_reason
          ? ledger->unchecked_reason
          : "no value of the result is specified on these inputs (they may be NaN)";
  const char *ops = ob_ops_text(comparison->arena, note->ops, note->op_count);
  if (ledger->is_refused && note->op_count == 1) // the reason names the op
    note->message = OB_SAY(comparison, "not checked: %s", reason);
  else
    note->message = OB_SAY(comparison, "not checked: %s%s: %s", ops, context, reason);
  if (solo) note->message = OB_SAY(comparison, "%s; %s", note->message, solo->doubt);
  if (ledger->lacks_op && !solo)
    note->remedy = "with a second runtime as --ref, such as litert:ref, the op is compared on both";
  else if (!ledger->lacks_op && side->dump && note->op_count > 1)
    note->remedy = "add the tensors between these ops to the dump";
  else if (!ledger->lacks_op)
    note->remedy = "try real inputs, with -i";
}

static void doubt_all(ob_comparison *comparison, const ob_side *side, const ob_judge *judge,
                      const char *context) {
  for (size_t i = 0; i < judge->ledger_count; i++)
    if (ob_ledger_status(&judge->ledgers[i]) == OB_STATUS_UNCHECKED)
      doubt(comparison, side, &judge->ledgers[i], context);
}

// Ops that lead to no captured tensor.
static void doubt_unseen(ob_comparison *comparison, const ob_side *side) {
  const ob_judge *judge = side->judge;
  size_t count = comparison->graph->node_count;
  bool *seen = OB_NEW(comparison->arena, bool, count);
  for (size_t i = 0; judge && i < judge->ledger_count; i++)
    for (size_t member = 0; member < judge->ledgers[i].unit.node_count; member++)
      seen[judge->ledgers[i].unit.nodes[member]] = true;
  int32_t *nodes = OB_NEW(comparison->arena, int32_t, count);
  ob_unit unseen = {nodes};
  for (size_t n = 0; n < count; n++) {
    if (seen[n] || comparison->decoders[n] ||
        comparison->record->ops[n].status >= OB_STATUS_UNCHECKED)
      continue;
    nodes[unseen.node_count++] = (int32_t)n;
    comparison->record->ops[n].status = OB_STATUS_UNCHECKED;
  }
  if (!unseen.node_count || !judge) return;
  ob_finding *note =
      ob_finding_for_unit(comparison, OB_SEVERITY_NOTE, side->role, &unseen, OB_STATUS_UNCHECKED);
  note->message = OB_SAY(comparison, "not checked: %s: %s has no tensor that depends on %s",
                         ob_ops_text(comparison->arena, note->ops, note->op_count),
                         side->spec.label, note->op_count == 1 ? "it" : "them");
  if (side->pieces && side->pieces->first_error)
    note->message = OB_SAY(comparison, "not checked: %s: %s does not run %s in a cut model",
                           ob_ops_text(comparison->arena, note->ops, note->op_count),
                           side->spec.label, note->op_count == 1 ? "it" : "them");
  if (side->dump) note->remedy = "add the model's outputs to the dump";
}

static void note_wild_samples(ob_comparison *comparison, const ob_side *side) {
  for (const ob_ledger *ledger = side->judge->ledgers;
       ledger < side->judge->ledgers + side->judge->ledger_count; ledger++) {
    if (!ledger->wild_samples || ledger->wild_samples == ledger->samples) continue;
    const char *message = OB_SAY(
        comparison,
        "op %d meets NaN or infinity on %zu sample%s, and what %s makes of that was not judged",
        ob_unit_head(&ledger->unit), ledger->wild_samples, ob_plural(ledger->wild_samples),
        side->spec.label);
    ob_add_note(comparison, side->role, message, "check the inputs");
    return;
  }
}

void ob_find_unchecked(ob_comparison *comparison, const ob_side *side) {
  doubt_unseen(comparison, side);
  if (!side->judge) return;
  doubt_all(comparison, side, side->judge, "");
  note_wild_samples(comparison, side);
  if (ob_record_count(comparison->record, OB_SEVERITY_FAULT)) return;
  for (size_t i = 0; i < side->window_count; i++)
    doubt_all(comparison, side, side->windows[i], ", run together");
  // Quantised groups that are each sound can together move the outputs by any amount.
  const ob_judge *groups = ob_groups_judge_of(side);
  if (groups) doubt_all(comparison, side, groups, ", run together");
  bool is_covered = side->is_localised || (groups && !side->groups->error);
  if (side->whole && (!is_covered || side->repeats_differ))
    doubt_all(comparison, side, side->whole, ", run untouched");
}
