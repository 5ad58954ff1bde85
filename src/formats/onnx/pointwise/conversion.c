// Casts, quantisation, and ONNX Runtime's ops on quantised values.
#include "formats/onnx/pointwise/lowerings.h"

static const ob_tensor *first_output(const ob_lowering *lowering) {
  const ob_node *node = lowering->node;
  return node->output_count && node->outputs[0] != OB_ABSENT ? &lowering->tensors[node->outputs[0]]
                                                             : NULL;
}

static bool is_float(const ob_tensor *tensor) {
  return tensor && ob_dtype_is_float(tensor->dtype);
}

void ob_lower_cast(ob_lowering *lowering) {
  ob_lower_set_type_code(lowering, 0, ob_node_integer(lowering->node, "to", 0));
}

void ob_lower_cast_like(ob_lowering *lowering) {
  ob_lower_set_type_like(lowering, 0, 1);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0));
}

// Values of less than a byte are held sign-extended, so among integers the wrapping cast serves.
void ob_lower_bit_cast(ob_lowering *lowering) {
  ob_lower_cast(lowering);
  const ob_tensor *from = ob_lower_input(lowering, 0), *to = first_output(lowering);
  bool is_same_width = from && to && from->bits == to->bits &&
                       ob_dtypes[from->dtype].size == ob_dtypes[to->dtype].size;
  if (!is_same_width)
    lowering->node->kind = "";
  else if (from->bits && (from->dtype == OB_INT8 || to->dtype == OB_INT8))
    lowering->node->kind = is_float(from) || is_float(to) ? "" : "cast";
}

static ob_link linear_link(const ob_lowering *lowering, int input) {
  int64_t axis = ob_node_integer(lowering->node, "axis", 1);
  ob_link link = ob_link_quantized(
      input, 1, 2, axis >= -OB_MAX_RANK && axis < OB_MAX_RANK ? (int)axis : OB_MAX_RANK);
  link.block_size = ob_node_integer(lowering->node, "block_size", 0);
  link.takes_negative_scales = true;
  return link;
}

void ob_lower_quantize(ob_lowering *lowering) {
  int64_t stated = ob_node_integer(lowering->node, "output_dtype", 0);
  ob_lower_set_type(lowering, 0, OB_UINT8);
  if (stated) ob_lower_set_type_code(lowering, 0, stated);
  ob_lower_set_type_like(lowering, 0, 2);
  const ob_tensor *scale = ob_lower_input(lowering, 1);
  int64_t precision = ob_node_integer(lowering->node, "precision", 0);
  ob_dtype division = precision ? ob_onnx_dtype(precision, NULL)
                      : scale   ? scale->dtype
                                : OB_FLOAT32;
  ob_lower_set_text(lowering, "precision", ob_dtypes[division].name);
  if (is_float(first_output(lowering))) {
    lowering->node->kind = "quantize_float";
    return;
  }
  ob_lower_set_text(lowering, "ties", "even");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0));
  ob_lower_set_result(lowering, 0, linear_link(lowering, OB_ABSENT));
}

void ob_lower_dequantize(ob_lowering *lowering) {
  int64_t stated = ob_node_integer(lowering->node, "output_dtype", 0);
  ob_lower_set_type_like(lowering, 0, 1);
  if (stated) ob_lower_set_type_code(lowering, 0, stated);
  if (is_float(ob_lower_input(lowering, 0)))
    lowering->node->kind = "dequantize_float";
  else
    OB_LOWER_OPERANDS(lowering, linear_link(lowering, 0));
}

void ob_lower_dynamic_quantize(ob_lowering *lowering) {
  ob_lower_set_type(lowering, 0, OB_UINT8);
  ob_lower_set_type(lowering, 1, OB_FLOAT32);
  ob_lower_set_type(lowering, 2, OB_UINT8);
}

void ob_lower_packing(ob_lowering *lowering) {
  ob_lower_set_type_code(lowering, 0,
                         ob_node_integer(lowering->node, "output_type", OB_ONNX_UINT8));
  int64_t bits = ob_node_integer(lowering->node, "bits", 0);
  if (bits < 1 || bits > 8) return;
  ob_lower_set_integer(lowering, "radix", 1 << bits);
  ob_lower_set_integer(lowering, "group_size", 1);
}

void ob_lower_dequantize_packed(ob_lowering *lowering) {
  ob_lower_set_type_code(lowering, 0,
                         ob_node_integer(lowering->node, "output_dtype", OB_ONNX_FLOAT));
}

// A value that its scale and its zero point follow.
static ob_link triple(int input) {
  return ob_link_quantized(input, input + 1, input + 2, 0);
}

static void set_result(ob_lowering *lowering, int scale) {
  ob_lower_set_result(lowering, 0, ob_link_quantized(OB_ABSENT, scale, scale + 1, 0));
}

void ob_lower_qlinear_unary(ob_lowering *lowering) {
  ob_lower_defaults(lowering);
  OB_LOWER_OPERANDS(lowering, triple(0));
  set_result(lowering, 3);
}

void ob_lower_qlinear_binary(ob_lowering *lowering) {
  OB_LOWER_OPERANDS(lowering, triple(0), triple(3));
  set_result(lowering, 6);
}

void ob_lower_qlinear_where(ob_lowering *lowering) {
  ob_lower_where(lowering);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), triple(1), triple(4));
  set_result(lowering, 7);
}

// ONNX Runtime fills in the schema's default axis before its kernel looks at the opset.
void ob_lower_qlinear_softmax(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "axis", ob_node_integer(lowering->node, "axis", -1));
  ob_lower_softmax_axis(lowering, ob_node_integer(lowering->node, "opset", 13));
  ob_lower_qlinear_unary(lowering);
}
