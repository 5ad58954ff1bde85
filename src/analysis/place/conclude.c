// From beliefs to each node's place and reason, and from those to findings and the verdict.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/place/inquest.h"
#include "base/text.h"

enum { MOST_OPS_NAMED = 6 };

static bool has_driver(const ob_inquest *inquest) {
  return inquest->rules.delegate && inquest->rules.delegate->has_driver;
}

static bool is_confirmed(const ob_inquest *inquest, const ob_belief *belief) {
  return belief->is_proven ||
         (belief->is_probed && (inquest->fits || belief->seen == OB_WHERE_CPU));
}

// Whether the backend took nodes that were believed to be refused.
static bool is_too_strict(const ob_inquest *inquest) {
  const ob_placement *told = inquest->placement;
  int64_t refused = 0;
  for (size_t op = 0; op < told->op_count; op++)
    refused += inquest->beliefs[op].objection.reason != NULL;
  return inquest->model && told->delegated > (int64_t)told->op_count - refused;
}

static ob_where locate(const ob_inquest *inquest, const ob_belief *belief, bool doubts_refusals) {
  const ob_placement *told = inquest->placement;
  if (told->delegated == 0) return OB_WHERE_CPU;
  if (belief->seen) return belief->seen;
  if (told->delegated > 0 && told->delegated == told->nodes) return OB_WHERE_DELEGATE;
  if (inquest->fits && (told->delegated > 0 || told->sources == OB_FROM_RULES))
    return belief->is_taken ? OB_WHERE_DELEGATE : OB_WHERE_CPU;
  return belief->objection.reason && (belief->is_proven || !doubts_refusals) ? OB_WHERE_CPU
                                                                             : OB_WHERE_UNKNOWN;
}

static void give_reason(ob_node_place *place, const ob_cause *cause, ob_confidence confidence,
                        unsigned source, const char *reason, const char *remedy) {
  place->cause = cause ? cause->code : NULL;
  place->confidence = confidence;
  place->source = source;
  place->reason = reason;
  place->remedy = remedy || !cause ? remedy : cause->remedy;
}

static void explain_refusal(const ob_inquest *inquest, const ob_belief *belief,
                            ob_node_place *place) {
  // A backend that takes nothing at all may have other reasons than its ops.
  bool is_proven =
      is_confirmed(inquest, belief) &&
      (belief->is_own_words || (!belief->by_rules.reason && inquest->placement->delegated > 0));
  const char *reason = belief->objection.reason;
  unsigned source =
      belief->is_own_words || !belief->by_rules.reason ? belief->source : OB_FROM_RULES;
  // The classic GPU delegate has one sentence for every type and rank.
  if (belief->is_own_words && belief->by_rules.reason && strstr(reason, "OP is supported, but"))
    reason = OB_TELL(inquest, "%s (by the rules, %s)", reason, belief->by_rules.reason);
  else if (source == OB_FROM_RULES && inquest->placement->sources != OB_FROM_RULES)
    reason = OB_TELL(inquest, "the rules refuse it: %s", reason);
  give_reason(place, &ob_cause_unsupported_op, is_proven ? OB_PROVEN : OB_LIKELY, source, reason,
              belief->objection.remedy);
}

static const char *cap_reason(const ob_inquest *inquest) {
  int64_t kept = inquest->fits ? (int64_t)inquest->limit : inquest->placement->partitions;
  return kept > 1
             ? OB_TELL(inquest,
                       "supported, but outside the %" PRId64
                       " largest partitions, which are all that the delegate keeps",
                       kept)
             : "supported, but outside the largest partition, which is all that the delegate keeps";
}

