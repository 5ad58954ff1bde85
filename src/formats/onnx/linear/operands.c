// What convolutions and products share: quantised operands and fused activations.
#include <math.h>
#include <string.h>

#include "formats/onnx/linear/lowerings.h"

void ob_lower_mark_dequantized(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "any_quantization", 1);
  ob_lower_set_integer(lowering, "bias_has_own_scale", 1);
}

// Parameters of several axes have the operand's shape, with 1 for the axis that is summed over.
static void spread_over_batches(const ob_lowering *lowering, ob_link *link) {
  const ob_tensor *scale = ob_lower_input(lowering, link->scale);
  const ob_tensor *zero_point = ob_lower_input(lowering, link->zero_point);
  bool has_batches = (scale && scale->shape.rank > 2) || (zero_point && zero_point->shape.rank > 2);
  if (link->axis >= 0 || !has_batches) return;
  link->axis = link->axis == -1 ? -2 : -1;
  link->block_size = OB_MAX_ELEMENTS;
}

void ob_lower_link_quantized(ob_lowering *lowering, int input_axis, int weight_axis) {
  const ob_quantized_inputs *at = lowering->data;
  ob_link input =
      ob_link_quantized(at->input.values, at->input.scale, at->input.zero_point, input_axis);
  ob_link weights =
      ob_link_quantized(at->weights.values, at->weights.scale, at->weights.zero_point, weight_axis);
  spread_over_batches(lowering, &input);
  spread_over_batches(lowering, &weights);
  OB_LOWER_OPERANDS(lowering, input, weights, ob_link_input(at->bias));
  if (!ob_lower_input(lowering, at->result_scale)) {
    ob_lower_set_type(lowering, 0, at->result_type);
    if (ob_dtype_is_float(at->result_type)) ob_lower_set_type_like(lowering, 0, at->weights.scale);
    return;
  }
  ob_lower_set_type_like(lowering, 0, at->result_zero_point);
  ob_lower_set_result(lowering, 0,
                      ob_link_quantized(OB_ABSENT, at->result_scale, at->result_zero_point, -2));
}

static const struct {
  const char *onnx, *curve;
} curves[] = {
    {"Sigmoid", "logistic"},
    {"Tanh", "tanh"},
    {"ScaledTanh", "tanh"},
    {"LeakyRelu", "leaky_relu"},
    {"HardSigmoid", "hard_sigmoid"},
    {"HardSwish", "hard_swish"},
    {"Elu", "elu"},
    {"Selu", "selu"},
    {"Softplus", "softplus"},
    {"ParametricSoftplus", "softplus"},
    {"Softsign", "softsign"},
    {"silu", "swish"},
    {"swish", "swish"},
};

// FusedConv lists them, and FusedGemm names each.
static ob_attribute curve_parameters(ob_lowering *lowering) {
  const ob_node *node = lowering->node;
  ob_attribute made = {"curve_parameters", OB_ATTRIBUTE_REALS};
  const ob_attribute *listed = ob_node_attribute(node, "activation_params");
  if (listed && listed->type == OB_ATTRIBUTE_REALS) {
    made.reals = listed->reals;
    made.count = listed->count;
    return made;
  }
  double *reals = OB_NEW(lowering->arena, double, 2);
  reals[0] = ob_node_real(node, "activation_alpha", NAN);
  reals[1] = ob_node_real(node, "activation_beta", ob_node_real(node, "activation_gamma", NAN));
  made.reals = reals;
  made.count = isnan(reals[0]) ? 0 : isnan(reals[1]) ? 1 : 2;
  return made;
}

void ob_lower_fused_activation(ob_lowering *lowering) {
  const char *name = ob_node_text(lowering->node, "activation", "");
  ob_attribute parameters = curve_parameters(lowering);
  if (!*name) ob_lower_set_text(lowering, "activation", "none");
  if (strcmp(name, "Relu") == 0) ob_lower_set_text(lowering, "activation", "relu");
  if (strcmp(name, "Clip") == 0 && parameters.count == 2) {
    ob_lower_set_text(lowering, "activation", "clamp");
    ob_lower_set_real(lowering, "activation_low", parameters.reals[0]);
    ob_lower_set_real(lowering, "activation_high", parameters.reals[1]);
  }
  for (size_t i = 0; i < OB_COUNT(curves); i++) {
    if (strcmp(name, curves[i].onnx) != 0) continue;
    ob_lower_set_text(lowering, "activation", "none");
    ob_lower_set_text(lowering, "curve", curves[i].curve);
    ob_lower_set(lowering, parameters);
  }
}
