// Softmax and its logarithm from their definitions, with the maximum taken off first.

#include "analysis/fix/rewrites/table.h"

static bool spell_out(ob_patch *patch) {
  const ob_node *node = patch->node;
  int32_t x = node->inputs[0], result = node->outputs[0];
  int rank = ob_patch_shape(patch, x).rank;
  int64_t stated = ob_node_integer(node, "axis", -1), axis = stated < 0 ? stated + rank : stated;
  if (axis < 0 || axis >= rank || !ob_patch_is_float(patch, x)) return false;
  int first = (int)axis;
  double beta = ob_node_real(node, "beta", 1);
  if (beta < 0) return false;
  ob_patch_take(patch, patch->index);
  x = OB_EMIT(patch, "sub", OB_FRESH, x, ob_patch_reduce(patch, "reduce_max", x, first, first + 1));
  if (beta != 1) x = OB_EMIT(patch, "mul", OB_FRESH, x, ob_patch_scalar(patch, x, beta));
  int32_t powers = OB_EMIT(patch, "exp", OB_FRESH, x),
          total = ob_patch_reduce(patch, "sum", powers, first, first + 1);
  if (ob_patch_is(patch, "softmax"))
    OB_EMIT(patch, "div", result, powers, total);
  else
    OB_EMIT(patch, "sub", result, x, OB_EMIT(patch, "log", OB_FRESH, total));
  return true;
}

const ob_rewrite_rule ob_rewrite_log_softmax = {
    "decompose-softmax",
    "cancellation attribute non-finite fp16-overflow layout unsupported-op",
    "softmax log_softmax",
    spell_out,
    {"wrote it with a maximum, exponentials and their sum"}};
