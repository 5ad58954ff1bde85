// A runtime that fuses ops may round where none of them does alone. The runs that measure a
// region's bound must move values that far too.
#pragma once

#include "oracle/kernel.h"

// Widens a computed call's bound. `producers` and `values` have an entry per tensor.
void ob_allow_for_fusion(const ob_graph *graph, const int32_t *producers, const ob_array *values,
                         ob_call *call);

// The node that subtracts, if this one's first operand is the square of a difference; else NULL.
const ob_node *ob_squared_difference_behind(const ob_graph *graph, const int32_t *producers,
                                            const ob_array *values, const ob_node *node);