static void explain(const ob_inquest *inquest, const ob_belief *belief, ob_node_place *place) {
  bool took_some = inquest->placement->delegated != 0;
  bool is_refused = belief->objection.reason;
  if (belief->is_unpacker)
    give_reason(place, NULL, OB_LIKELY, belief->source, "it only unpacks weights", NULL);
  else if (is_refused && (belief->by_rules.reason || belief->is_own_words || !has_driver(inquest)))
    explain_refusal(inquest, belief, place);
  else if (!is_refused && took_some && (inquest->fits || inquest->lists_all_refusals))
    give_reason(place, &ob_cause_partition_limit, OB_LIKELY, belief->source, cap_reason(inquest),
                NULL);
  else if (has_driver(inquest) && inquest->model)
    give_reason(place, &ob_cause_driver_refused, OB_LIKELY, inquest->placement->sources,
                OB_TELL(inquest, "the rules accept it, so %s refused it; drivers don't say why",
                        inquest->driver),
                inquest->driver_remedy);
  else if (belief->is_probed && took_some)
    give_reason(place, &ob_cause_partition_limit, OB_LIKELY, OB_FROM_PROBES,
                "the backend takes it alone, but not in this model",
                "replace the refused ops around it");
  else if (belief->is_probed)
    give_reason(place, NULL, OB_UNKNOWN, OB_FROM_PROBES,
                "the backend takes it alone, but not in this model", NULL);
}

static int compare_texts(const char *a, const char *b) {
  return strcmp(a ? a : "", b ? b : "");
}

static bool is_about_op(const ob_node_place *place) {
  return place->cause == ob_cause_unsupported_op.code;
}

static int compare_reasons(const ob_node_place *a, const ob_node_place *b) {
  int order = compare_texts(a->cause, b->cause);
  if (!order) order = compare_texts(a->reason, b->reason);
  if (!order && is_about_op(a)) order = compare_texts(a->op, b->op);
  if (!order) order = (int)a->confidence - (int)b->confidence;
  return order ? order : (a->graph > b->graph) - (a->graph < b->graph);
}

static int by_reason(const void *left, const void *right) {
  const ob_node_place *a = *(const ob_node_place *const *)left,
                      *b = *(const ob_node_place *const *)right;
  int order = compare_reasons(a, b);
  return order ? order : (a > b) - (a < b);
}

// "op 3 GELU", "ops 3, 7 GELU", or "40 ops (3, 4, 5, ...)".
static const char *name_group(const ob_inquest *inquest, const ob_finding *finding, size_t graph) {
  ob_buffer text = {0};
  bool is_long = finding->op_count > MOST_OPS_NAMED;
  if (is_long)
    ob_buffer_printf(&text, "%zu ops (%d, %d, ... %d)", finding->op_count, finding->ops[0],
                     finding->ops[1], finding->ops[finding->op_count - 1]);
  else
    ob_buffer_printf(&text, "%s", ob_ops_text(inquest->arena, finding->ops, finding->op_count));
  if (finding->op) ob_buffer_printf(&text, " %s", finding->op);
  if (graph != inquest->placement->graph) ob_buffer_printf(&text, " of graph %zu", graph);
  return ob_buffer_finish(&text, inquest->arena);
}

static void find_group(ob_inquest *inquest, const ob_node_place *const *group, size_t count) {
  const ob_node_place *first = group[0];
  int32_t *ops = OB_NEW(inquest->arena, int32_t, count);
  bool is_one_op = true;
  for (size_t i = 0; i < count; i++) {
    ops[i] = group[i]->index;
    is_one_op &= strcmp(group[i]->op, first->op) == 0;
  }
  ob_place_finding found = {{OB_SEVERITY_NOTE, first->cause, first->confidence, .ops = ops,
                             .op_count = count, .main_op = ops[0],
                             .op = is_one_op ? first->op : NULL, .tensor = first->tensor,
                             .remedy = first->remedy},
                            first->graph,
                            first->source};
  found.finding.message =
      OB_TELL(inquest, "%s: %s", name_group(inquest, &found.finding, first->graph), first->reason);
  ob_buffer_append(&inquest->findings, &found, sizeof found);
}

