#include "oracle/lifetimes.h"

// Per tensor: the last node that reads it, or the count of nodes if it outlives them.
static size_t *last_uses(const ob_graph *graph, ob_arena *arena) {
  size_t *last = OB_NEW(arena, size_t, graph->tensor_count);
  for (size_t n = 0; n < graph->node_count; n++)
    for (size_t i = 0; i < graph->nodes[n].input_count; i++)
      if (graph->nodes[n].inputs[i] != OB_ABSENT) last[graph->nodes[n].inputs[i]] = n;
  for (size_t i = 0; i < graph->output_count; i++) last[graph->outputs[i]] = graph->node_count;
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].is_state) last[t] = graph->node_count;
  return last;
}

ob_lifetimes ob_lifetimes_begin(const ob_graph *graph, ob_arena *arena) {
  size_t count = graph->node_count;
  ob_lifetimes lifetimes = {graph, OB_NEW(arena, ob_arena, count),
                            OB_NEW(arena, int32_t, count + 1), OB_NEW(arena, int32_t, count)};
  for (size_t n = 0; n <= count; n++) lifetimes.first_dying[n] = OB_ABSENT;
  const size_t *last = last_uses(graph, arena);
  for (size_t n = 0; n < count; n++) {
    size_t end = n;
    for (size_t i = 0; i < graph->nodes[n].output_count; i++) {
      int32_t tensor = graph->nodes[n].outputs[i];
      if (tensor != OB_ABSENT && last[tensor] > end) end = last[tensor];
    }
    lifetimes.next_dying[n] = lifetimes.first_dying[end];
    lifetimes.first_dying[end] = (int32_t)n;
  }
  return lifetimes;
}

void ob_lifetimes_pass(ob_lifetimes *lifetimes, size_t node) {
  for (int32_t n = lifetimes->first_dying[node]; n != OB_ABSENT; n = lifetimes->next_dying[n])
    ob_arena_clear(&lifetimes->arenas[n]);
}

void ob_lifetimes_end(ob_lifetimes *lifetimes) {
  for (size_t n = 0; n < lifetimes->graph->node_count; n++) ob_arena_clear(&lifetimes->arenas[n]);
}
