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

// The library copies the plan for each call, so it is asked once for each walk.
static const tflite_integers *get_plan(const seen_graph *graph) {
  static const tflite_integers empty;
  tflite_integers *plan;
  return graph->functions.get_plan(graph->context, &plan) == 0 ? plan : &empty;
}

static bool is_reached(const job *task, size_t graph) {
  for (size_t i = 0; i < task->callee_count; i++)
    if (task->callees[i] == graph) return true;
  return graph == task->graph;
}

// A library adds these by itself, for what the chosen delegate leaves.
static bool is_unasked(const tflite_node *node, const char *name, const delegation *chosen) {
  return !chosen->is_plain && node->delegate != chosen->delegate && name &&
         (strcmp(name, "TfLiteXNNPackDelegate") == 0 || strcmp(name, "TfLiteFlexDelegate") == 0);
}

static void place_node(const seen_graph *graph, int index, const delegation *chosen,
                       placement *where) {
  tflite_node *node;
  tflite_registration *kernel;
  if (graph->functions.get_node(graph->context, index, &node, &kernel) != 0) return;
  const tflite_partition *partition = node->delegate ? node->builtin_data : NULL;
  bool is_taken = partition && !is_unasked(node, kernel->custom_name, chosen);
  int count = partition ? partition->replaced_nodes->size : 1;
  for (int i = 0; i < count; i++)
    add_step(&where->steps,
             (step){(int64_t)graph->index, partition ? partition->replaced_nodes->data[i] : index,
                    is_taken ? where->partitions : -1, is_taken ? kernel->custom_name : "CPU"});
  where->nodes += count;
  where->delegated += is_taken ? count : 0;
  where->partitions += is_taken;
}

placement probe_placement(const job *task, const delegation *chosen) {
  placement where = {0};
  for (const seen_graph *graph = graphs; graph; graph = graph->next) {
    if (!is_reached(task, graph->index)) continue;
    const tflite_integers *plan = get_plan(graph);
    for (int i = 0; i < plan->size; i++) place_node(graph, plan->data[i], chosen, &where);
  }
  return where;
}

void probe_keep_kernels(void) {
  kept_graphs = graphs;
  graphs = NULL;
}

static const tflite_registration *find_kernel(int code, const char *name, int version) {
  for (const seen_graph *graph = kept_graphs; graph; graph = graph->next) {
    const tflite_integers *plan = get_plan(graph);
    for (int i = 0; i < plan->size; i++) {
      tflite_node *node;
      tflite_registration *kernel;
      if (graph->functions.get_node(graph->context, plan->data[i], &node, &kernel) != 0) continue;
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
