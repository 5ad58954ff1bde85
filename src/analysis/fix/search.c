// Tries the table's rewrites on like findings, and keeps each one that makes the model better.
#include <stdlib.h>
#include <string.h>

#include "analysis/cause.h"
#include "analysis/fix/repair.h"
#include "analysis/fix/rewrites/table.h"
#include "analysis/place/place.h"
#include "analysis/place/rules/demand.h"

enum { MOST_ROUNDS = 64 };

// Findings of one cause at one type of op, in the current model.
typedef struct ailment {
  ob_finding *findings;
  size_t count;
  bool is_refusal;
  ob_patch blank;
} ailment;

static bool is_same_text(const char *a, const char *b) {
  return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool is_alike(const ob_finding *a, const ob_finding *b) {
  return is_same_text(a->cause, b->cause) && is_same_text(a->op, b->op);
}

// At the op that has the defect, or else at the first other that it fits.
static bool apply_to_finding(const ob_repair *repair, const ailment *ill,
                             const ob_rewrite_rule *rule, ob_patch *patch) {
  const ob_finding *finding = patch->finding;
  const ob_model *model = repair->current.model;
  bool is_applied = false;
  if (rule->is_for_whole_graph) {
    if (finding != ill->findings) return finding->op_count && patch->is_touched[finding->main_op];
    return ob_rewrite_apply(model, repair->graph, rule, patch, 0);
  }
  if (!finding->op_count) {
    for (size_t n = 0; rule->kinds && n < patch->graph->node_count; n++)
      is_applied |= ob_rewrite_apply(model, repair->graph, rule, patch, (int32_t)n);
    return is_applied;
  }
  is_applied = ob_rewrite_apply(model, repair->graph, rule, patch, finding->main_op);
  for (size_t i = 0; !is_applied && i < finding->op_count; i++)
    is_applied = ob_rewrite_apply(model, repair->graph, rule, patch, finding->ops[i]);
  return is_applied || (finding->has_trigger &&
                        ob_rewrite_apply(model, repair->graph, rule, patch, finding->trigger));
}

// Whether a node of the candidate stands for one that was rewritten, or that the findings name.
static bool is_concerned(const ailment *ill, const ob_patch *patch, int32_t node) {
  int32_t origin = ob_edit_origin(patch->edit, (size_t)node);
  for (size_t f = 0; f < ill->count; f++)
    for (size_t i = 0; i < ill->findings[f].op_count; i++)
      if (ill->findings[f].ops[i] == origin) return true;
  return origin == OB_ABSENT || patch->is_touched[origin];
}

// An op with two defects has no known cause, or fails outright, until one of them is cured.
static bool is_uncovered(const ob_finding *old, const ob_finding *new) {
  const char *vague = "unknown " OB_FAILURES;
  return is_same_text(old->op, new->op) && ob_names_include(vague, old->cause) &&
         !ob_names_include(vague, new->cause);
}

static int64_t left_on_cpu(const ob_record *diff) {
  const ob_side_record *side = &diff->sides[OB_ROLE_TARGET];
  return side->delegated <= 0 ? INT64_MAX : side->nodes - side->delegated;
}

// Faults that were hidden may show elsewhere, but some that were treated must be gone.
static const char *lack_of_progress(const ob_repair *repair, const ailment *ill,
                                    const ob_patch *patch, const ob_stage *stage) {
  const ob_record *diff = &stage->diff;
  if (ill->is_refusal)
    return left_on_cpu(diff) < left_on_cpu(&repair->current.diff)
               ? ob_repair_objection(repair, stage)
               : "no fewer nodes are left on the CPU";
  if (!ob_first_fault(diff) || diff->verdict != OB_VERDICT_FAULT)
    return ob_repair_objection(repair, stage);
  size_t staying = 0;
  for (size_t f = 0; f < diff->finding_count; f++) {
    const ob_finding *finding = &diff->findings[f];
    if (!ob_finding_is_fault(finding)) continue;
    bool is_here = false;
    for (size_t i = 0; i < finding->op_count; i++)
      is_here |= is_concerned(ill, patch, finding->ops[i]);
    if (is_same_text(finding->cause, ill->findings->cause))
      staying += is_here || !finding->op_count || !ill->findings->op_count;
    else if (is_here && !is_uncovered(ill->findings, finding))
      return ob_arena_format(repair->arena, "the new %s is wrong too (%s)",
                             finding->op ? finding->op : "op", finding->cause);
  }
  if (staying >= ill->count) return "the fault stays";
  // That hides the faults, and cures none.
  if (ob_diff_has_failed(diff) && !ob_diff_has_failed(&repair->current.diff))
    return "the backend then fails on the model";
  return ob_repair_loss(repair, stage);
}

static ob_error *check_candidate(ob_repair *repair, const ailment *ill, const ob_patch *patch,
                                 ob_stage *stage, const char **out_objection) {
  ob_error *error = ob_edit_finish(patch->edit, OB_EDIT_KEEP, &stage->model);
  if (!error)
    error = ob_trials_prove(&repair->trials, repair->current.model, stage->model, patch->edit);
  if (error) {
    *out_objection = ob_arena_format(repair->arena, "%s", error->message);
    ob_error_destroy(error);
    return NULL;
  }
  size_t count = stage->model->graphs[repair->graph].node_count;
  int32_t *origins = OB_NEW(&stage->arena, int32_t, count);
  for (size_t n = 0; n < count; n++)
    origins[n] = repair->current.origins[ob_edit_origin(patch->edit, n)];
  stage->origins = origins;
  OB_TRY(ob_repair_diff(repair, stage->model, repair->spec.text, NULL, &stage->arena, &stage->diff,
                        out_objection));
  if (!*out_objection) *out_objection = lack_of_progress(repair, ill, patch, stage);
  return NULL;
}

static int by_index(const void *a, const void *b) {
  return *(const int32_t *)a - *(const int32_t *)b;
}

// It outlives the stage whose findings it is about.
static void keep_attempt(ob_repair *repair, ob_fix_attempt attempt) {
  attempt.cause = ob_arena_format(repair->arena, "%s", attempt.cause);
  if (attempt.op) attempt.op = ob_arena_format(repair->arena, "%s", attempt.op);
  attempt.ops = ob_arena_copy(repair->arena, attempt.ops, attempt.op_count * sizeof *attempt.ops);
  ob_buffer_append(&repair->attempts, &attempt, sizeof attempt);
}

static ob_error *try_rewrite(ob_repair *repair, const ailment *ill, const ob_rewrite_rule *rule,
                             int variant, bool *out_is_kept) {
  ob_patch patch = ob_patch_start(&ill->blank, repair->current.model, repair->graph, variant);
  int32_t *ops = OB_NEW(patch.arena, int32_t, ill->count + patch.graph->node_count);
  ob_fix_attempt attempt = {rule->name, rule->ways[variant], ill->findings->cause,
                            ill->findings->op, ops};
  bool is_applied = false;
  for (patch.finding = ill->findings; patch.finding < ill->findings + ill->count; patch.finding++) {
    if (!apply_to_finding(repair, ill, rule, &patch)) continue;
    is_applied = true;
    if (patch.finding->op_count)
      ops[attempt.op_count++] = repair->current.origins[patch.finding->main_op];
  }
  patch.finding = ill->findings;
  for (int32_t n = 0;
       is_applied && rule->is_at_risk && !variant && (size_t)n < patch.graph->node_count; n++) {
    ob_patch_visit(&patch, n);
    if (rule->is_at_risk(&patch) &&
        ob_rewrite_apply(repair->current.model, repair->graph, rule, &patch, n))
      ops[attempt.op_count++] = repair->current.origins[n];
  }
  qsort(ops, attempt.op_count, sizeof *ops, by_index);
  ob_stage stage = {0};
  ob_error *error = NULL;
  if (is_applied && ob_repair_has_time(repair)) {
    error = check_candidate(repair, ill, &patch, &stage, &attempt.objection);
    keep_attempt(repair, attempt);
    *out_is_kept = !error && !attempt.objection;
  }
  ob_edit_destroy(patch.edit);
  ob_stage *spent = *out_is_kept ? &repair->current : &stage;
  if (spent->model != repair->original.model) ob_model_close(spent->model);
  ob_arena_clear(&spent->arena);
  if (*out_is_kept) repair->current = stage;
  return error;
}

// A fault that needs several ops is also a fusion, whatever its cause is called.
static bool is_meant_for(const ob_rewrite_rule *rule, const ob_finding *finding) {
  return ob_names_include(rule->causes, finding->cause) ||
         ((finding->op_count > 1 || finding->has_trigger) &&
          ob_names_include(rule->causes, ob_cause_fusion.code));
}

// A cause may be `unknown` or a near miss, so rewrites for other causes get a turn afterwards.
static ob_error *treat(ob_repair *repair, const ailment *ill, bool *out_is_kept) {
  for (int is_meant = 1; is_meant >= ill->is_refusal; is_meant--)
    for (const ob_rewrite_rule *const *rule = ob_rewrite_rules; *rule; rule++) {
      if (is_meant_for(*rule, ill->findings) != is_meant || (!is_meant && (*rule)->needs_its_cause))
        continue;
      for (int way = 0; way < OB_MOST_WAYS && (*rule)->ways[way] && !*out_is_kept; way++)
        OB_TRY(try_rewrite(repair, ill, *rule, way, out_is_kept));
      if (*out_is_kept) return NULL;
    }
  return NULL;
}

// Stops at the first rewrite that is kept, since the findings are then out of date.
static ob_error *treat_any(ob_repair *repair, const ob_finding *findings, size_t count,
                           bool is_refusal, bool *out_is_kept) {
  *out_is_kept = false;
  if (!count) return NULL;
  ob_arena arena = {0};
  const ob_graph *graph = &repair->current.model->graphs[repair->graph];
  ailment ill = {OB_NEW(&arena, ob_finding, count), 0, is_refusal,
                 ob_patch_blank(graph,
                                ob_trials_shapes(&repair->trials, repair->current.model, &arena),
                                &arena)};
  bool *is_taken = OB_NEW(&arena, bool, count);
  ob_error *error = NULL;
  for (size_t first = 0; first < count && !error && !*out_is_kept; first++) {
    if (is_taken[first]) continue;
    ill.count = 0;
    for (size_t i = first; i < count; i++) {
      if (!is_alike(&findings[first], &findings[i])) continue;
      is_taken[i] = true;
      ill.findings[ill.count++] = findings[i];
    }
    error = treat(repair, &ill, out_is_kept);
  }
  ob_arena_clear(&arena);
  return error;
}

ob_error *ob_repair_faults(ob_repair *repair) {
  bool is_kept = true;
  for (size_t round = 0; is_kept && round < MOST_ROUNDS; round++) {
    const ob_record *diff = &repair->current.diff;
    if (diff->verdict != OB_VERDICT_FAULT) break;
    OB_TRY(treat_any(repair, diff->findings, ob_record_count(diff, OB_SEVERITY_FAULT), false,
                     &is_kept));
  }
  return NULL;
}

static bool has_rewrite_for_refusal(const char *kind) {
  for (const ob_rewrite_rule *const *rule = ob_rewrite_rules; *rule; rule++)
    if ((*rule)->kinds && ob_names_include((*rule)->kinds, kind) &&
        ob_names_include((*rule)->causes, ob_cause_unsupported_op.code))
      return true;
  return false;
}

static ob_error *find_refused(ob_repair *repair, ob_finding **out_findings, size_t *out_count) {
  const ob_diff_options *given = &repair->options->diff;
  const ob_graph *graph = &repair->current.model->graphs[repair->graph];
  *out_findings = OB_NEW(repair->arena, ob_finding, graph->node_count);
  *out_count = 0;
  bool is_hopeful = false;
  for (size_t n = 0; n < graph->node_count; n++)
    is_hopeful |= has_rewrite_for_refusal(graph->nodes[n].kind);
  if (!is_hopeful || !ob_repair_has_time(repair)) return NULL;
  ob_live_options options = {&repair->spec,  given->samples,    given->threads, given->timeout,
                             given->verbose, OB_DEFAULT_PROBES, given->progress};
  ob_placement placement;
  OB_TRY(ob_place_live(&(ob_place_subject){repair->current.model, repair->graph}, &options,
                       repair->arena, &placement));
  repair->record->builds += placement.builds;
  for (size_t i = 0; i < placement.op_count; i++) {
    const ob_node_place *op = &placement.ops[i];
    if (op->graph != repair->graph || op->where != OB_WHERE_CPU ||
        !(is_same_text(op->cause, ob_cause_unsupported_op.code) ||
          is_same_text(op->cause, ob_cause_driver_refused.code)))
      continue;
    (*out_findings)[(*out_count)++] = (ob_finding){.cause = ob_cause_unsupported_op.code,
                                                   .ops = &op->index,
                                                   .op_count = 1,
                                                   .main_op = op->index,
                                                   .op = op->op};
  }
  return NULL;
}

ob_error *ob_repair_placement(ob_repair *repair) {
  bool is_kept = true;
  for (size_t round = 0; is_kept && round < MOST_ROUNDS; round++) {
    const ob_record *diff = &repair->current.diff;
    const ob_side_record *side = &diff->sides[OB_ROLE_TARGET];
    if (diff->verdict == OB_VERDICT_FAULT || side->delegated < 0 ||
        side->delegated >= side->nodes || (!side->delegated && !repair->spec.is_accelerator))
      break;
    ob_finding *refused;
    size_t count;
    OB_TRY(find_refused(repair, &refused, &count));
    OB_TRY(treat_any(repair, refused, count, true, &is_kept));
  }
  return NULL;
}
