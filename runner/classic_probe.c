#include "classic_probe.h"

#include <stdlib.h>

typedef struct seen_graph {
  tflite_context *context;
  tflite_context functions; // the context itself has them only while a delegate prepares
  size_t index;
  struct seen_graph *next;
} seen_graph;

static seen_graph *graphs; // the latest first

static int remember_graph(tflite_context *context, tflite_delegate *delegate) {
  (void)delegate;
  for (const seen_graph *graph = graphs; graph; graph = graph->next)
    if (graph->context == context) return 0;
  seen_graph *graph = allocate(1, sizeof *graph);
  *graph = (seen_graph){context, *context, graphs ? graphs->index + 1 : 0, graphs};
  graphs = graph;
  return 0;
}

tflite_delegate *probe_delegate(void) {
  static tflite_delegate probe = {.prepare = remember_graph,
                                  .flags = TFLITE_DELEGATE_ALLOWS_DYNAMIC_TENSORS};
  return &probe;
}

static bool is_reached(const job *task, size_t graph) {
  for (size_t i = 0; i < task->callee_count; i++)
    if (task->callees[i] == graph) return true;
  return graph == task->graph;
}

placement probe_placement(const job *task) {
  placement where = {0};
  for (const seen_graph *graph = graphs; graph; graph = graph->next) {
    tflite_integers *plan;
    if (!is_reached(task, graph->index) || graph->functions.get_plan(graph->context, &plan) != 0)
      continue;
    for (int i = 0; i < plan->size; i++) {
      tflite_node *node;
      tflite_registration *registration;
      if (graph->functions.get_node(graph->context, plan->data[i], &node, &registration) != 0)
        continue;
      const tflite_partition *partition = node->delegate ? node->builtin_data : NULL;
      int count = partition ? partition->replaced_nodes->size : 1;
      where.nodes += count;
      where.delegated += partition ? count : 0;
      where.partitions += partition != NULL;
    }
  }
  return where;
}
