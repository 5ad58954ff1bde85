#include "formats/onnx/sequence/lowerings.h"

// The outputs have the types of the first callee's, after its `leading` ones.
static void take_callee_types(ob_lowering *lowering, size_t leading) {
  const ob_node *node = lowering->node;
  if (node->callee_count == 0) return;
  const ob_graph *callee = &lowering->graphs[node->callees[0]];
  for (size_t i = 0; i < node->output_count && leading + i < callee->output_count; i++) {
    const ob_tensor *given = &callee->tensors[callee->outputs[leading + i]];
    ob_lower_set_type(lowering, i, given->dtype);
    lowering->tensors[node->outputs[i]].bits = given->bits;
  }
}

static void lower_if(ob_lowering *lowering) {
  take_callee_types(lowering, 0);
}

// The limit and the condition keep their places when the file leaves them out.
static void lower_loop(ob_lowering *lowering) {
  take_callee_types(lowering, 1);
  size_t own = lowering->node->input_count - lowering->capture_count;
  size_t missing = own < 2 ? 2 - own : 0, count = lowering->node->input_count + missing;
  ob_lower_set_integer(lowering, "carried", (int64_t)(own + missing - 2));
  for (size_t i = 0; i + 2 < own && i < lowering->node->output_count; i++)
    lowering->element_types[lowering->node->outputs[i]] =
        ob_lower_element_type(lowering, (int)i + 2);
  if (!missing) return;
  ob_link *links = OB_NEW(lowering->arena, ob_link, count);
  for (size_t i = 0; i < count; i++)
    links[i] = ob_link_input(i < own ? (int)i : i < 2 ? OB_ABSENT : (int)(i - missing));
  ob_lower_set_operands(lowering, links, count);
}

static void lower_scan(ob_lowering *lowering) {
  take_callee_types(lowering, 0);
  int64_t own = (int64_t)(lowering->node->input_count - lowering->capture_count);
  int64_t scanned = ob_node_integer(lowering->node, "num_scan_inputs", 0);
  ob_lower_set_integer(lowering, "carried", scanned > 0 ? own - scanned : -1);
  if (lowering->opset < 9) lowering->node->kind = ""; // it has a batch axis and lengths
}

static void lower_suppression(ob_lowering *lowering) {
  ob_lower_set_type(lowering, 0, OB_INT64);
}

const ob_onnx_op ob_onnx_sequence_ops[] = {
    {"If", "if", lower_if},
    {"Loop", "loop", lower_loop},
    {"Scan", "scan", lower_scan},

    {"RNN", "rnn_layer"},
    {"GRU", "gru_layer"},
    {"LSTM", "lstm_layer"},
    {"com.microsoft:DynamicQuantizeLSTM", "lstm_layer"},

    {"NonMaxSuppression", "non_max_suppression", lower_suppression},

    {"BatchNormalization", "batch_norm", ob_lower_batch_norm},
    {"InstanceNormalization", "instance_norm", ob_lower_instance_norm},
    {"GroupNormalization", "group_norm", ob_lower_group_norm},
    {"LayerNormalization", "layer_norm", ob_lower_layer_norm},
    {"RMSNormalization", "rms_norm", ob_lower_layer_norm},
    {"SimplifiedLayerNormalization", "rms_norm", ob_lower_layer_norm},
    {"MeanVarianceNormalization", "mean_variance_norm", ob_lower_mean_variance_norm},
    {"LpNormalization", "l2_normalization", ob_lower_lp_norm},
    {"LRN", "local_response_normalization", ob_lower_lrn},
    {"com.microsoft:LayerNormalization", "layer_norm", ob_lower_layer_norm},
    {"com.microsoft:SimplifiedLayerNormalization", "rms_norm", ob_lower_layer_norm},
    {"com.microsoft:SkipLayerNormalization", "layer_norm", ob_lower_skip_layer_norm},
    {"com.microsoft:SkipSimplifiedLayerNormalization", "rms_norm", ob_lower_skip_rms_norm},
    {"com.microsoft:EmbedLayerNormalization", "embed_layer_norm", ob_lower_embed_layer_norm},
    {"com.microsoft:GroupNorm", "group_norm", ob_lower_fused_group_norm},
    {0},
};
