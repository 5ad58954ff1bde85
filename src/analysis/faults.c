// Findings for faulty units.
#include "analysis/excuses.h"
#include "analysis/findings.h"
#include "analysis/groups.h"
#include "analysis/naming.h"
#include "analysis/screen.h"
#include "analysis/switches.h"
#include "base/text.h"

static bool is_frozen_output(const ob_comparison *comparison, ob_role role, int32_t tensor) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (comparison->graph->outputs[i] == tensor && ob_screen_is_frozen(comparison, role, i))
      return true;
  return false;
}

static bool is_window(const ob_side *side, const ob_judge *judge) {
  return judge != side->judge && judge != side->shared && judge != side->whole;
}

// Its ops are known to be right one by one.
static bool is_group(const ob_side *side, const ob_judge *judge, const ob_ledger *ledger) {
  return is_window(side, judge) || ledger->is_regrouped;
}

// For a fault that no hypothesis and no experiment names.
static ob_diagnosis last_resort(const ob_side *side, const ob_judge *judge, const ob_ledger *ledger,
                                size_t op_count) {
  if (ledger->has_wrong_shape) return (ob_diagnosis){&ob_cause_shape, OB_PROVEN};
  if (is_group(side, judge, ledger) && op_count > 1)
    return (ob_diagnosis){&ob_cause_fusion, OB_PROVEN};
  return (ob_diagnosis){&ob_cause_unknown, OB_UNKNOWN};
}

static const char *describe(ob_comparison *comparison, const ob_side *side, const ob_judge *judge,
                            const ob_ledger *ledger, const ob_diagnosis *diagnosis) {
  ob_buffer text = {0};
  if (diagnosis->mechanism) ob_buffer_printf(&text, "%s. ", diagnosis->mechanism);
  if (is_window(side, judge)) ob_buffer_printf(&text, "Exposing the tensors hides the fault. ");
  if (ledger->is_regrouped) ob_buffer_printf(&text, "Each of these ops is right alone. ");
  ob_buffer_printf(&text, "%s beyond rounding on %zu of %zu judged run%s; in %s, %s",
                   text.size ? "Wrong" : "wrong", ledger->suspect_samples, ledger->samples,
                   ob_plural(ledger->samples), ob_sample_label(comparison, ledger->worst.sample),
                   ledger->worst.description);
  if (diagnosis->cause == &ob_cause_unknown &&
      is_frozen_output(comparison, side->role, ledger->worst.tensor))
    ob_buffer_printf(&text, ". This output is the same for every input");
  return ob_buffer_finish(&text, comparison->arena);
}

// Other groups have the same node in them, and are none the worse for that.
static bool is_shared_decoder(const ob_comparison *comparison, const ob_finding *finding,
                              int32_t node) {
  return node != finding->main_op && ob_node_decodes(&comparison->graph->nodes[node]);
}

static void blame_unit(ob_comparison *comparison, ob_side *side, const ob_judge *judge,
                       const ob_ledger *ledger, ob_naming naming) {
  // Where tensors are merely missing, a proven defect of one op clears the rest of the region.
  ob_diagnosis diagnosis = naming.diagnosis;
  bool is_pinned = diagnosis.cause && diagnosis.confidence == OB_PROVEN && diagnosis.is_one_op &&
                   !is_group(side, judge, ledger) &&
                   !ob_ledger_is_folded(comparison, ledger, diagnosis.node);
  ob_unit blamed = is_pinned ? (ob_unit){&diagnosis.node, 1} : ledger->unit;
  ob_finding *finding =
      is_pinned
          ? ob_finding_for_unit(comparison, OB_SEVERITY_FAULT, side->role, &blamed, OB_STATUS_FAULT)
          : ob_finding_for_ledger(comparison, OB_SEVERITY_FAULT, side, ledger, OB_STATUS_FAULT);
  if (diagnosis.cause && diagnosis.mechanism)
    ob_finding_centre(comparison, ledger, diagnosis.node, finding);
  for (size_t i = 0; i < finding->op_count; i++)
    side->blamed[finding->ops[i]] = !is_shared_decoder(comparison, finding, finding->ops[i]);
  if (!diagnosis.cause) diagnosis = last_resort(side, judge, ledger, finding->op_count);
  finding->cause = diagnosis.cause->code;
  finding->remedy = diagnosis.cause->remedy;
  finding->confidence = diagnosis.confidence;
  finding->also_fits = diagnosis.also_fits;
  finding->also_fits_count = diagnosis.also_fits_count;
  finding->has_trigger = diagnosis.has_trigger;
  finding->trigger = diagnosis.trigger;
  finding->residue = diagnosis.residue;
  finding->is_captured = judge == side->judge && blamed.node_count == ledger->unit.node_count;
  finding->is_grouped = judge == ob_groups_judge_of(side);
  if (judge != side->judge &&
      !finding->is_grouped) // the exposed run shows what the outputs are without it
    finding->effect = (ob_effect){comparison->record->samples_judged, side->changed_by_looking,
                                  side->flipped_by_looking};
  finding->message = describe(comparison, side, judge, ledger, &diagnosis);
  if (!is_pinned) finding->tensor = ob_tensor_label(comparison, ledger->worst.tensor);
  if (is_group(side, judge, ledger) && diagnosis.cause != &ob_cause_fusion && finding->op_count > 1)
    finding->remedy = ob_cause_fusion.remedy;
  ob_switches_try(comparison, side, ledger, finding);
  if (ledger->has_wrong_shape) return;
  ob_error_shape *error = ob_arena_copy(comparison->arena, &ledger->worst, sizeof *error);
  error->description = NULL; // the judge owns it
  finding->error = error;
}

