#include "analysis/quant/region.h"

#include <stdlib.h>

static int compare_indices(const void *a, const void *b) {
  return *(const int32_t *)a - *(const int32_t *)b;
}

static void list_once(ob_buffer *list, bool *is_listed, int32_t index) {
  if (!is_listed[index]) ob_buffer_append(list, &index, sizeof index);
  is_listed[index] = true;
}

// Takes the marks off again.
static int32_t *finish_list(ob_buffer *list, bool *is_listed, ob_arena *arena, size_t *out_count) {
  *out_count = list->size / sizeof(int32_t);
  int32_t *indices = (int32_t *)ob_buffer_finish(list, arena);
  for (size_t i = 0; i < *out_count; i++) is_listed[indices[i]] = false;
  return indices;
}

ob_region ob_region_behind(const ob_subject *subject, int32_t tensor, const bool *is_known,
                           ob_arena *arena) {
  ob_buffer nodes = {0}, inputs = {0};
  int32_t head = ob_subject_source(subject, tensor);
  if (head != OB_ABSENT) list_once(&nodes, subject->node_marks, head);
  for (size_t next = 0; next < nodes.size / sizeof head; next++) {
    const ob_node *node = &subject->graph->nodes[((const int32_t *)nodes.data)[next]];
    for (size_t i = 0; i < node->input_count; i++) {
      int32_t input = node->inputs[i], source = ob_subject_source(subject, input);
      if (input != OB_ABSENT && is_known[input])
        list_once(&inputs, subject->tensor_marks, input);
      else if (source != OB_ABSENT)
        list_once(&nodes, subject->node_marks, source);
    }
  }
  ob_region region;
  int32_t *members = finish_list(&nodes, subject->node_marks, arena, &region.node_count);
  qsort(members, region.node_count, sizeof *members, compare_indices);
  region.nodes = members;
  region.inputs = finish_list(&inputs, subject->tensor_marks, arena, &region.input_count);
  return region;
}

typedef struct entry {
  int32_t tensor;
  ob_array value;
} entry;

void ob_stash_keep(ob_stash *stash, int32_t tensor) {
  ob_buffer_append(&stash->kept, &(entry){tensor, stash->values[tensor]}, sizeof(entry));
}

void ob_stash_keep_results(ob_stash *stash, const ob_node *node) {
  for (size_t i = 0; i < node->output_count; i++) ob_stash_keep(stash, node->outputs[i]);
}

void ob_stash_restore(ob_stash *stash) {
  const entry *entries = (const entry *)stash->kept.data;
  for (size_t i = stash->kept.size / sizeof *entries; i--;)
    stash->values[entries[i].tensor] = entries[i].value;
  ob_buffer_clear(&stash->kept);
}
