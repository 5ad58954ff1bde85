#include "analysis/conclusions.h"

#include <string.h>

#include "analysis/alignment.h"
#include "analysis/findings.h"
#include "analysis/groups.h"
#include "analysis/pieces.h"
#include "analysis/place/place.h"
#include "analysis/summary.h"
#include "base/text.h"

static const char *kept(ob_comparison *comparison, const char *text) {
  return text ? OB_SAY(comparison, "%s", text) : NULL;
}

static void record_side(ob_comparison *comparison, const ob_side *side) {
  ob_side_record *record = &comparison->record->sides[side->role];
  record->backend = side->spec.text;
  record->label = side->spec.label;
  record->changed_by_looking = side->changed_by_looking;
  record->nodes = record->delegated = record->partitions = -1;
  const ob_profile *profile = ob_side_profile(side);
  if (profile && (ob_side_is_standard(side) ||
                  (side->judge && (ob_judge_profiles(side->judge) & profile->bit))))
    record->profile = profile->name;
  if (side->dump) record->runtime = ob_dump_describe(side->dump, comparison->arena);
  const ob_session *session = side->session ? side->session : side->failed_session;
  if (!session) return;
  const ob_session_info *info = ob_session_describe(session);
  record->runtime = kept(comparison, info->runtime);
  record->version = kept(comparison, info->version);
  record->binding = kept(comparison, info->binding);
  record->location = kept(comparison, info->location);
  record->place = side->spec.place;
  record->device = kept(comparison, info->device.name);
  record->architecture = kept(comparison, info->device.architecture);
  record->nodes = info->nodes;
  record->delegated = info->delegated;
  record->partitions = info->partitions;
}

static void record_sides(ob_comparison *comparison) {
  ob_side_record *sides = comparison->record->sides;
  for (ob_role role = 0; role < OB_ROLES; role++) record_side(comparison, &comparison->sides[role]);
  if (strcmp(sides[OB_ROLE_TARGET].label, sides[OB_ROLE_REF].label) != 0) return;
  for (ob_role role = 0; role < OB_ROLES; role++)
    sides[role].label = OB_SAY(comparison, "%s (%s)", sides[role].label, ob_role_names[role]);
}

static void record_inputs(ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  ob_record *record = comparison->record;
  const ob_signature *signature = ob_model_signature(comparison->model, comparison->graph_index);
  record->signature = signature ? kept(comparison, signature->name) : NULL;
  record->inputs = OB_NEW(comparison->arena, ob_input_record, graph->input_count);
  record->input_count = graph->input_count;
  for (size_t i = 0; i < graph->input_count; i++)
    record->inputs[i] = (ob_input_record){
        ob_tensor_label(comparison, graph->inputs[i]), graph->tensors[graph->inputs[i]].dtype,
        comparison->input_shapes[i],
        comparison->samples ? ob_samples_describe(comparison->samples, i, comparison->arena)
                            : "from the dump"};
}

static void record_ledger(ob_comparison *comparison, ob_role role, const ob_ledger *ledger,
                          const ob_profile *profile) {
  ob_op_side_record judged = {true, .allowance_used = ledger->total.used,
                              .max_error = ledger->total.max_error};
  const ob_hypothesis *explanation =
      ob_ledger_status(ledger) <= OB_STATUS_ROUNDING ? ob_ledger_explain(ledger, profile) : NULL;
  if (explanation && (explanation->fit == OB_FIT_BITS || explanation != ledger->hypotheses))
    judged.rule = explanation->name;
  if (explanation && explanation != ledger->hypotheses && explanation->fit == OB_FIT_BOUND)
    judged.allowance_used = explanation->used;
  judged.fits = OB_NEW(comparison->arena, const char *, ledger->hypothesis_count);
  for (size_t i = 0; i < ledger->hypothesis_count; i++)
    if (ledger->hypotheses[i].fit == OB_FIT_BITS)
      judged.fits[judged.fit_count++] = ledger->hypotheses[i].name;
  for (size_t i = 0; i < ledger->unit.node_count; i++) {
    int32_t node = ledger->unit.nodes[i];
    if (!comparison->decoders[node] || node == ob_unit_head(&ledger->unit))
      comparison->record->ops[node].sides[role] = judged;
  }
}

static void record_ops(ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  ob_record *record = comparison->record;
  record->ops = OB_NEW(comparison->arena, ob_op_record, graph->node_count);
  record->op_count = graph->node_count;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    record->ops[n].op = kept(comparison, node->op);
    record->ops[n].tensor =
        node->output_count ? ob_tensor_label(comparison, node->outputs[0]) : NULL;
  }
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    const ob_profile *profile = ob_side_profile(side);
    for (size_t i = 0; side->judge && i < side->judge->ledger_count; i++)
      record_ledger(comparison, side->role, &side->judge->ledgers[i], profile);
    const ob_judge *groups = ob_groups_judge_of(side);
    for (size_t i = 0; groups && i < groups->ledger_count; i++)
      if (ob_ledger_is_folded(comparison, &groups->ledgers[i],
                              ob_unit_head(&groups->ledgers[i].unit)))
        record_ledger(comparison, side->role, &groups->ledgers[i], profile);
  }
}

