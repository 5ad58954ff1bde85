// Operands that configure an op, such as shapes and axes, when they are inputs of the model.
#pragma once

#include "graph/graph.h"

// Whether the operand is one. If so, `out_values` gets values that give the output's stored shape.
bool ob_setting_infer(const ob_graph *graph, const ob_node *node, size_t operand,
                      int64_t out_values[2 * OB_MAX_RANK]);
