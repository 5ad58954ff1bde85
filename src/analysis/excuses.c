#include "analysis/excuses.h"

#include <string.h>

#include "analysis/findings.h"

// Wrong on every exposed run, while the untouched model gives other, sound outputs.
static bool is_broken_by_exposure(const ob_side *side, const ob_ledger *ledger) {
  return ledger->faulty_samples == ledger->samples && side->whole && !side->repeats_differ &&
         ob_judge_status(side->whole) <= OB_STATUS_ROUNDING;
}

// An accelerator that computes in float rounds an 8-bit tensor once for its own readers, our copy
// among them, and again for those on the CPU. Now and then the two are a step apart.
static bool reads_across_the_border(const ob_comparison *comparison, const ob_side *side,
                                    const ob_unit *unit) {
  const ob_side_record *record = &comparison->record->sides[side->role];
  if (!side->spec.is_accelerator || side->repeats_differ || record->delegated <= 0 ||
      record->delegated >= record->nodes)
    return false;
  const ob_graph *graph = comparison->graph;
  const bool *ends = comparison->ends;
  for (size_t member = 0; member < unit->node_count; member++) {
    const ob_node *node = &graph->nodes[unit->nodes[member]];
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] == OB_ABSENT || ends[node->inputs[i]]) continue;
      const ob_tensor *tensor = &graph->tensors[node->inputs[i]];
      if (!tensor->data && tensor->quant.count && ob_dtypes[tensor->dtype].size == 1) return true;
    }
  }
  return false;
}

static bool only_dequantises(const ob_graph *graph, const ob_ledger *ledger) {
  return ledger->unit.node_count == 1 &&
         strcmp(graph->nodes[ob_unit_head(&ledger->unit)].kind, "dequantize") == 0;
}

// A float result has steps only if it is an 8-bit tensor's real values.
static bool is_within_two_steps(const ob_graph *graph, const ob_ledger *ledger) {
  const ob_node *head = &graph->nodes[ob_unit_head(&ledger->unit)];
  double step = ob_dtype_is_float(graph->tensors[ledger->worst.tensor].dtype) ? 0 : 1;
  if (only_dequantises(graph, ledger)) step = ob_scale(&graph->tensors[head->inputs[0]].quant);
  return ledger->total.max_error <= 2 * step;
}

// A step in a few of its inputs leaves most of an op's results as they were.
static bool is_slight(const ob_graph *graph, const ob_ledger *ledger) {
  return is_within_two_steps(graph, ledger) ||
         (4 * ledger->total.outside <= ledger->total.checked && !only_dequantises(graph, ledger));
}

bool ob_may_be_border_rounding(const ob_comparison *comparison, const ob_side *side,
                               const ob_ledger *ledger) {
  return reads_across_the_border(comparison, side, &ledger->unit) &&
         is_slight(comparison->graph, ledger);
}

bool ob_excuse(ob_comparison *comparison, const ob_side *side, const ob_ledger *ledger,
               const ob_naming *naming, bool has_culprit) {
  const char *reason;
  ob_status status = OB_STATUS_ROUNDING;
  if (is_broken_by_exposure(side, ledger)) {
    reason = "is wrong only while its tensors are exposed; alone, and in the untouched model, it "
             "is right";
  } else if (has_culprit && naming->diagnosis.cause == &ob_cause_stale_output &&
             naming->diagnosis.confidence != OB_PROVEN) {
    reason = "was not checked: it gives only zeros beside the faulty op, and is right alone";
    status = OB_STATUS_UNCHECKED;
  } else if ((naming->diagnosis.confidence != OB_PROVEN ||
              is_within_two_steps(comparison->graph, ledger)) &&
             ob_may_be_border_rounding(comparison, side, ledger)) {
    reason = "was judged alone, and is right; in the model its 8-bit input may be rounded anew on "
             "the way to the CPU";
  } else {
    return false;
  }
  ob_finding *note =
      ob_finding_for_unit(comparison, OB_SEVERITY_NOTE, side->role, &ledger->unit, status);
  note->message = OB_SAY(comparison, "on %s, %s %s", side->spec.label,
                         ob_ops_text(comparison->arena, note->ops, note->op_count), reason);
  return true;
}
