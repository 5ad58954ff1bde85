#include "analysis/quant/roles.h"

#include <string.h>

static bool is_among(const ob_node *node, const char *const *kinds) {
  while (*kinds && !ob_kind_is(node, *kinds)) kinds++;
  return *kinds != NULL;
}

#define IS_AMONG(node, ...) is_among(node, (const char *const[]){__VA_ARGS__, NULL})

bool ob_kind_is(const ob_node *node, const char *kind) {
  return strcmp(node->kind, kind) == 0;
}

bool ob_kind_encodes(const ob_node *node) {
  return IS_AMONG(node, "quantize", "quantize_float");
}

bool ob_kind_decodes(const ob_node *node) {
  return IS_AMONG(node, "dequantize", "dequantize_float");
}

bool ob_kind_converts(const ob_node *node) {
  return ob_kind_encodes(node) || ob_kind_decodes(node) ||
         IS_AMONG(node, "dynamic_quantize", "cast");
}

bool ob_kind_reshapes(const ob_node *node) {
  return IS_AMONG(node, "reshape", "squeeze", "flatten", "identity", "dropout", "expand_dims");
}

bool ob_kind_moves(const ob_node *node) {
  return ob_kind_reshapes(node) ||
         IS_AMONG(node, "transpose", "broadcast_to", "tile", "reverse_v2", "pad", "mirror_pad",
                  "space_to_depth", "depth_to_space", "space_to_batch_nd", "batch_to_space_nd",
                  "slice", "strided_slice", "split", "split_v", "unpack", "concatenation", "pack",
                  "gather", "gather_nd", "gather_elements", "embedding_lookup", "max_pool_2d",
                  "reduce_max", "reduce_min", "resize_nearest_neighbor");
}

bool ob_kind_clamps(const ob_node *node) {
  return IS_AMONG(node, "relu", "relu6", "relu_n1_to_1", "relu_0_to_1", "clip", "minimum",
                  "maximum", "minimum_n", "maximum_n");
}

bool ob_kind_is_affine(const ob_node *node) {
  return IS_AMONG(node, "add", "sub", "mul");
}

bool ob_kind_is_weighted(const ob_node *node) {
  return IS_AMONG(node, "conv_2d", "depthwise_conv_2d", "transpose_conv", "conv_3d",
                  "conv_3d_transpose", "fully_connected", "batch_matmul", "packed_matmul", "svdf",
                  "rnn", "unidirectional_sequence_rnn", "bidirectional_sequence_rnn", "lstm",
                  "unidirectional_sequence_lstm", "bidirectional_sequence_lstm", "rnn_layer",
                  "gru_layer", "lstm_layer");
}

int ob_weights_axis(const ob_node *node, int rank) {
  if (rank < 2) return -1;
  if (IS_AMONG(node, "conv_2d", "fully_connected")) return 0;
  if (IS_AMONG(node, "depthwise_conv_2d", "conv_3d")) return rank - 1;
  if (ob_kind_is(node, "conv_3d_transpose")) return rank - 2;
  if (ob_kind_is(node, "transpose_conv")) return ob_node_integer(node, "channels_first", 0) != 0;
  if (ob_kind_is(node, "batch_matmul")) return rank - 1 - (ob_node_integer(node, "adj_y", 0) != 0);
  return -1;
}
