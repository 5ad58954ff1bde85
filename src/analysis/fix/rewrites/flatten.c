// A fully connected op that flattens its own input.

#include "analysis/fix/rewrites/table.h"

static bool flatten_first(ob_patch *patch) {
  int32_t *inputs = ob_patch_inputs(patch), result = patch->node->outputs[0];
  ob_shape shape = ob_patch_shape(patch, inputs[0]), final = ob_patch_shape(patch, result),
           weights = ob_patch_shape(patch, ob_patch_operand(patch, 1));
  if (weights.rank != 2 || !ob_shape_is_fixed(&weights) || shape.rank < 0) return false;
  int64_t rows = ob_shape_is_fixed(&shape) ? (int64_t)ob_shape_count(&shape) / weights.dims[1] : -1;
  ob_shape flat = {2, {rows, weights.dims[1]}}, product = {2, {rows, weights.dims[0]}};
  if (shape.rank == 2 && shape.dims[1] == flat.dims[1]) return false;
  inputs[0] = ob_patch_reshape(patch, inputs[0], &flat, OB_FRESH);
  if (final.rank == 2)
    ob_patch_again(patch, inputs, result, NULL, 0);
  else
    ob_patch_reshape(patch,
                     ob_patch_again(patch, inputs, ob_patch_like(patch, result, &product), NULL, 0),
                     &final, result);
  return true;
}

const ob_rewrite_rule ob_rewrite_flatten = {"explicit-reshape",
                                            "partial-sum partial-write layout shape unsupported-op",
                                            "fully_connected",
                                            flatten_first,
                                            {"reshaped the input to rows first"}};
