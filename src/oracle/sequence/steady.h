// Float arithmetic that yields a shape or an index, such as floor(width * 0.5), is not jittered: a
// result one rounding off would change a shape, or read another element, which no backend does.
#pragma once

#include "oracle/kernel.h"

// A flag per node: it leads to a shape or to an integer, and no float of the sample enters it.
// `is_constant` has a flag per input of the graph.
bool *ob_steady_nodes(const ob_graph *graph, const bool *is_constant, ob_arena *arena);
