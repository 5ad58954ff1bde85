#include "analysis/exhibits.h"

#include <stdlib.h>

typedef struct ob_kept_value {
  int32_t tensor;
  ob_array array;
} ob_kept_value;

// Each buffer is a list of ob_kept_value.
typedef struct ob_kept_exhibit {
  const ob_graph *graph;
  ob_buffer values, actual, outputs;
  ob_arena arena;
} ob_kept_exhibit;

static void keep(ob_buffer *list, int32_t tensor, const ob_array *array, ob_arena *arena) {
  ob_kept_value kept = {tensor, ob_array_copy(arena, array)};
  ob_buffer_append(list, &kept, sizeof kept);
}

static void keep_operands(ob_kept_exhibit *exhibit, const ob_trial *trial, const int32_t *tensors,
                          size_t count, bool *is_kept) {
  for (const int32_t *t = tensors; count--; t++) {
    if (*t == OB_ABSENT || is_kept[*t]) continue;
    is_kept[*t] = true;
    const ob_tensor *tensor = &exhibit->graph->tensors[*t];
    if (!tensor->data || tensor->is_state)
      keep(&exhibit->values, *t, &trial->values[*t], &exhibit->arena);
  }
}

// Only an op that makes an output can have it come back as another.
static bool makes_output(const ob_graph *graph, const ob_trial *trial) {
  for (size_t i = 0; i < trial->call.output_count; i++)
    for (size_t j = 0; trial->actual[i].data && j < graph->output_count; j++)
      if (graph->outputs[j] == trial->call.node->outputs[i]) return true;
  return false;
}

static ob_kept_exhibit *copy_of(const ob_trial *trial) {
  ob_kept_exhibit *exhibit = ob_alloc(1, sizeof *exhibit);
  const ob_graph *graph = exhibit->graph = &ob_machine_model(trial->machine)->graphs[trial->graph];
  bool *is_kept = ob_alloc(graph->tensor_count, sizeof *is_kept);
  for (size_t member = 0; member < trial->unit->node_count; member++) {
    const ob_node *node = &graph->nodes[trial->unit->nodes[member]];
    keep_operands(exhibit, trial, node->inputs, node->input_count, is_kept);
  }
  keep_operands(exhibit, trial, graph->inputs, graph->input_count, is_kept);
  free(is_kept);
  for (size_t i = 0; i < trial->call.output_count; i++)
    keep(&exhibit->actual, trial->call.node->outputs[i], &trial->actual[i], &exhibit->arena);
  size_t output_count = makes_output(graph, trial) ? graph->output_count : 0;
  for (size_t i = 0; i < output_count; i++)
    keep(&exhibit->outputs, graph->outputs[i], &trial->values[graph->outputs[i]], &exhibit->arena);
  return exhibit;
}

static void destroy(ob_kept_exhibit *exhibit) {
  ob_buffer_clear(&exhibit->values);
  ob_buffer_clear(&exhibit->actual);
  ob_buffer_clear(&exhibit->outputs);
  ob_arena_clear(&exhibit->arena);
  free(exhibit);
}

void ob_exhibits_add(ob_exhibits *exhibits, const ob_trial *trial, bool is_worst) {
  bool is_full = exhibits->count == OB_MAX_EXHIBITS;
  if (is_full && !is_worst) return;
  if (is_full)
    destroy(exhibits->kept[0]);
  else
    exhibits->kept[exhibits->count++] = exhibits->kept[0];
  exhibits->kept[is_worst ? 0 : exhibits->count - 1] = copy_of(trial);
}

void ob_exhibits_clear(ob_exhibits *exhibits) {
  while (exhibits->count) destroy(exhibits->kept[--exhibits->count]);
}

static void fill_in(const ob_buffer *list, ob_array *table) {
  const ob_kept_value *kept = (const ob_kept_value *)list->data;
  for (size_t i = 0; i < list->size / sizeof *kept; i++) table[kept[i].tensor] = kept[i].array;
}

const ob_exhibit *ob_exhibits_spread(const ob_exhibits *exhibits, ob_arena *arena) {
  ob_exhibit *spread = OB_NEW(arena, ob_exhibit, exhibits->count);
  for (size_t i = 0; i < exhibits->count; i++) {
    const ob_graph *graph = exhibits->kept[i]->graph;
    spread[i] = (ob_exhibit){OB_NEW_RAW(arena, ob_array, graph->tensor_count),
                             OB_NEW(arena, ob_array, graph->tensor_count)};
    for (size_t t = 0; t < graph->tensor_count; t++)
      spread[i].values[t] = ob_tensor_array(&graph->tensors[t]);
    fill_in(&exhibits->kept[i]->values, spread[i].values);
    fill_in(&exhibits->kept[i]->actual, spread[i].actual);
  }
  return spread;
}

ob_array ob_exhibits_output(const ob_exhibits *exhibits, size_t index, int32_t tensor) {
  const ob_buffer *list = &exhibits->kept[index]->outputs;
  const ob_kept_value *kept = (const ob_kept_value *)list->data;
  for (size_t i = 0; i < list->size / sizeof *kept; i++)
    if (kept[i].tensor == tensor) return kept[i].array;
  return (ob_array){0};
}
