#include "analysis/fix/rewrites/weights.h"

#include <string.h>

bool ob_find_signed_weights(const ob_patch *patch, ob_weights *out_weights) {
  int32_t holder = patch->index, tensor = ob_patch_operand(patch, 1);
  size_t operand = 1;
  if (tensor == OB_ABSENT) return false;
  int32_t producer = patch->producers[tensor];
  if (producer != OB_ABSENT && strcmp(patch->graph->nodes[producer].kind, "dequantize") == 0) {
    holder = producer;
    operand = 0;
  }
  const ob_node *node = &patch->graph->nodes[holder];
  const ob_link *link = node->operands ? &node->operands[operand] : NULL;
  *out_weights = (ob_weights){holder, ob_operand_tensor(node, operand), link,
                              link ? link->input : (int)operand};
  ob_tensor weights = ob_patch_tensor(patch, out_weights->tensor);
  return weights.data && weights.dtype == OB_INT8 && !weights.bits;
}

bool ob_may_saturate(const ob_patch *patch) {
  enum { LARGEST_SAFE = 64 };
  ob_weights weights;
  if (!ob_find_signed_weights(patch, &weights)) return false;
  ob_tensor own = ob_patch_tensor(patch, weights.tensor);
  if (ob_node_integer(patch->node, "groups", 1) > 1 &&
      own.shape.dims[0] == ob_node_integer(patch->node, "groups", 1) && own.shape.dims[1] == 1)
    return false;
  const int8_t *values = own.data;
  for (size_t i = 0, count = ob_shape_count(&own.shape); i < count; i++)
    if (values[i] > LARGEST_SAFE || values[i] < -LARGEST_SAFE) return true;
  return false;
}
