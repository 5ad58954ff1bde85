// From beliefs to each node's place and reason, and to the verdict.
#include <inttypes.h>
#include <string.h>

#include "analysis/place/inquest.h"
#include "base/text.h"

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
  ob_inquest_group_findings(inquest);
  find_remainder(inquest, doubts_refusals);
  summarise(inquest);
  ob_inquest_finish_findings(inquest);
}
