#include "analysis/windows.h"

#include "analysis/cut.h"
#include "analysis/distance.h"

// Each costs up to 2 * log2(ops) builds.
enum { MOST_WINDOWS_PER_SEARCH = 4, MOST_SEARCHES = 3, MOST_BYSTANDERS = 32 };

typedef struct ob_search {
  const ob_comparison *comparison;
  ob_side *side;
  size_t sample;
  const ob_array *captured;
  double threshold;
  bool is_stuck; // a cut model did not run
} ob_search;

static ob_judge *judge_cut(const ob_search *search, const ob_cut *cut, const ob_array *values) {
  const ob_comparison *comparison = search->comparison;
  const ob_graph *graph = comparison->graph;
  const bool *ends =
      ob_arena_copy(comparison->arena, cut->ends, graph->tensor_count * sizeof *ends);
  const bool *included =
      ob_arena_copy(comparison->arena, cut->included, graph->node_count * sizeof *included);
  ob_judge *judge = ob_side_judge(comparison, search->side, ends, included);
  ob_judge_sample(judge, search->sample, values);
  return judge;
}

static bool changes_enough(const ob_search *search, const ob_cut *cut, const ob_array *values) {
  if (search->threshold <= 0) return !ob_cut_agrees(cut, values, search->captured);
  for (size_t i = 0; i < cut->result_count; i++) {
    const ob_array *exposed = &search->captured[cut->results[i]];
    if (exposed->data &&
        ob_relative_change(&values[cut->results[i]], exposed, true) > search->threshold)
      return true;
  }
  return false;
}

// NULL if these nodes, run together, give what they gave when exposed.
static ob_judge *judge_if_changed(ob_search *search, const ob_unit *nodes, bool *out_changes) {
  ob_cut cut;
  ob_array *values = NULL;
  ob_error *error =
      ob_cut_open(search->comparison, search->side, nodes, OB_CUT_WINDOW, search->captured, &cut);
  if (!error) error = ob_cut_run(search->comparison, &cut, search->captured, &cut.arena, &values);
  bool changes = !error && changes_enough(search, &cut, values);
  bool is_wanted = search->threshold == OB_ONLY_FAULTS || !out_changes;
  ob_judge *judge = changes && is_wanted ? judge_cut(search, &cut, values) : NULL;
  if (out_changes) *out_changes = changes;
  search->is_stuck |= error != NULL;
  ob_error_destroy(error);
  ob_cut_close(&cut);
  return judge;
}

static bool nodes_show(ob_search *search, const ob_unit *nodes) {
  if (search->is_stuck) return false;
  search->comparison->options->progress("cutting", search->side->builds, 0);
  bool changes;
  ob_judge *judge = judge_if_changed(search, nodes, &changes);
  if (judge) changes = ob_judge_status(judge) == OB_STATUS_FAULT;
  ob_judge_destroy(judge);
  return changes;
}

static bool shows(void *context, size_t first, size_t last) {
  ob_search *search = context;
  ob_unit span = ob_span(search->comparison, first, last);
  return nodes_show(search, &span);
}

// A span also has whatever else the file lists between the ends of a group. Drops those of them
// that feed the group; the others become units of their own.
static ob_unit without_bystanders(ob_search *search, const ob_unit *span, ob_arena *arena) {
  const ob_comparison *comparison = search->comparison;
  const ob_graph *graph = comparison->graph;
  bool *members = OB_NEW(arena, bool, graph->node_count);
  for (size_t i = 0; i < span->node_count; i++) members[span->nodes[i]] = true;
  for (size_t i = 1, tries = 0; i + 1 < span->node_count && tries < MOST_BYSTANDERS; i++) {
    const ob_node *node = &graph->nodes[span->nodes[i]];
    bool is_leaf = !comparison->constants[span->nodes[i]];
    for (size_t j = 0; j < node->input_count; j++) {
      int32_t source =
          node->inputs[j] == OB_ABSENT ? OB_ABSENT : comparison->producers[node->inputs[j]];
      is_leaf &= source == OB_ABSENT || !members[source] || comparison->constants[source];
    }
    if (!is_leaf) continue;
    tries++;
    members[span->nodes[i]] = false;
    ob_unit rest = ob_unit_of(comparison, members, arena);
    members[span->nodes[i]] = !nodes_show(search, &rest);
    search->is_stuck = false;
  }
  for (size_t i = 0; i + 1 < span->node_count; i++)
    members[span->nodes[i]] &= !comparison->constants[span->nodes[i]] || i == 0;
  return ob_unit_of(comparison, members, arena);
}

bool ob_windows_search(const ob_comparison *comparison, ob_side *side, size_t sample,
                       const ob_array *captured, double threshold) {
  if (!side->windows)
    side->windows = OB_NEW(comparison->arena, ob_judge *, MOST_SEARCHES * MOST_WINDOWS_PER_SEARCH);
  if (side->window_count > (MOST_SEARCHES - 1) * (size_t)MOST_WINDOWS_PER_SEARCH) return false;
  ob_search search = {comparison, side, sample, captured, threshold};
  size_t count = comparison->graph->node_count, start = 0;
  bool rest_shows = true, has_fault = false;
  for (int found = 0; found < MOST_WINDOWS_PER_SEARCH && rest_shows && !search.is_stuck; found++) {
    ob_unit window = ob_span_narrow(comparison, start, shows, &search);
    if (!search.is_stuck) window = without_bystanders(&search, &window, comparison->arena);
    ob_judge *judge = search.is_stuck ? NULL : judge_if_changed(&search, &window, NULL);
    if (!judge) {
      side->is_localised = false;
      return has_fault;
    }
    side->windows[side->window_count++] = judge;
    has_fault |= ob_judge_status(judge) == OB_STATUS_FAULT;
    start = (size_t)ob_unit_head(&window) + 1;
    rest_shows = start < count && shows(&search, start, count - 1);
  }
  side->is_localised = !rest_shows && !search.is_stuck;
  return has_fault;
}
