#include "oracle/sequence/steady.h"

#include <limits.h>
#include <string.h>

#include "oracle/op.h"

static bool is_float(const ob_graph *graph, int32_t tensor) {
  return tensor != OB_ABSENT && ob_dtype_is_float(graph->tensors[tensor].dtype);
}

static bool has_any(const bool *flags, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT && flags[tensors[i]]) return true;
  return false;
}

static bool reads_shape_only(const ob_op *op) {
  return op && (op->flags & OB_OP_SHAPE_ONLY);
}

static bool *measured_tensors(const ob_graph *graph, const bool *is_constant, ob_arena *arena) {
  bool *is_measured = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++)
    is_measured[graph->inputs[i]] = is_float(graph, graph->inputs[i]) && !is_constant[i];
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    if (!has_any(is_measured, node->inputs, node->input_count) ||
        reads_shape_only(ob_op_find(node->kind)))
      continue;
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) is_measured[node->outputs[i]] = true;
  }
  return is_measured;
}

static bool casts_to_integer(const ob_graph *graph, const ob_node *node) {
  return strcmp(node->kind, "cast") == 0 && node->output_count == 1 &&
         node->outputs[0] != OB_ABSENT &&
         ob_dtype_is_integer(graph->tensors[node->outputs[0]].dtype);
}

bool *ob_steady_nodes(const ob_graph *graph, const bool *is_constant, ob_arena *arena) {
  const bool *is_measured = measured_tensors(graph, is_constant, arena);
  bool *decides = OB_NEW(arena, bool, graph->tensor_count);
  bool *is_steady = OB_NEW(arena, bool, graph->node_count);
  for (size_t n = graph->node_count; n-- > 0;) {
    const ob_node *node = &graph->nodes[n];
    const ob_op *op = ob_op_find(node->kind);
    if (!op || reads_shape_only(op)) continue;
    is_steady[n] =
        casts_to_integer(graph, node) || has_any(decides, node->outputs, node->output_count);
    for (size_t i = 0; i < ob_operand_count(node); i++) {
      int32_t tensor = ob_operand_tensor(node, i);
      bool gives_shape = i < sizeof op->shape_inputs * CHAR_BIT && (op->shape_inputs >> i & 1);
      if (is_float(graph, tensor) && !is_measured[tensor])
        decides[tensor] |= is_steady[n] || gives_shape;
    }
  }
  return is_steady;
}
