#include "analysis/views/shelf.h"

#include <string.h>

#include "analysis/unit.h"
#include "base/spill.h"

enum { SLAB_SIZE = 16 << 20, ALIGNMENT = 64 };

static void *find_place(ob_shelf *shelf, size_t size) {
  if (size <= shelf->room) {
    shelf->room -= size;
    return ob_arena_raw(shelf->arena, size, 1);
  }
  size = (size / ALIGNMENT + 1) * ALIGNMENT;
  if (size > shelf->slab_size) {
    shelf->slab_size = size > SLAB_SIZE ? size : SLAB_SIZE;
    shelf->slab = ob_spill_alloc(shelf->arena, shelf->slab_size);
  }
  shelf->slab_size -= size;
  shelf->slab += size;
  return shelf->slab - size;
}

ob_array ob_shelf_keep(ob_shelf *shelf, const ob_array *array) {
  if (!array->data || !ob_dtype_is_numeric(array->dtype))
    return array->data ? ob_array_copy(shelf->arena, array) : *array;
  ob_array kept = *array;
  size_t size = ob_array_size(array);
  kept.data = memcpy(find_place(shelf, size), array->data, size);
  ob_spill_evict(); // also what the caller has read to make it
  return kept;
}

void ob_shelf_keep_results(ob_shelf *shelf, const ob_graph *graph, const ob_node *node,
                           ob_array *values, ob_arena *scratch) {
  // State and handles may be referred to from elsewhere, so they stay where they are.
  bool can_move = !ob_node_has_effects(graph, node);
  for (size_t i = 0; i < node->output_count; i++)
    can_move &=
        node->outputs[i] == OB_ABSENT || ob_dtype_is_numeric(values[node->outputs[i]].dtype);
  if (!can_move) ob_arena_take(shelf->arena, scratch);
  for (size_t i = 0; can_move && i < node->output_count; i++)
    if (node->outputs[i] != OB_ABSENT)
      values[node->outputs[i]] = ob_shelf_keep(shelf, &values[node->outputs[i]]);
  ob_arena_clear(scratch);
}