// Whether one of the unit's ops is already to blame, which spoils any region around it.
static bool is_spoilt(const ob_side *side, const ob_unit *unit) {
  for (size_t member = 0; member < unit->node_count; member++)
    if (side->blamed[unit->nodes[member]]) return true;
  return false;
}

static void doubt_the_rest(ob_comparison *comparison, const ob_side *side, const ob_unit *unit) {
  int32_t *nodes = OB_NEW(comparison->arena, int32_t, unit->node_count);
  ob_unit rest = {nodes};
  for (size_t i = 0; i < unit->node_count; i++)
    if (!side->blamed[unit->nodes[i]]) nodes[rest.node_count++] = unit->nodes[i];
  if (!rest.node_count) return;
  ob_finding *note =
      ob_finding_for_unit(comparison, OB_SEVERITY_NOTE, side->role, &rest, OB_STATUS_UNCHECKED);
  note->message = OB_SAY(comparison,
                         "not checked: %s: the result is wrong too, but it follows from ops "
                         "already blamed whose own results are not known",
                         ob_ops_text(comparison->arena, note->ops, note->op_count));
  note->remedy = "capture the tensors between these ops";
}

// Returns how many findings it adds. Ops that are right alone come last, since they may be victims.
static size_t blame(ob_comparison *comparison, ob_side *side, const ob_judge *judge) {
  if (!judge) return 0;
  ob_naming *namings = OB_NEW(comparison->arena, ob_naming, judge->ledger_count);
  const ob_profile *profile = ob_side_profile(side);
  size_t count = 0, wrong_alone = 0;
  for (int is_second_round = 0; is_second_round <= 1; is_second_round++, wrong_alone = count)
    for (size_t i = 0; i < judge->ledger_count; i++) {
      const ob_ledger *ledger = &judge->ledgers[i];
      if (!ledger->suspect_samples || namings[i].is_right_alone != is_second_round) continue;
      if (is_spoilt(side, &ledger->unit)) {
        if (judge == side->judge) doubt_the_rest(comparison, side, &ledger->unit);
        continue;
      }
      comparison->options->progress("explaining", count, 0);
      if (!is_second_round) namings[i] = ob_name_fault(comparison, side, judge, ledger, profile);
      if (namings[i].is_right_alone != is_second_round) continue;
      if (!ledger->faulty_samples && namings[i].diagnosis.confidence != OB_PROVEN) continue;
      if (is_second_round && judge == side->judge &&
          ob_excuse(comparison, side, ledger, &namings[i], wrong_alone > 0))
        continue;
      blame_unit(comparison, side, judge, ledger, namings[i]);
      count++;
    }
  return count;
}

// Outputs that are wrong once and right on a second run say nothing about any one op.
static void blame_passing_fault(ob_comparison *comparison, const ob_side *side) {
  for (size_t i = 0; i < side->whole->ledger_count; i++) {
    const ob_ledger *ledger = &side->whole->ledgers[i];
    if (!ledger->faulty_samples) continue;
    ob_finding *finding = ob_add_fault_without_op(comparison, side, &ob_cause_nondeterministic);
    finding->confidence = OB_LIKELY;
    finding->tensor = ob_tensor_label(comparison, ledger->worst.tensor);
    ob_diagnosis diagnosis = {
        .mechanism =
            "the same input gives other outputs on another run, and no op was caught at it"};
    finding->message = describe(comparison, side, side->whole, ledger, &diagnosis);
    return;
  }
}

void ob_find_faults(ob_comparison *comparison, ob_side *side) {
  side->blamed = OB_NEW(comparison->arena, bool, comparison->graph->node_count);
  size_t found = blame(comparison, side, side->judge);
  found += blame(comparison, side, side->shared);
  found += blame(comparison, side, ob_groups_judge_of(side));
  for (size_t i = 0; i < side->window_count && !side->repeats_differ; i++)
    found += blame(comparison, side, side->windows[i]);
  if (side->miscopied) {
    ob_finding *finding = ob_add_fault_without_op(comparison, side, &ob_cause_unknown);
    finding->tensor = side->miscopied;
    finding->message = OB_SAY(comparison,
                              "the output %s is only an input, a constant or another output, yet "
                              "it comes back with other values",
                              side->miscopied);
    finding->remedy = "take that output out of the model";
  }
  if (found || !side->whole) return;
  if (side->repeats_differ)
    blame_passing_fault(comparison, side);
  else
    blame(comparison, side, side->whole);
}