static void group_findings(ob_inquest *inquest) {
  const ob_placement *placement = inquest->placement;
  const ob_node_place **sorted = OB_NEW(inquest->arena, const ob_node_place *, placement->op_count);
  size_t count = 0;
  for (size_t op = 0; op < placement->op_count; op++)
    if (placement->ops[op].remedy) sorted[count++] = &placement->ops[op];
  qsort(sorted, count, sizeof *sorted, by_reason);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && compare_reasons(sorted[first], sorted[end]) == 0) end++;
    find_group(inquest, sorted + first, end - first);
  }
}

static bool has_cause(const ob_inquest *inquest) {
  const ob_place_finding *found = (const ob_place_finding *)inquest->findings.data;
  for (size_t i = 0; i < inquest->findings.size / sizeof *found; i++)
    if (found[i].finding.cause) return true;
  return false;
}

// The nodes on the CPU that no finding accounts for.
static void find_remainder(ob_inquest *inquest, bool doubts_refusals) {
  const ob_placement *told = inquest->placement;
  if (inquest->is_settled || told->delegated < 0 || told->nodes < 0) return;
  int64_t rest = told->nodes - told->delegated;
  for (size_t op = 0; op < told->op_count; op++)
    rest -= told->ops[op].remedy ||
            (inquest->beliefs[op].is_unpacker && told->ops[op].where != OB_WHERE_DELEGATE);
  if (rest <= 0 || (!inquest->model && has_cause(inquest))) return;
  const char *nodes = OB_TELL(inquest, "%" PRId64 " node%s", rest, ob_plural((size_t)rest));
  if (inquest->model && has_driver(inquest) && !doubts_refusals) {
    ob_inquest_find(
        inquest, &ob_cause_driver_refused, OB_LIKELY, told->sources,
        OB_TELL(
            inquest,
            "%s that the rules accept stayed on the CPU, so %s refused some; nothing tells which",
            nodes, inquest->driver))
        ->remedy = inquest->driver_remedy;
  } else if (inquest->model && inquest->lists_all_refusals && told->delegated) {
    ob_inquest_find(
        inquest, NULL, OB_UNKNOWN, told->sources,
        OB_TELL(inquest,
                "%s more stayed on the CPU: of those ops too, or outside the largest partition",
                nodes));
  } else {
    ob_finding *finding =
        ob_inquest_find(inquest, told->delegated ? NULL : &ob_cause_unsupported_op,
                        told->delegated ? OB_UNKNOWN : OB_LIKELY, told->sources,
                        OB_TELL(inquest, "%s stayed on the CPU, and nothing tells why", nodes));
    finding->remedy =
        !inquest->model ? "name the model too, so that the rules can be checked"
        : told->sources & OB_FROM_LOG
            ? "an older runtime takes less than the rules; place --on asks the backend itself"
            : "opblame place MODEL --on BACKEND tries each kind of op alone; --max-probes allows "
              "more";
  }
}

static int rank_of(const ob_finding *finding) {
  if (finding->severity == OB_SEVERITY_FAULT) return finding->cause == ob_cause_unsupported_op.code;
  return !finding->cause ? 4 : finding->cause == ob_cause_partition_limit.code ? 3 : 2;
}

static int by_importance(const void *left, const void *right) {
  const ob_place_finding *a = left, *b = right;
  int order = rank_of(&a->finding) - rank_of(&b->finding);
  if (!order) order = (a->graph > b->graph) - (a->graph < b->graph);
  if (!order)
    order = (a->finding.main_op > b->finding.main_op) - (a->finding.main_op < b->finding.main_op);
  return order ? order : strcmp(a->finding.message, b->finding.message);
}

