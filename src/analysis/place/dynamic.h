// Tensors whose shapes TensorFlow Lite learns only while it runs. Most delegates refuse a graph
// that has one.
#pragma once

#include "graph/graph.h"

// The first node that gives one, or OB_ABSENT. Older runtimes fold nothing before they run.
int32_t ob_first_dynamic_node(const ob_model *model, size_t graph, bool is_older_runtime);
