// A quantised op as the float op that defines it, between a dequantize and a quantize node.
#include "analysis/fix/rewrites/table.h"

static int32_t float_like(ob_patch *patch, int32_t tensor) {
  ob_shape shape = ob_patch_shape(patch, tensor);
  ob_array zero = ob_array_create(patch->arena, OB_FLOAT32, &(ob_shape){0});
  return ob_patch_like(patch, ob_patch_constant(patch, OB_ABSENT, &zero), &shape);
}

static int32_t real_values(ob_patch *patch, int32_t tensor) {
  ob_tensor own = ob_patch_tensor(patch, tensor);
  if (!own.data) return OB_EMIT(patch, "dequantize", float_like(patch, tensor), tensor);
  ob_array stored = ob_tensor_array(&own),
           reals = ob_array_create(patch->arena, OB_FLOAT32, &own.shape);
  const double *values = ob_dequantize(patch->arena, &stored, &own.quant);
  for (size_t i = 0, count = ob_array_count(&reals); i < count; i++)
    ob_array_set_real(&reals, i, values[i]);
  return ob_patch_constant(patch, OB_ABSENT, &reals);
}

static bool compute_in_float(ob_patch *patch) {
  const ob_node *node = patch->node;
  if (node->output_count != 1 || node->callee_count || !*node->kind ||
      ob_patch_is(patch, "quantize") || ob_patch_is(patch, "dequantize"))
    return false;
  int32_t *inputs = ob_patch_inputs(patch), result = node->outputs[0];
  bool is_changed = false;
  for (size_t i = 0; i < node->input_count; i++) {
    ob_tensor own = ob_patch_tensor(patch, inputs[i]);
    if (own.is_state) return false;
    if (!own.quant.count) continue;
    inputs[i] = real_values(patch, inputs[i]);
    is_changed = true;
  }
  bool is_quantised = ob_patch_tensor(patch, result).quant.count > 0;
  int32_t real =
      ob_patch_again(patch, inputs, is_quantised ? float_like(patch, result) : result, NULL, 0);
  if (is_quantised) OB_EMIT(patch, "quantize", result, real);
  return is_changed;
}

const ob_rewrite_rule ob_rewrite_in_float = {
    "compute-in-float",
    "signedness zero-point per-channel-scale truncation integer-overflow",
    NULL,
    compute_in_float,
    {"computed it in float32, on the real values"}};
