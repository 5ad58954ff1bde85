#include "analysis/windows.h"

#include "analysis/cut.h"

// Each costs about 2 * log2(ops) builds.
enum { MOST_WINDOWS_PER_SEARCH = 6, MOST_SEARCHES = 2 };

typedef struct ob_search {
  const ob_comparison *comparison;
  ob_side *side;
  size_t sample;
  const ob_array *captured;
  const int32_t *all_nodes;
  bool is_stuck; // a cut model did not run
} ob_search;

static void keep_verdict(const ob_search *search, const ob_cut *cut, const ob_array *values) {
  const ob_comparison *comparison = search->comparison;
  const ob_graph *graph = comparison->graph;
  const bool *ends =
      ob_arena_copy(comparison->arena, cut->ends, graph->tensor_count * sizeof *ends);
  const bool *included =
      ob_arena_copy(comparison->arena, cut->included, graph->node_count * sizeof *included);
  ob_judge *judge = ob_side_judge(comparison, search->side, ends, included);
  ob_judge_sample(judge, search->sample, values);
  search->side->windows[search->side->window_count++] = judge;
}

// Whether the nodes first..last, run together, give other bytes than they did when exposed.
static bool changes(ob_search *search, size_t first, size_t last, bool is_final) {
  ob_cut cut;
  ob_array *values = NULL;
  ob_unit span = {search->all_nodes + first, last - first + 1};
  ob_error *error = ob_cut_open(search->comparison, search->side, &span, search->captured, &cut);
  if (!error) error = ob_cut_run(search->comparison, &cut, search->captured, &cut.arena, &values);
  bool changed = !error && !ob_cut_agrees(&cut, values, search->captured);
  if (changed && is_final) keep_verdict(search, &cut, values);
  search->is_stuck |= error != NULL;
  ob_error_destroy(error);
  ob_cut_close(&cut);
  return changed;
}

// The nodes from `start` on change. Judges the window that ends first, and returns its end.
static size_t narrow(ob_search *search, size_t start) {
  size_t low = start, last = search->comparison->graph->node_count - 1;
  while (low < last && !search->is_stuck) {
    size_t middle = low + (last - low) / 2;
    if (changes(search, start, middle, false))
      last = middle;
    else
      low = middle + 1;
  }
  size_t first = start, high = last;
  while (first < high && !search->is_stuck) {
    size_t middle = high - (high - first) / 2;
    if (changes(search, middle, last, false))
      first = middle;
    else
      high = middle - 1;
  }
  search->is_stuck |= !changes(search, first, last, true);
  return last;
}

void ob_windows_search(const ob_comparison *comparison, ob_side *side, size_t sample,
                       const ob_array *captured) {
  if (!side->windows)
    side->windows = OB_NEW(comparison->arena, ob_judge *, MOST_SEARCHES * MOST_WINDOWS_PER_SEARCH);
  if (side->window_count > (MOST_SEARCHES - 1) * MOST_WINDOWS_PER_SEARCH) return;
  size_t count = comparison->graph->node_count, start = 0;
  int32_t *all_nodes = OB_NEW(comparison->arena, int32_t, count);
  for (size_t n = 0; n < count; n++) all_nodes[n] = (int32_t)n;
  ob_search search = {comparison, side, sample, captured, all_nodes};
  bool rest_changes = true;
  for (int found = 0; found < MOST_WINDOWS_PER_SEARCH && rest_changes && !search.is_stuck;
       found++) {
    start = narrow(&search, start) + 1;
    rest_changes = start < count && changes(&search, start, count - 1, false);
  }
  side->is_localised = !rest_changes && !search.is_stuck;
}
