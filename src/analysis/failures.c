// Findings for a backend that crashes, hangs or reports an error.
#include "analysis/findings.h"
#include "analysis/pieces.h"
#include "analysis/switches.h"

static ob_finding *add_failure(ob_comparison *comparison, const ob_side *side, const ob_unit *ops,
                               const ob_error *error) {
  const ob_cause *cause = ob_cause_of_failure(error);
  ob_finding *finding = ops->node_count ? ob_finding_for_unit(comparison, OB_SEVERITY_FAULT,
                                                              side->role, ops, OB_STATUS_FAULT)
                                        : ob_add_fault_without_op(comparison, side, cause);
  finding->cause = cause->code;
  finding->confidence = OB_PROVEN;
  finding->message = OB_SAY(comparison, "%s", error->message);
  finding->remedy =
      ops->node_count || !error->hint ? cause->remedy : OB_SAY(comparison, "%s", error->hint);
  if (error->log) finding->log = OB_SAY(comparison, "%s", error->log);
  return finding;
}

void ob_find_failures(ob_comparison *comparison) {
  if (!comparison->failure) return;
  const ob_side *side = &comparison->sides[comparison->failed_side];
  ob_finding *finding = add_failure(comparison, side, &side->culprit, comparison->failure);
  const char *proof =
      side->culprit_is_unread ? "nothing reads this op's result, and without the op the model runs"
      : finding->op_count > 1 ? "these ops fail in the same way when cut out of the model"
      : finding->op_count     ? "this op fails in the same way when cut out of the model"
                              : "cut models don't trace that to any op";
  const char *when =
      comparison->failed_sample == SIZE_MAX
          ? ""
          : OB_SAY(comparison, " (%s)", ob_sample_label(comparison, comparison->failed_sample));
  finding->message = OB_SAY(comparison, "%s%s; %s", finding->message, when, proof);
  if (side->failure_level) ob_switches_say_level(comparison, side, side->failure_level, finding);
  if (side->culprit_is_unread)
    finding->remedy = "remove the op from the model, or make its result an output";
  const ob_side *other = &comparison->sides[ob_other_role(side->role)];
  if (other->failure) add_failure(comparison, other, &other->culprit, other->failure);
  // Running the other ops may have met further failures.
  for (size_t i = 0; side->culprit.node_count && side->pieces && i < side->pieces->count; i++) {
    const ob_piece *piece = &side->pieces->items[i];
    if (piece->error && piece->nodes.node_count == 1 && side->is_exposed &&
        ob_is_backend_failure(piece->error))
      add_failure(comparison, side, &piece->nodes, piece->error)->log = NULL;
  }
}
