// Ops that only change a shape, as a reshape to a constant one.

#include "analysis/fix/rewrites/table.h"

static bool reshape_plainly(ob_patch *patch) {
  int32_t result = patch->node->outputs[0];
  ob_shape shape = ob_patch_shape(patch, result);
  if (ob_patch_is(patch, "reshape") &&
      (ob_patch_values(patch, 1).data || patch->node->input_count < 2))
    return false;
  ob_patch_take(patch, patch->index);
  ob_patch_reshape(patch, patch->node->inputs[0], &shape, result);
  return true;
}

const ob_rewrite_rule ob_rewrite_reshapes = {"constant-reshape",
                                             "unsupported-op shape layout",
                                             "squeeze expand_dims flatten reshape",
                                             reshape_plainly,
                                             {"made it a reshape to a constant shape"}};
