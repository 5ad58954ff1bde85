// The shapes of a graph's tensors in one run of the oracle, for files that don't state them.
#pragma once

#include "graph/graph.h"

// By tensor. Start it as {0}.
typedef struct ob_inner_shapes {
  ob_shape *shapes; // rank -1 where the oracle can't tell
  bool *is_unsure;  // that, or another run may give another shape, since values decide it
} ob_inner_shapes;

// `inputs` is by tensor too; those that are not known have no data. Replaces earlier results.
void ob_inner_shapes_infer(const ob_model *model, size_t graph, const ob_array *inputs,
                           ob_inner_shapes *inner);
void ob_inner_shapes_clear(ob_inner_shapes *inner);
