// The ops: those of the finding, with as much around them as the fault needs, and then fewer.
#include <string.h>

#include "analysis/frame.h"
#include "analysis/reduce/reduction.h"

enum { MOST_SINGLE_REMOVALS = 48 };

static const ob_context faithful = {true, true, true};

// Runtimes fuse by what is constant, so the ops that make a member's constants come along.
static void add_constant_sources(ob_sketch *sketch) {
  const ob_comparison *origin = sketch->origin;
  for (size_t n = origin->graph->node_count; n--;)
    for (size_t i = 0; sketch->members[n] && i < sketch->nodes[n].input_count; i++) {
      int32_t tensor = sketch->nodes[n].inputs[i];
      int32_t source = tensor == OB_ABSENT ? OB_ABSENT : origin->producers[tensor];
      if (source != OB_ABSENT && origin->constants[source]) sketch->members[source] = true;
    }
}

static bool touches(const ob_sketch *sketch, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT && sketch->is_used[tensors[i]] &&
        !sketch->origin->foldable[tensors[i]])
      return true;
  return false;
}

static void add_neighbours(ob_sketch *sketch) {
  for (size_t n = 0; n < sketch->origin->graph->node_count; n++) {
    const ob_node *node = &sketch->nodes[n];
    sketch->members[n] |= touches(sketch, node->inputs, node->input_count) ||
                          touches(sketch, node->outputs, node->output_count);
  }
  add_constant_sources(sketch);
  ob_sketch_wire(sketch);
}

static ob_sketch *seed(const ob_reduction *reduction, ob_sketch *whole) {
  const ob_finding *finding = reduction->finding;
  ob_sketch *sketch = ob_sketch_fork(whole);
  for (size_t i = 0; i < finding->op_count; i++) sketch->members[finding->ops[i]] = true;
  if (finding->has_trigger) sketch->members[finding->trigger] = true;
  add_constant_sources(sketch);
  ob_sketch_wire(sketch);
  return sketch;
}

// The region between recorded tensors that has the finding's op.
static ob_sketch *recorded_region(const ob_reduction *reduction, ob_sketch *whole) {
  const ob_graph *graph = reduction->origin.graph;
  ob_sketch *sketch = seed(reduction, whole);
  bool *captured = OB_NEW(&sketch->arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++)
    captured[t] = whole->samples[0][t].data && !reduction->origin.foldable[t];
  size_t count;
  const ob_unit *units = ob_units_plan(graph, captured, NULL, &sketch->arena, &count);
  const ob_unit *region = NULL;
  for (size_t u = count; u--;)
    for (size_t i = 0; i < units[u].node_count; i++)
      if (units[u].nodes[i] == reduction->finding->main_op) region = &units[u];
  for (size_t i = 0; region && i < region->node_count; i++)
    sketch->members[region->nodes[i]] = true;
  ob_sketch_wire(sketch);
  return sketch;
}

// Tries the ops alone, in their frame, and then with ever more neighbours.
static bool find_start(ob_reduction *reduction, ob_sketch *whole) {
  const ob_comparison *origin = &reduction->origin;
  size_t tried = 0;
  for (size_t reach = 0; reduction->finding->op_count; reach = reach ? 2 * reach : 1) {
    ob_sketch *sketch = seed(reduction, whole);
    for (size_t step = 0; step < reach; step++) add_neighbours(sketch);
    size_t count = sketch->member_count;
    if (reach) sketch->context = faithful;
    if (reach > 1 && count == tried) {
      ob_sketch_destroy(sketch);
      break;
    }
    tried = count;
    if (ob_reduction_try(reduction, sketch)) return true;
    sketch = seed(reduction, whole);
    for (size_t step = 0; step < reach; step++) add_neighbours(sketch);
    if (reduction->backend.has_optimiser) ob_frame_around(origin, sketch->members, &sketch->arena);
    ob_sketch_wire(sketch);
    if (!reach && sketch->member_count == count) sketch->context = faithful;
    if (ob_reduction_try(reduction, sketch)) return true;
  }
  ob_sketch *sketch = ob_sketch_fork(whole);
  memset(sketch->members, true, origin->graph->node_count);
  sketch->context = faithful;
  ob_sketch_wire(sketch);
  return ob_reduction_try(reduction, sketch);
}