// True if an accelerator ran nothing.
static bool report_placement(ob_comparison *comparison, const ob_side *side) {
  ob_record *record = comparison->record;
  if (!side->spec.is_accelerator || !side->session) return false;
  ob_placement placement =
      ob_place_session(&(ob_place_subject){comparison->model, comparison->graph_index}, &side->spec,
                       ob_session_describe(side->session), comparison->arena);
  for (size_t n = 0; n < placement.op_count && n < record->op_count; n++)
    record->ops[n].sides[side->role].where = ob_where_names[placement.ops[n].where];
  for (size_t i = 0; i < placement.finding_count; i++) {
    ob_finding told = placement.findings[i].finding;
    if (placement.findings[i].graph != comparison->graph_index) told.op_count = 0;
    told.side = side->role;
    told.main_op = told.op_count ? told.ops[0] : OB_ABSENT;
    *ob_record_add(record, comparison->arena, told.severity) = told;
  }
  if (record->sides[side->role].delegated < 0)
    ob_add_note(comparison, side->role,
                OB_SAY(comparison,
                       "%s does not tell which ops it ran, so they may have run on the CPU",
                       record->sides[side->role].label),
                NULL);
  return placement.verdict == OB_PLACED_FALLBACK;
}

static void note_circumstances(ob_comparison *comparison, const ob_side *side) {
  const char *label = comparison->record->sides[side->role].label;
  const char *own_note = side->session ? ob_session_describe(side->session)->note : NULL;
  if (own_note) ob_add_note(comparison, side->role, kept(comparison, own_note), NULL);
  const ob_error *error = side->pieces ? side->pieces->first_error : NULL;
  if (error && !side->culprit.node_count) {
    const char *message =
        OB_SAY(comparison, "%s fails with every tensor exposed, so its ops were judged %s: %s",
               label, side->is_exposed && !side->pieces->is_broken ? "in cut models" : "together",
               error->message);
    ob_add_note(comparison, side->role, message, NULL)->log = kept(comparison, error->log);
  }
  if (side->groups && side->groups->error)
    ob_add_note(comparison, side->role,
                OB_SAY(comparison,
                       "%s does not run the model's quantised groups side by side, so they were "
                       "judged together: %s",
                       label, side->groups->error->message),
                NULL);
  if (side->changed_by_looking)
    ob_add_note(comparison, side->role,
                OB_SAY(comparison,
                       "exposing tensors changed %s's outputs on %zu sample%s, so its untouched "
                       "runs were judged too",
                       label, side->changed_by_looking, ob_plural(side->changed_by_looking)),
                NULL);
  if (side->repeats_differ)
    ob_add_note(comparison, side->role,
                OB_SAY(comparison, "%s gave other bytes when the same input was run again", label),
                NULL);
}

static void note_other_signatures(ob_comparison *comparison) {
  const ob_model *model = comparison->model;
  ob_buffer names = {0};
  for (size_t i = 0; i < model->signature_count; i++)
    if (model->signatures[i].graph != comparison->graph_index)
      ob_buffer_printf(&names, "%s%s", names.size ? ", " : "", model->signatures[i].name);
  if (names.size)
    ob_add_note(
        comparison, OB_ROLE_TARGET,
        OB_SAY(comparison, "the model's other signatures were not run: %s", ob_buffer_text(&names)),
        "choose one with --signature");
  ob_buffer_clear(&names);
}

static void note_reordering(ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  if (!graph->file_indices) return;
  comparison->record->file_indices = ob_arena_copy(comparison->arena, graph->file_indices,
                                                   graph->node_count * sizeof *graph->file_indices);
  ob_add_note(
      comparison, OB_ROLE_TARGET,
      "the file does not list its ops in execution order, and their numbers here follow that order",
      "find an op by its tensor's name, or by its file_index in --json");
}

static ob_verdict verdict_of(const ob_comparison *comparison, size_t fallbacks) {
  const ob_record *record = comparison->record;
  if (fallbacks) return OB_VERDICT_FALLBACK;
  if (ob_record_count(record, OB_SEVERITY_FAULT)) return OB_VERDICT_FAULT;
  if (record->sides[OB_ROLE_TARGET].alignment.gaps || record->sides[OB_ROLE_REF].alignment.gaps)
    return OB_VERDICT_INCONCLUSIVE;
  ob_status worst = OB_STATUS_EXACT;
  for (size_t n = 0; n < record->op_count; n++)
    if (record->ops[n].status > worst) worst = record->ops[n].status;
  size_t compared = 0;
  for (size_t i = 0; i < record->samples; i++) compared += comparison->screened[i].is_compared;
  if (worst == OB_STATUS_UNCHECKED || compared < record->samples || !compared)
    return OB_VERDICT_INCONCLUSIVE;
  if (worst == OB_STATUS_EXACT && !record->samples_differing) return OB_VERDICT_IDENTICAL;
  return ob_unexplained_samples(comparison) ? OB_VERDICT_INCONCLUSIVE : OB_VERDICT_ROUNDING;
}

void ob_conclude(ob_comparison *comparison) {
  record_sides(comparison);
  record_inputs(comparison);
  record_ops(comparison);
  ob_side *sides = comparison->sides;
  size_t fallbacks = 0;
  ob_find_failures(comparison);
  for (ob_role role = 0; role < OB_ROLES; role++) {
    fallbacks += report_placement(comparison, &sides[role]);
    if (sides[role].judge) ob_find_faults(comparison, &sides[role]);
  }
  for (ob_role role = 0; role < OB_ROLES; role++)
    if (!ob_side_is_standard(&sides[role])) ob_find_unchecked(comparison, &sides[role]);
  for (ob_role role = 0; role < OB_ROLES; role++) ob_report_alignment(comparison, &sides[role]);
  ob_find_rounding(comparison);
  for (ob_role role = 0; role < OB_ROLES; role++) note_circumstances(comparison, &sides[role]);
  note_other_signatures(comparison);
  note_reordering(comparison);
  for (ob_role role = 0; role < OB_ROLES; role++)
    comparison->record->sides[role].builds = sides[role].builds;
  ob_record_sort(comparison->record, comparison->arena);
  comparison->record->verdict = verdict_of(comparison, fallbacks);
  ob_summarise(comparison);
}