static void finish_findings(ob_inquest *inquest) {
  ob_placement *placement = inquest->placement;
  placement->finding_count = inquest->findings.size / sizeof *placement->findings;
  placement->findings = (ob_place_finding *)ob_buffer_finish(&inquest->findings, inquest->arena);
  for (size_t i = 0; i < placement->finding_count; i++) {
    ob_place_finding *found = &placement->findings[i];
    if (found->finding.cause && placement->verdict == OB_PLACED_FALLBACK && !inquest->is_settled)
      found->finding.severity = OB_SEVERITY_FAULT;
    placement->sources |= found->source;
  }
  if (inquest->rules.delegate && inquest->model && placement->verdict != OB_PLACED_ALL &&
      !inquest->is_settled)
    placement->sources |= OB_FROM_RULES;
  qsort(placement->findings, placement->finding_count, sizeof *placement->findings, by_importance);
}

static void summarise(const ob_inquest *inquest) {
  ob_placement *placement = inquest->placement;
  int64_t nodes = placement->nodes, delegated = placement->delegated,
          partitions = placement->partitions;
  const char *took = placement->sources != OB_FROM_RULES ? "took"
                     : has_driver(inquest)               ? "can take"
                                                         : "would take";
  const char *all =
      nodes < 0 ? "nodes" : OB_TELL(inquest, "%" PRId64 " node%s", nodes, ob_plural((size_t)nodes));
  const char *pieces = partitions <= 0 ? ""
                                       : OB_TELL(inquest, ", in %" PRId64 " partition%s",
                                                 partitions, ob_plural((size_t)partitions));
  const char *share = delegated > 0 ? OB_TELL(inquest, "%" PRId64, delegated) : "some";
  if (delegated == 0)
    placement->verdict = inquest->is_accelerator ? OB_PLACED_FALLBACK : OB_PLACED_CPU;
  else if (delegated > 0)
    placement->verdict = delegated == nodes ? OB_PLACED_ALL : OB_PLACED_PART;
  else
    placement->verdict = inquest->extent == OB_EXTENT_ALL ? OB_PLACED_ALL
                         : inquest->extent                ? OB_PLACED_PART
                                                          : OB_PLACED_UNTOLD;
  if (placement->summary) return;
  if (placement->verdict == OB_PLACED_UNTOLD)
    placement->summary =
        OB_TELL(inquest, "nothing tells how many nodes %s took", placement->backend);
  else if (placement->verdict == OB_PLACED_ALL)
    placement->summary = OB_TELL(inquest, "%s %s all %s%s", placement->backend, took, all, pieces);
  else if (placement->verdict == OB_PLACED_PART)
    placement->summary =
        OB_TELL(inquest, "%s %s %s of the %s%s", placement->backend, took, share, all, pieces);
  else
    placement->summary = OB_TELL(inquest, "%s %s none of the %s", placement->backend, took, all);
}

void ob_inquest_conclude(ob_inquest *inquest) {
  ob_placement *placement = inquest->placement;
  bool fits = ob_inquest_predict(inquest), doubts_refusals = is_too_strict(inquest);
  if (inquest->model && placement->nodes < 0) placement->nodes = (int64_t)placement->op_count;
  if (placement->sources == OB_FROM_RULES && !inquest->is_settled)
    placement->delegated = inquest->predicted;
  if (fits && placement->delegated > 0) placement->partitions = inquest->predicted_partitions;
  if (!placement->delegated) placement->partitions = 0;
  for (size_t op = 0; op < placement->op_count; op++) {
    const ob_belief *belief = &inquest->beliefs[op];
    ob_node_place *place = &placement->ops[op];
    place->where = locate(inquest, belief, doubts_refusals);
    if (place->where != OB_WHERE_DELEGATE || !fits)
      place->partition =
          place->where == OB_WHERE_DELEGATE && placement->partitions == 1 ? 0 : OB_ABSENT;
    if (place->where == OB_WHERE_CPU &&
        (!inquest->is_settled || belief->is_own_words ||
         (belief->objection.reason && place->cause == ob_cause_dynamic_shape.code)))
      explain(inquest, belief, place);
  }
  group_findings(inquest);
  find_remainder(inquest, doubts_refusals);
  summarise(inquest);
  finish_findings(inquest);
}
