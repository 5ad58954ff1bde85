#include "analysis/bisect.h"

#include <string.h>

#include "analysis/cut.h"
#include "analysis/replay.h"
#include "analysis/shapes.h"
#include "analysis/switches.h"

enum { CONTROLS = 2 };

typedef struct ob_hunt {
  const ob_comparison *comparison;
  ob_side *side;
  const ob_array *values;      // the oracle's, per tensor
  bool has_failed, has_passed; // some cut did
} ob_hunt;

static bool fails(ob_hunt *hunt, const ob_unit *nodes) {
  const ob_comparison *comparison = hunt->comparison;
  comparison->options->progress("bisecting", hunt->side->builds, 0);
  ob_cut cut;
  ob_array *results;
  ob_error *error = ob_cut_open(comparison, hunt->side, nodes, OB_CUT_AS_IS, hunt->values, &cut);
  if (!error && comparison->failed_sample != SIZE_MAX)
    error = ob_cut_run(comparison, &cut, hunt->values, &cut.arena, &results);
  bool is_same_failure = error && error->code == comparison->failure->code;
  hunt->has_failed |= is_same_failure;
  hunt->has_passed |= !error && cut.session;
  ob_error_destroy(error);
  ob_cut_close(&cut);
  return is_same_failure;
}

static bool uses_variables(const ob_graph *graph, const ob_node *node) {
  bool uses = node->output_count == 0;
  for (size_t i = 0; i < node->input_count; i++)
    uses |= node->inputs[i] != OB_ABSENT && graph->tensors[node->inputs[i]].dtype == OB_RESOURCE;
  for (size_t i = 0; i < node->output_count; i++)
    uses |= node->outputs[i] != OB_ABSENT && graph->tensors[node->outputs[i]].dtype == OB_RESOURCE;
  return uses;
}

// What variables held on the failing run is fed in, since a fresh session has other values. An
// integer kernel needs the nodes that dequantise its inputs, which can lie far back in the file.
static ob_unit nodes_of_span(const ob_comparison *comparison, size_t first, size_t last,
                             bool adds_decoders, ob_arena *arena) {
  const ob_graph *graph = comparison->graph;
  bool *members = OB_NEW(arena, bool, graph->node_count);
  for (size_t n = first; n <= last; n++) {
    const ob_node *node = &graph->nodes[n];
    members[n] = !uses_variables(graph, node);
    for (size_t i = 0; adds_decoders && members[n] && i < node->input_count; i++) {
      int32_t source =
          node->inputs[i] == OB_ABSENT ? OB_ABSENT : comparison->producers[node->inputs[i]];
      if (source != OB_ABSENT && !comparison->decoders[source] &&
          ob_node_decodes(&graph->nodes[source]))
        members[source] = true;
    }
  }
  return ob_unit_of(comparison, members, arena);
}

static bool span_fails(void *context, size_t first, size_t last) {
  ob_hunt *hunt = context;
  ob_arena arena = {0};
  ob_unit nodes = nodes_of_span(hunt->comparison, first, last, true, &arena);
  bool has_failed = nodes.node_count && fails(hunt, &nodes);
  ob_arena_clear(&arena);
  return has_failed;
}

// The failing span, after the decoders from before it if it needs them.
static ob_unit culprit_of(ob_hunt *hunt, const ob_unit *span) {
  const ob_comparison *comparison = hunt->comparison;
  size_t first = (size_t)span->nodes[0], last = (size_t)ob_unit_head(span);
  ob_unit bare = nodes_of_span(comparison, first, last, false, comparison->arena),
          fed = nodes_of_span(comparison, first, last, true, comparison->arena);
  size_t decoders = fed.node_count - bare.node_count;
  if (!decoders || fails(hunt, &bare)) return *span;
  int32_t *nodes = OB_NEW(comparison->arena, int32_t, decoders + span->node_count);
  memcpy(nodes, fed.nodes, decoders * sizeof *nodes);
  memcpy(nodes + decoders, span->nodes, span->node_count * sizeof *nodes);
  return (ob_unit){nodes, decoders + span->node_count};
}

// A backend that fails on everything has no culprit, so some other op must be seen to run.
static bool has_control(ob_hunt *hunt, const ob_unit *culprit) {
  const ob_comparison *comparison = hunt->comparison;
  size_t end = (size_t)ob_unit_head(culprit), other = comparison->graph->node_count - 1;
  if (other == end) return true;
  for (int tries = 0; !hunt->has_passed && tries < CONTROLS && other > end; tries++, other--)
    span_fails(hunt, other, other);
  return hunt->has_passed;
}