static void drop_context(ob_reduction *reduction) {
  static const size_t flags[] = {offsetof(ob_context, keeps_names),
                                 offsetof(ob_context, keeps_dynamic),
                                 offsetof(ob_context, gives_shared)};
  for (size_t i = 0; i < OB_COUNT(flags); i++) {
    if (!*((const bool *)&reduction->best->context + flags[i])) continue;
    ob_sketch *sketch = ob_sketch_fork(reduction->best);
    *((bool *)&sketch->context + flags[i]) = false;
    ob_sketch_wire(sketch);
    ob_reduction_try(reduction, sketch);
  }
}

static bool try_without(ob_reduction *reduction, const int32_t *nodes, size_t count) {
  ob_sketch *sketch = ob_sketch_fork(reduction->best);
  for (size_t i = 0; i < count; i++) sketch->members[nodes[i]] = false;
  ob_sketch_wire(sketch);
  if (sketch->member_count && sketch->member_count < reduction->best->member_count)
    return ob_reduction_try(reduction, sketch);
  ob_sketch_destroy(sketch);
  return false;
}

// Delta debugging: ever smaller runs of ops are left out, while the fault stays.
static void remove_ops(ob_reduction *reduction) {
  const ob_finding *finding = reduction->finding;
  size_t node_count = reduction->origin.graph->node_count;
  int32_t *spare = OB_NEW(reduction->arena, int32_t, node_count);
  // A group that diff has narrowed can lose an op or two, but not half of them.
  size_t members = reduction->best->member_count;
  size_t chunk = members > finding->op_count + 1 ? (members - finding->op_count + 1) / 2 : 1;
  for (bool has_shrunk = true; chunk && (has_shrunk || chunk > 1);) {
    size_t count = 0;
    for (size_t n = 0; n < node_count; n++)
      if (reduction->best->members[n] &&
          !(finding->op_count == 1 && finding->main_op == (int32_t)n))
        spare[count++] = (int32_t)n;
    if (count / chunk > MOST_SINGLE_REMOVALS) break;
    has_shrunk = false;
    for (size_t end = count; end; end -= end < chunk ? end : chunk)
      has_shrunk |= end < chunk ? try_without(reduction, spare, end)
                                : try_without(reduction, spare + end - chunk, chunk);
    has_shrunk |= chunk > 1;
    chunk = (chunk + 1) / 2;
  }
}

void ob_reduce_ops(ob_reduction *reduction, ob_sketch *whole) {
  if (reduction->backend.dump_path) {
    ob_reduction_try(reduction, recorded_region(reduction, whole));
    return;
  }
  if (!find_start(reduction, whole)) return;
  ob_reduce_samples(reduction);
  drop_context(reduction);
  remove_ops(reduction);
}

static bool try_samples(ob_reduction *reduction, size_t first, size_t count) {
  if (count >= reduction->best->sample_count || first + count > reduction->best->sample_count)
    return false;
  ob_sketch *sketch = ob_sketch_fork(reduction->best);
  sketch->samples += first;
  sketch->sample_count = count;
  return ob_reduction_try(reduction, sketch);
}

bool ob_reduce_samples(ob_reduction *reduction) {
  const ob_evidence *evidence = &reduction->evidence;
  size_t worst = evidence->worst_run, first_wrong = 0;
  while (first_wrong < worst && evidence->runs[first_wrong].excess <= 1) first_wrong++;
  if (try_samples(reduction, worst, 1) || try_samples(reduction, worst ? worst - 1 : 0, 2))
    return true;
  for (size_t count = first_wrong < 2 ? 3 : first_wrong + 1; count < reduction->best->sample_count;
       count *= 2)
    if (try_samples(reduction, 0, count)) return true;
  return false;
}
