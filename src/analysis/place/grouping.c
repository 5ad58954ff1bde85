// Nodes with one reason become one finding.
#include <stdlib.h>
#include <string.h>

#include "analysis/place/inquest.h"

enum { MOST_OPS_NAMED = 6 };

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

void ob_inquest_group_findings(ob_inquest *inquest) {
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

void ob_inquest_finish_findings(ob_inquest *inquest) {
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