// The oracle's tensors on the failing run.
static ob_error *compute_values(ob_comparison *comparison, ob_sample *sample,
                                ob_array **out_values) {
  ob_machine *machine = ob_machine_fork(comparison->machine);
  ob_error *error = NULL;
  for (size_t i = 0; comparison->has_state && !error && i < sample->index; i++) {
    ob_sample earlier;
    error = ob_sample_read(comparison, i, &earlier);
    if (!error) ob_replay_run(comparison, machine, &earlier);
    ob_arena_clear(&earlier.arena);
  }
  *out_values = ob_run_or_zeros(machine, comparison->graph_index, sample->inputs, &sample->arena);
  ob_machine_destroy(machine);
  return error;
}

// Per node: nothing that the model gives depends on it.
static bool *find_dead_nodes(const ob_comparison *comparison, ob_arena *arena) {
  const ob_graph *graph = comparison->graph;
  bool *needed = OB_NEW(arena, bool, graph->tensor_count),
       *dead = OB_NEW(arena, bool, graph->node_count);
  for (size_t i = 0; i < graph->output_count; i++) needed[graph->outputs[i]] = true;
  for (size_t n = graph->node_count; n-- > 0;) {
    const ob_node *node = &graph->nodes[n];
    dead[n] = !ob_node_has_effects(graph, node);
    for (size_t i = 0; i < node->output_count; i++)
      dead[n] &= node->outputs[i] == OB_ABSENT || !needed[node->outputs[i]];
    for (size_t i = 0; i < node->input_count && !dead[n]; i++)
      if (node->inputs[i] != OB_ABSENT) needed[node->inputs[i]] = true;
  }
  return dead;
}

// The live nodes, and the dead ones before `end`.
static bool fails_with_dead(ob_hunt *hunt, const bool *dead, size_t end, ob_arena *arena) {
  size_t count = hunt->comparison->graph->node_count;
  int32_t *nodes = OB_NEW(arena, int32_t, count);
  ob_unit kept = {nodes};
  for (size_t n = 0; n < count; n++)
    if (!dead[n] || n < end) nodes[kept.node_count++] = (int32_t)n;
  return kept.node_count && fails(hunt, &kept);
}

// An op whose result nobody reads fails only beside the live ones, so no span would show it.
static ob_unit blame_dead_node(ob_hunt *hunt, ob_arena *arena) {
  const bool *dead = find_dead_nodes(hunt->comparison, arena);
  size_t *suspects = OB_NEW(arena, size_t, hunt->comparison->graph->node_count), count = 0;
  for (size_t n = 0; n < hunt->comparison->graph->node_count; n++)
    if (dead[n]) suspects[count++] = n;
  if (!count || fails_with_dead(hunt, dead, 0, arena)) return (ob_unit){0};
  size_t low = 0, high = count - 1;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (fails_with_dead(hunt, dead, suspects[middle] + 1, arena))
      high = middle;
    else
      low = middle + 1;
  }
  bool is_confirmed = hunt->has_failed || fails_with_dead(hunt, dead, suspects[low] + 1, arena);
  return is_confirmed ? ob_span(hunt->comparison, suspects[low], suspects[low]) : (ob_unit){0};
}

static void find_lowest_level(ob_hunt *hunt) {
  ob_side *side = hunt->side;
  const ob_backend_levels *levels = &side->spec.levels;
  size_t level = 0;
  for (; level < levels->current; level++) {
    ob_side variant;
    if (!ob_side_vary(hunt->comparison, side, levels->key, levels->values[level], &variant)) return;
    ob_hunt lower = {hunt->comparison, &variant, hunt->values};
    bool has_failed = fails(&lower, &side->culprit);
    ob_side_variant_close(&variant, side);
    if (has_failed) break;
    if (!lower.has_passed) return;
  }
  side->failure_level = levels->key ? &levels->values[level] : NULL;
}

ob_error *ob_bisect_failure(ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  ob_array *values;
  OB_TRY(compute_values(comparison, sample, &values));
  if (!comparison->graph->node_count) return NULL;
  ob_hunt hunt = {comparison, side, values};
  side->culprit = blame_dead_node(&hunt, &sample->arena);
  side->culprit_is_unread = side->culprit.node_count > 0;
  if (side->culprit_is_unread) return NULL;
  ob_unit span = ob_span_narrow(comparison, 0, span_fails, &hunt);
  bool is_confirmed =
      hunt.has_failed || span_fails(&hunt, (size_t)span.nodes[0], (size_t)ob_unit_head(&span));
  if (!is_confirmed || !has_control(&hunt, &span)) return NULL;
  side->culprit = culprit_of(&hunt, &span);
  if (!comparison->options->skips_switches) find_lowest_level(&hunt);
  return NULL;
}
