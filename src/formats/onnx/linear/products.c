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
