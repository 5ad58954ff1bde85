#include "analysis/batches.h"

#include <string.h>

#include "base/spill.h"

enum { USUAL_MEGABYTES = 256, ALIGNMENT = 64 };

size_t ob_batch_budget(const ob_comparison *comparison) {
  size_t megabytes = comparison->options->memory ? comparison->options->memory : USUAL_MEGABYTES;
  return megabytes > SIZE_MAX >> 24 ? SIZE_MAX >> 4 : megabytes << 20;
}

static size_t size_of_results(const ob_comparison *comparison, int32_t index) {
  const ob_node *node = &comparison->graph->nodes[index];
  size_t size = 0;
  for (size_t i = 0; i < node->output_count && !comparison->decoders[index]; i++) {
    if (node->outputs[i] == OB_ABSENT) continue;
    const ob_tensor *tensor = &comparison->graph->tensors[node->outputs[i]];
    const ob_shape *known = &comparison->shapes[node->outputs[i]];
    size +=
        ob_shape_count(known->rank < 0 ? &tensor->shape : known) * ob_dtypes[tensor->dtype].size;
  }
  return size;
}

size_t ob_batch_size(const ob_comparison *comparison, const ob_unit *nodes) {
  size_t size = 0;
  for (size_t i = 0; i < nodes->node_count; i++)
    size += size_of_results(comparison, nodes->nodes[i]);
  return size;
}

ob_unit ob_batch_next(const ob_comparison *comparison, const ob_unit *nodes) {
  ob_unit batch = {nodes->nodes};
  for (size_t size = 0; batch.node_count < nodes->node_count; batch.node_count++) {
    size_t more = size_of_results(comparison, nodes->nodes[batch.node_count]);
    if (size && size + more > ob_batch_budget(comparison)) break;
    size += more;
  }
  return batch;
}

static size_t aligned_size(const ob_array *array) {
  return (ob_array_size(array) / ALIGNMENT + 1) * ALIGNMENT;
}

static void spill_results(const ob_cut *cut, const ob_array *results, ob_array *values,
                          ob_arena *arena) {
  size_t size = 0;
  for (size_t i = 0; i < cut->result_count; i++) size += aligned_size(&results[cut->results[i]]);
  char *next = ob_spill_alloc(arena, size);
  for (size_t i = 0; i < cut->result_count; i++) {
    const ob_array *result = &results[cut->results[i]];
    ob_array *value = &values[cut->results[i]];
    if (result->data == value->data) continue;
    *value = *result;
    value->data = memcpy(next, result->data, ob_array_size(result));
    next += aligned_size(result);
    ob_spill_evict();
  }
}

ob_error *ob_batch_run(const ob_comparison *comparison, ob_cut *cut, ob_array *values,
                       ob_arena *arena) {
  ob_arena scratch = {0};
  ob_array *results;
  ob_error *error = ob_cut_run(comparison, cut, values, &scratch, &results);
  if (!error && cut->session) spill_results(cut, results, values, arena);
  ob_arena_clear(&scratch);
  return error;
}
