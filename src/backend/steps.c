#include "backend/steps.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS = 1 << 20, MAX_TEXT_SIZE = 1 << 27 };

typedef struct ob_step {
  int64_t graph, index;
  ob_placed_node placed;
  struct ob_step *earlier;
} ob_step;

bool ob_steps_add(ob_steps *steps, ob_arena *arena, const char *text) {
  steps->text_size += strlen(text);
  if (steps->count == MAX_STEPS || steps->text_size > MAX_TEXT_SIZE) return false;
  ob_step *step = OB_NEW(arena, ob_step, 1);
  char *rest = ob_arena_format(arena, "%s", text), *numbers = strsep(&rest, "\t");
  int64_t *fields[] = {&step->graph, &step->index, &step->placed.partition};
  for (size_t i = 0; i < OB_COUNT(fields); i++) {
    const char *start = numbers;
    *fields[i] = strtoll(start, &numbers, 10);
    if (numbers == start) return false;
  }
  step->placed.executor = strsep(&rest, "\t");
  step->placed.op = strsep(&rest, "\t");
  step->placed.name = rest;
  if (!rest || *numbers) return false;
  step->earlier = steps->latest;
  steps->latest = step;
  steps->count++;
  return true;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const ob_placed_node *)a)->name, ((const ob_placed_node *)b)->name);
}

// The graph's named nodes, sorted by name. A name that several share leads to none.
static ob_placed_node *index_names(const ob_graph *graph, size_t *out_count) {
  ob_placed_node *index = ob_alloc(graph->node_count + 1, sizeof *index);
  size_t count = 0;
  for (size_t i = 0; i < graph->node_count; i++)
    if (graph->nodes[i].name && *graph->nodes[i].name)
      index[count++] = (ob_placed_node){.node = (int32_t)i, .name = graph->nodes[i].name};
  qsort(index, count, sizeof *index, compare_names);
  for (size_t i = 1; i < count; i++)
    if (compare_names(&index[i - 1], &index[i]) == 0) index[i - 1].node = index[i].node = OB_ABSENT;
  *out_count = count;
  return index;
}

static ob_placed_node *match_nodes(const ob_steps *steps, const ob_model *model, size_t graph,
                                   ob_arena *arena) {
  size_t name_count;
  ob_placed_node *names = index_names(&model->graphs[graph], &name_count);
  ob_placed_node *all = OB_NEW(arena, ob_placed_node, steps->count), *placed = all + steps->count;
  for (const ob_step *step = steps->latest; step; step = step->earlier) {
    *--placed = step->placed;
    if ((uint64_t)step->graph < model->graph_count &&
        (uint64_t)step->index < model->graphs[step->graph].node_count) {
      const ob_node *node = &model->graphs[step->graph].nodes[step->index];
      placed->graph = (size_t)step->graph;
      placed->node = (int32_t)step->index;
      if (!*placed->op) placed->op = node->op;
      if (!*placed->name && node->name) placed->name = node->name;
    } else {
      const ob_placed_node *named =
          bsearch(placed, names, name_count, sizeof *names, compare_names);
      placed->graph = graph;
      placed->node = named ? named->node : OB_ABSENT;
    }
  }
  free(names);
  return all;
}

void ob_steps_place(const ob_steps *nodes, const ob_model *model, size_t graph, ob_arena *arena,
                    ob_session_info *info) {
  if (!nodes->count) return;
  info->placed = match_nodes(nodes, model, graph, arena);
  info->placed_count = nodes->count;
}

static int compare_kernels(const void *a, const void *b) {
  int order = strcmp(((const ob_placed_node *)a)->op, ((const ob_placed_node *)b)->op);
  return order ? order : compare_names(a, b);
}

void ob_steps_count_kernels(const ob_steps *kernels, const ob_model *model, size_t graph,
                            ob_arena *arena, ob_session_info *info) {
  if (!kernels->count) return;
  ob_placed_node *sorted = match_nodes(kernels, model, graph, arena);
  qsort(sorted, kernels->count, sizeof *sorted, compare_kernels);
  ob_kernel_count *counts = OB_NEW(arena, ob_kernel_count, kernels->count);
  size_t distinct = 0, op_count = 0;
  int64_t delegated = 0;
  for (size_t i = 0; i < kernels->count; i++) {
    // A loop's kernels come again with each turn.
    if (distinct && *sorted[i].name && compare_kernels(&sorted[distinct - 1], &sorted[i]) == 0)
      continue;
    sorted[distinct++] = sorted[i];
    delegated += sorted[i].partition >= 0;
    if (!op_count || strcmp(counts[op_count - 1].op, sorted[i].op) != 0)
      counts[op_count++].op = sorted[i].op;
    counts[op_count - 1].count++;
  }
  info->kernels = counts;
  info->kernel_count = op_count;
  // ONNX Runtime 1.27 leaves out the nodes that a provider took before it changed their layout.
  bool shows_more = delegated > 0 && delegated > info->delegated;
  if (info->nodes >= 0 && !shows_more) return;
  info->partitions = delegated ? -1 : 0;
  info->placed = sorted;
  info->placed_count = distinct;
  info->nodes = (int64_t)distinct;
  info->delegated = delegated;
}
