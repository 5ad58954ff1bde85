// Matrix products.
#include "formats/onnx/linear/lowerings.h"

void ob_lower_gemm(ob_lowering *lowering) {
  ob_lower_mark_dequantized(lowering);
  ob_lower_set_integer(lowering, "adj_x", ob_node_integer(lowering->node, "transA", 0));
  ob_lower_set_integer(lowering, "adj_y", ob_node_integer(lowering->node, "transB", 0));
  ob_lower_rename(lowering, "transBatchA", "rotate_x");
  ob_lower_rename(lowering, "transBatchB", "rotate_y");
}

void ob_lower_fused_gemm(ob_lowering *lowering) {
  ob_lower_gemm(lowering);
  ob_lower_fused_activation(lowering);
}

void ob_lower_quantized_product(ob_lowering *lowering) {
  ob_lower_gemm(lowering);
  ob_lower_link_quantized(lowering, ob_node_integer(lowering->node, "adj_x", 0) ? -1 : -2,
                          ob_node_integer(lowering->node, "adj_y", 0) ? -2 : -1);
}

void ob_lower_dynamic_product(ob_lowering *lowering) {
  ob_lower_quantized_product(lowering);
  ob_lower_set_integer(lowering, "quantizes_input", 1);
}

void ob_lower_packed_product(ob_lowering *lowering) {
  enum { INT8_ACCURACY = 4 };
  const ob_node *node = lowering->node;
  if (ob_node_integer(node, "weight_prepacked", 0)) lowering->node->kind = "";
  ob_lower_rename(lowering, "K", "depth");
  ob_lower_rename(lowering, "N", "columns");
  ob_lower_set_integer(lowering, "adj_y", 1);
  ob_lower_set_integer(lowering, "may_quantize_input",
                       ob_node_integer(node, "accuracy_level", 0) == INT8_ACCURACY);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(1), ob_link_input(5),
                    ob_link_input(2), ob_link_input(3), ob_link_input(4));
}
