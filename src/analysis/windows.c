#include "analysis/windows.h"

#include "analysis/cut.h"

// Each costs up to 2 * log2(ops) builds.
enum { MOST_WINDOWS_PER_SEARCH = 4, MOST_SEARCHES = 2 };

typedef struct ob_search {
  const ob_comparison *comparison;
  ob_side *side;
  size_t sample;
  const ob_array *captured;
  bool only_faults; // look past the windows that merely round another way
  bool is_stuck;    // a cut model did not run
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

// NULL if these nodes, run together, give the bytes that they gave when exposed.
static ob_judge *judge_if_changed(ob_search *search, const ob_unit *span, bool *out_changes) {
  ob_cut cut;
  ob_array *values = NULL;
  ob_error *error =
      ob_cut_open(search->comparison, search->side, span, OB_CUT_WINDOW, search->captured, &cut);
  if (!error) error = ob_cut_run(search->comparison, &cut, search->captured, &cut.arena, &values);
  bool changes = !error && !ob_cut_agrees(&cut, values, search->captured);
  ob_judge *judge =
      changes && (search->only_faults || !out_changes) ? judge_cut(search, &cut, values) : NULL;
  if (out_changes) *out_changes = changes;
  search->is_stuck |= error != NULL;
  ob_error_destroy(error);
  ob_cut_close(&cut);
  return judge;
}

static bool shows(void *context, size_t first, size_t last) {
  ob_search *search = context;
  if (search->is_stuck) return false;
  ob_unit span = ob_span(search->comparison, first, last);
  bool changes;
  ob_judge *judge = judge_if_changed(search, &span, &changes);
  if (judge) changes = ob_judge_status(judge) == OB_STATUS_FAULT;
  ob_judge_destroy(judge);
  return changes;
}

void ob_windows_search(const ob_comparison *comparison, ob_side *side, size_t sample,
                       const ob_array *captured, bool only_faults) {
  if (!side->windows)
    side->windows = OB_NEW(comparison->arena, ob_judge *, MOST_SEARCHES * MOST_WINDOWS_PER_SEARCH);
  if (side->window_count > (MOST_SEARCHES - 1) * (size_t)MOST_WINDOWS_PER_SEARCH) return;
  ob_search search = {comparison, side, sample, captured, only_faults};
  size_t count = comparison->graph->node_count, start = 0;
  bool rest_shows = true;
  for (int found = 0; found < MOST_WINDOWS_PER_SEARCH && rest_shows && !search.is_stuck; found++) {
    ob_unit span = ob_span_narrow(comparison, start, shows, &search);
    ob_judge *judge = search.is_stuck ? NULL : judge_if_changed(&search, &span, NULL);
    if (!judge) {
      side->is_localised = false;
      return;
    }
    side->windows[side->window_count++] = judge;
    start = (size_t)ob_unit_head(&span) + 1;
    rest_shows = start < count && shows(&search, start, count - 1);
  }
  side->is_localised = !rest_shows && !search.is_stuck;
}
