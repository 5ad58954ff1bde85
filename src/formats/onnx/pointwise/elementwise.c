// Arithmetic, activations and softmax.
#include <math.h>
#include <string.h>

#include "formats/onnx/pointwise/lowerings.h"

void ob_lower_defaults(ob_lowering *lowering) {
  for (const ob_default *entry = lowering->data; entry && entry->name; entry++)
    if (!ob_node_attribute(lowering->node, entry->name))
      ob_lower_set_real(lowering, entry->name, (float)entry->value);
}

// Before opset 7 the second input broadcasts from a stated axis.
void ob_lower_binary(ob_lowering *lowering) {
  if (lowering->opset < 7 && ob_node_integer(lowering->node, "broadcast", 0))
    ob_lower_rename(lowering, "axis", "second_axis");
}

// Before opset 7 a vector has a slope per channel.
void ob_lower_prelu(ob_lowering *lowering) {
  const ob_tensor *slope = ob_lower_input(lowering, 1);
  if (lowering->opset < 7 && slope && slope->shape.rank == 1 && slope->shape.dims[0] > 1)
    ob_lower_set_integer(lowering, "second_axis", 1);
}

void ob_lower_to_bool(ob_lowering *lowering) {
  ob_lower_binary(lowering);
  ob_lower_set_type(lowering, 0, OB_BOOL);
}

void ob_lower_is_inf(ob_lowering *lowering) {
  static const char *const signs[] = {"detect_positive", "detect_negative"};
  for (size_t i = 0; i < OB_COUNT(signs); i++)
    ob_lower_set_integer(lowering, signs[i], ob_node_integer(lowering->node, signs[i], 1));
  ob_lower_to_bool(lowering);
}

void ob_lower_where(ob_lowering *lowering) {
  ob_lower_set_type_like(lowering, 0, 1);
}

void ob_lower_variadic(ob_lowering *lowering) {
  if (lowering->node->input_count == 2) lowering->node->kind = lowering->data;
}

void ob_lower_mod(ob_lowering *lowering) {
  if (ob_node_integer(lowering->node, "fmod", 0)) lowering->node->kind = "trunc_mod";
}

void ob_lower_pow(ob_lowering *lowering) {
  ob_lower_binary(lowering);
  const ob_tensor *base = ob_lower_input(lowering, 0);
  if (base && ob_dtype_is_integer(base->dtype)) lowering->node->kind = "integer_pow";
}

void ob_lower_bit_shift(ob_lowering *lowering) {
  const char *direction = ob_node_text(lowering->node, "direction", "");
  lowering->node->kind = strcmp(direction, "LEFT") == 0    ? "left_shift"
                         : strcmp(direction, "RIGHT") == 0 ? "right_shift"
                                                           : "";
  if (lowering->opset >= 28) ob_lower_set_text(lowering, "overshift", "fill");
}

// NaN unless the limit is a constant float, or left out.
static double constant_limit(const ob_lowering *lowering, int position, double fallback) {
  if (lowering->opset < 11)
    return ob_node_real(lowering->node, position == 1 ? "min" : "max", fallback);
  const ob_tensor *limit = ob_lower_input(lowering, position);
  if (!limit) return fallback;
  ob_array value = ob_tensor_array(limit);
  return value.data && ob_dtype_is_float(value.dtype) && ob_array_count(&value) == 1
             ? ob_array_real(&value, 0)
             : NAN;
}

void ob_lower_clip(ob_lowering *lowering) {
  static const struct {
    const char *kind;
    double low, high;
  } rectifiers[] = {
      {"relu", 0, INFINITY}, {"relu6", 0, 6}, {"relu_n1_to_1", -1, 1}, {"relu_0_to_1", 0, 1}};
  double low = constant_limit(lowering, 1, -INFINITY), high = constant_limit(lowering, 2, INFINITY);
  if (lowering->opset < 11)
    OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_scalar(lowering, OB_FLOAT32, low),
                      ob_link_scalar(lowering, OB_FLOAT32, high));
  for (size_t i = 0; i < OB_COUNT(rectifiers); i++) {
    if (low != rectifiers[i].low || high != rectifiers[i].high) continue;
    lowering->node->kind = rectifiers[i].kind;
    OB_LOWER_OPERANDS(lowering, ob_link_input(0));
  }
}

void ob_lower_gelu(ob_lowering *lowering) {
  const char *form = ob_node_text(lowering->node, "approximate", "none");
  bool is_tanh = strcmp(form, "tanh") == 0;
  if (!is_tanh && strcmp(form, "none") != 0) lowering->node->kind = "";
  ob_lower_set_integer(lowering, "approximate", is_tanh);
}

void ob_lower_fast_gelu(ob_lowering *lowering) {
  if (ob_lower_input(lowering, 1)) lowering->node->kind = "bias_gelu";
  ob_lower_set_integer(lowering, "approximate", true);
}

void ob_lower_softmax_axis(ob_lowering *lowering, int64_t opset) {
  bool flattens = opset < 13;
  ob_lower_set_integer(lowering, "axis",
                       ob_node_integer(lowering->node, "axis", flattens ? 1 : -1));
  ob_lower_set_integer(lowering, "flattens", flattens);
}

void ob_lower_softmax(ob_lowering *lowering) {
  ob_lower_softmax_axis(lowering, lowering->opset);
}

void ob_lower_bias_softmax(ob_lowering *lowering) {
  ob_lower_softmax_axis(lowering, 1);
}
