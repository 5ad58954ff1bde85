// An op that only picks or clamps values, and also changes their scale.

#include "analysis/fix/rewrites/table.h"

static bool requantize_first(ob_patch *patch) {
  int32_t *inputs = ob_patch_inputs(patch), result = patch->node->outputs[0];
  ob_quant wanted = ob_patch_tensor(patch, result).quant;
  bool is_changed = false;
  for (size_t i = 0; wanted.count == 1 && i < patch->node->input_count; i++) {
    ob_quant own = ob_patch_tensor(patch, inputs[i]).quant;
    ob_shape shape = ob_patch_shape(patch, inputs[i]);
    if (own.count != 1 || ob_quant_equal(&own, &wanted)) continue;
    inputs[i] = OB_EMIT(patch, "quantize", ob_patch_like(patch, result, &shape), inputs[i]);
    is_changed = true;
  }
  ob_patch_again(patch, inputs, result, NULL, 0);
  return is_changed;
}

const ob_rewrite_rule ob_rewrite_requantize = {
    "explicit-requantize",
    "scale zero-point op-skipped unsupported-op",
    "relu relu6 relu_n1_to_1 relu_0_to_1 concatenation maximum minimum max_pool_2d reduce_max "
    "reduce_min pad",
    requantize_first,
    {"converted the inputs to the result's scale first"}};
