// Which nodes a runtime's words are about.
#include <string.h>

#include "analysis/place/inquest.h"
#include "analysis/place/remedies.h"

enum { LONG_REASON = 512 };

// The length of the words without the name of one of the node's tensors at their end.
static size_t without_tensor(const ob_inquest *inquest, size_t op, const char *words) {
  size_t length = strlen(words), shortest = length;
  if (!inquest->model) return length;
  const ob_node *node = ob_inquest_node(inquest, op);
  const ob_tensor *tensors = inquest->model->graphs[inquest->placement->ops[op].graph].tensors;
  for (size_t i = 0; i < node->input_count + node->output_count; i++) {
    int32_t tensor = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
    size_t named = tensor == OB_ABSENT ? 0 : strlen(tensors[tensor].name);
    if (!named || named + 2 > length) continue;
    const char *end = words + length - named;
    if (strcmp(end, tensors[tensor].name) == 0 && strncmp(end - 2, ". ", 2) == 0)
      shortest = length - named - 1;
  }
  return shortest;
}

ob_objection ob_inquest_quote(const ob_inquest *inquest, size_t op, const char *words) {
  const char *remedy = inquest->beliefs[op].by_rules.remedy;
  const char *name = inquest->placement->ops[op].op;
  words = OB_TELL(inquest, "%.*s", (int)without_tensor(inquest, op, words), words);
  bool says_more = *words && strcmp(words, name) != 0;
  return (ob_objection){says_more ? OB_TELL(inquest, "\"%s\"", words)
                                  : "the delegate lists it as not supported",
                        remedy ? remedy : ob_remedy_for_words(name, words)};
}

static void believe_words(ob_inquest *inquest, size_t op, const char *words, bool is_proven) {
  ob_belief *belief = &inquest->beliefs[op];
  const char *earlier = belief->is_own_words ? belief->objection.reason : NULL;
  if (earlier && (belief->is_proven || (!is_proven && strlen(earlier) > LONG_REASON))) return;
  ob_objection objection = ob_inquest_quote(inquest, op, words);
  if (earlier && strstr(earlier, objection.reason)) return;
  if (earlier && !is_proven)
    objection.reason = OB_TELL(inquest, "%s or %s", earlier, objection.reason);
  belief->objection = objection;
  belief->source = inquest->placement->sources & (OB_FROM_BACKEND | OB_FROM_LOG);
  belief->is_own_words = true;
  belief->is_proven = is_proven;
}

// A line stands for one or more nodes of its op: those that it names a tensor of, or else those
// that the rules refuse too, or else any.
static void hear_refusal(ob_inquest *inquest, const ob_log_refusal *refusal) {
  const ob_placement *placement = inquest->placement;
  // The GPU lists the nodes that unpack fp16 weights too, without a reason.
  if (!*refusal->reason && strcmp(refusal->op, "DEQUANTIZE") == 0) return;
  enum { ANY, REFUSED, NAMED } best = ANY;
  size_t candidates = 0;
  bool is_about_op = strstr(refusal->reason, "Operation is not supported") ||
                     strcmp(refusal->reason, refusal->op) == 0;
  // Composites share one op's name.
  is_about_op &= !strstr(refusal->op, "COMPOSITE");
  for (int is_choosing = 0; is_choosing < 2; is_choosing++)
    for (size_t op = 0; op < placement->op_count; op++) {
      ob_belief *belief = &inquest->beliefs[op];
      if (belief->is_unpacker || belief->seen == OB_WHERE_DELEGATE ||
          strcmp(placement->ops[op].op, refusal->op) != 0)
        continue;
      bool is_named = is_about_op || refusal->reason[without_tensor(inquest, op, refusal->reason)];
      unsigned fit = is_named ? NAMED : belief->by_rules.reason ? REFUSED : ANY;
      belief->is_listed = true;
      candidates += !is_choosing;
      if (fit > best) best = fit;
      if (is_choosing && fit == best)
        believe_words(inquest, op, refusal->reason,
                      is_about_op || (candidates == 1 && inquest->model));
    }
  if (candidates) return;
  ob_finding *finding =
      ob_inquest_find(inquest, &ob_cause_unsupported_op, OB_PROVEN, placement->sources,
                      OB_TELL(inquest, "%s: \"%s\"", refusal->op, refusal->reason));
  finding->op = refusal->op;
  finding->remedy = ob_remedy_for_words(refusal->op, refusal->reason);
}

void ob_inquest_hear(ob_inquest *inquest, const ob_log_run *run) {
  const ob_placement *placement = inquest->placement;
  unsigned source = placement->sources;
  bool took_some = placement->delegated > 0 || inquest->extent > OB_EXTENT_NONE;
  if (run->absence && !took_some)
    ob_inquest_settle(inquest, &ob_cause_no_accelerator, OB_PROVEN, source,
                      OB_TELL(inquest, "\"%s\"", run->absence));
  else if (run->dynamic && !took_some)
    ob_inquest_blame_dynamic(inquest, run->dynamic);
  for (size_t i = 0; i < run->refusal_count; i++) hear_refusal(inquest, &run->refusals[i]);
  inquest->lists_all_refusals = run->lists_all_refusals;
  for (size_t op = 0; op < placement->op_count; op++) {
    ob_belief *belief = &inquest->beliefs[op];
    bool is_cleared = run->lists_all_refusals && !belief->is_listed &&
                      placement->ops[op].graph == placement->graph;
    if (!is_cleared && belief->seen != OB_WHERE_DELEGATE) continue;
    belief->objection = OB_NO_OBJECTION;
    belief->source = source;
    belief->is_proven = true;
  }
}
