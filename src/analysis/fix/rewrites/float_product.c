// A product of wide integers that is only wanted as a float.
#include <string.h>

#include "analysis/fix/rewrites/table.h"

static bool multiply_as_floats(ob_patch *patch) {
  const ob_node *product = patch->node;
  int32_t reader = ob_patch_only_reader(patch, product->outputs[0]);
  ob_tensor own = ob_patch_tensor(patch, product->outputs[0]);
  if (reader == OB_ABSENT || !ob_dtype_is_integer(own.dtype) || own.quant.count ||
      product->input_count != 2 || ob_patch_has_activation(patch) ||
      strcmp(patch->graph->nodes[reader].kind, "cast") != 0)
    return false;
  int32_t result = patch->graph->nodes[reader].outputs[0], factors[2];
  if (!ob_patch_is_float(patch, result)) return false;
  ob_patch_take(patch, patch->index);
  ob_patch_take(patch, reader);
  for (size_t i = 0; i < OB_COUNT(factors); i++) {
    ob_shape shape = ob_patch_shape(patch, product->inputs[i]);
    factors[i] = OB_EMIT(patch, "cast", ob_patch_like(patch, result, &shape), product->inputs[i]);
  }
  OB_EMIT(patch, "mul", result, factors[0], factors[1]);
  return true;
}

const ob_rewrite_rule ob_rewrite_float_product = {
    "float-product",
    "integer-overflow unsupported-op",
    "mul",
    multiply_as_floats,
    {"cast the factors to floats, in place of their product"}};
