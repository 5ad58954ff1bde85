#include "formats/onnx/lower.h"

static bool has_input_from(const ob_lowering *lowering, int first, int end) {
  for (int i = first; i < end; i++)
    if (ob_lower_input(lowering, i)) return true;
  return false;
}

static void lower_attention(ob_lowering *lowering) {
  ob_lower_set_type_like(lowering, 2, 2);
  int64_t code = ob_node_integer(lowering->node, "softmax_precision", 0);
  if (code) ob_lower_set_text(lowering, "softmax_type", ob_dtypes[ob_onnx_dtype(code, NULL)].name);
}

static void lower_flex_attention(ob_lowering *lowering) {
  ob_node *node = lowering->node;
  if (node->callee_count == 2 || ob_node_attribute(node, "prob_mod"))
    ob_lower_set_integer(lowering, "modifies_weights", 1);
  else if (node->callee_count && !ob_node_attribute(node, "score_mod"))
    node->kind = "";
}

static void lower_linear_attention(ob_lowering *lowering) {
  enum { PAST = 3 };
  ob_lower_set_type_like(lowering, 1, PAST);
  ob_lower_set_type_like(lowering, 2, PAST);
  if (ob_node_integer(lowering->node, "state_window", 0)) lowering->node->kind = "";
}

static void lower_fused_rotary(ob_lowering *lowering) {
  if (ob_node_integer(lowering->node, "is_packed_batching", 0)) lowering->node->kind = "";
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(2), ob_link_input(3),
                    ob_link_input(1));
}

static void lower_projected_attention(ob_lowering *lowering) {
  ob_node *node = lowering->node;
  ob_lower_rename(lowering, "unidirectional", "is_causal");
  if (ob_node_integer(node, "do_rotary", 0) ||
      ob_node_integer(node, "past_present_share_buffer", 0))
    node->kind = "";
}

static void lower_quantized_attention(ob_lowering *lowering) {
  enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
  lower_projected_attention(lowering);
  ob_lower_set_type_like(lowering, 0, BIAS);
  ob_lower_set_type_like(lowering, 1, BIAS);
  ob_lower_set_integer(lowering, "integer_sums", 1);
  OB_LOWER_OPERANDS(lowering, ob_link_quantized(INPUT, INPUT_SCALE, INPUT_ZERO, 0),
                    ob_link_quantized(WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO, 1), ob_link_input(BIAS),
                    ob_link_input(MASK), ob_link_input(PAST));
}

static void lower_multi_head_attention(ob_lowering *lowering) {
  enum { SHARED_LENGTH = 8, INPUT_END = 10, OUTPUTS_BEFORE_SCORES = 3 };
  ob_lower_rename(lowering, "unidirectional", "is_causal");
  if (has_input_from(lowering, SHARED_LENGTH, INPUT_END) ||
      lowering->node->output_count > OUTPUTS_BEFORE_SCORES)
    lowering->node->kind = "";
}

static void lower_group_query_attention(ob_lowering *lowering) {
  enum { PAST_KEYS = 3, PAST_VALUES, CACHE_SCALES = 12, NORM_END = 16, OUTPUTS_BEFORE_SCORES = 3 };
  ob_node *node = lowering->node;
  ob_lower_set_type_like(lowering, 1, PAST_KEYS);
  ob_lower_set_type_like(lowering, 2, PAST_VALUES);
  if (has_input_from(lowering, CACHE_SCALES, NORM_END) ||
      node->output_count > OUTPUTS_BEFORE_SCORES ||
      ob_node_integer(node, "sliding_window_cache", 0))
    node->kind = "";
}

const ob_onnx_op ob_onnx_transformer_ops[] = {
    {"Attention", "attention", lower_attention},
    {"RotaryEmbedding", "rotary_embedding"},
    {"LinearAttention", "linear_attention", lower_linear_attention},
    {"ai.onnx.preview:FlexAttention", "flex_attention", lower_flex_attention},
    {"com.microsoft:Attention", "projected_attention", lower_projected_attention},
    {"com.microsoft:QAttention", "projected_attention", lower_quantized_attention},
    {"com.microsoft:MultiHeadAttention", "multi_head_attention", lower_multi_head_attention},
    {"com.microsoft:GroupQueryAttention", "group_query_attention", lower_group_query_attention},
    {"com.microsoft:LinearAttention", "linear_attention", lower_linear_attention},
    {"com.microsoft:RotaryEmbedding", "rotary_embedding", lower_fused_rotary},
    {0},
};
