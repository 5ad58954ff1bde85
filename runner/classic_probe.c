#include "classic_probe.h"

#include <string.h>

typedef struct seen_graph {
  tflite_context *context;
  tflite_context functions; // the context itself has them only while a delegate prepares
  size_t index;
  struct seen_graph *next;
} seen_graph;

static seen_graph *graphs, *kept_graphs; // the latest first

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

// Returns the node's index, or -1 past the end of the plan.
static int get_step(const seen_graph *graph, int position, tflite_node **out_node,
                    tflite_registration **out_kernel) {
  tflite_integers *plan;
  if (graph->functions.get_plan(graph->context, &plan) != 0 || position >= plan->size) return -1;
  int index = plan->data[position];
  return graph->functions.get_node(graph->context, index, out_node, out_kernel) == 0 ? index : -1;
}

static bool is_reached(const job *task, size_t graph) {
  for (size_t i = 0; i < task->callee_count; i++)
    if (task->callees[i] == graph) return true;
  return graph == task->graph;
}

placement probe_placement(const job *task) {
  placement where = {0};
  for (const seen_graph *graph = graphs; graph; graph = graph->next) {
    if (!is_reached(task, graph->index)) continue;
    tflite_node *node;
    tflite_registration *kernel;
    for (int position = 0, index; (index = get_step(graph, position, &node, &kernel)) >= 0;
         position++) {
      const tflite_partition *partition = node->delegate ? node->builtin_data : NULL;
      int count = partition ? partition->replaced_nodes->size : 1;
      for (int i = 0; i < count; i++)
        add_step(&where.steps, (step){(int64_t)graph->index,
                                      partition ? partition->replaced_nodes->data[i] : index,
                                      partition ? where.partitions : -1,
                                      partition ? kernel->custom_name : "CPU"});
      where.nodes += count;
      where.delegated += partition ? count : 0;
      where.partitions += partition != NULL;
    }
  }
  return where;
}

void probe_keep_kernels(void) {
  kept_graphs = graphs;
  graphs = NULL;
}

static const tflite_registration *find_kernel(int code, const char *name, int version) {
  for (const seen_graph *graph = kept_graphs; graph; graph = graph->next) {
    tflite_node *node;
    tflite_registration *kernel;
    for (int position = 0; get_step(graph, position, &node, &kernel) >= 0; position++) {
      bool is_named = name ? kernel->custom_name && strcmp(kernel->custom_name, name) == 0
                           : kernel->builtin_code == code;
      if (is_named && kernel->version == version) return kernel;
    }
  }
  return NULL;
}

const tflite_registration *probe_find_builtin(void *unused, int code, int version) {
  (void)unused;
  // A file can list an op that no node uses, and it must be found all the same.
  static const tflite_registration never_run[4]; // with room for a later version's fields
  const tflite_registration *kernel = find_kernel(code, NULL, version);
  return kernel ? kernel : never_run;
}

const tflite_registration *probe_find_custom(void *unused, const char *name, int version) {
  (void)unused;
  return find_kernel(0, name, version);
}
