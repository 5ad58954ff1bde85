// Parts of a model, and running them on the values of a whole run. Nothing here takes time in
// proportion to the whole model, since it is done for every layer.
#pragma once

#include "analysis/quant/subject.h"

// The nodes that compute a tensor from those marked in `is_known`, and which of those they read.
typedef struct ob_region {
  const int32_t *nodes; // in execution order
  size_t node_count;
  const int32_t *inputs;
  size_t input_count;
} ob_region;

// The tensor's own mark is ignored.
ob_region ob_region_behind(const ob_subject *subject, int32_t tensor, const bool *is_known,
                           ob_arena *arena);

// Entries of `values`, one per tensor, that are changed for a while.
typedef struct ob_stash {
  ob_array *values;
  ob_buffer kept;
} ob_stash;

void ob_stash_keep(ob_stash *stash, int32_t tensor); // before it is changed
void ob_stash_keep_results(ob_stash *stash, const ob_node *node);
void ob_stash_restore(ob_stash *stash); // and frees it
