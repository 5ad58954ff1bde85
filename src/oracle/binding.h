// From a node's inputs to its kind's operands. TFLite keeps quantisation in tensors and lists
// operands as the kinds take them. ONNX passes scales as further inputs and states some operands as
// attributes; its nodes have links (graph.h) that say so. Kernels and hypotheses see no difference.
#pragma once

#include "oracle/kernel.h"

typedef struct ob_bound_node {
  ob_operand *operands; // one whose value is not known has NULL data, and a tensor
  size_t operand_count;
  const ob_tensor **results; // per output, with its quantisation in this call
} ob_bound_node;

// `values` has a value per tensor. The operands are set even if it fails.
OB_MUST_USE ob_error *ob_bind(const ob_graph *graph, const ob_node *node, const ob_array *values,
                              ob_arena *arena, ob_bound_node *out_bound);

// The node without its links: its inputs are the tensors of its operands.
ob_node ob_bound_as_node(const ob_node *node, const ob_bound_node *bound, ob_arena *arena);
