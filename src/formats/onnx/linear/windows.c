// Convolutions and pools.
#include <string.h>

#include "formats/onnx/linear/lowerings.h"

static void lower_window(ob_lowering *lowering) {
  static const char *const modes[][2] = {{"NOTSET", "explicit"},
                                         {"", "explicit"},
                                         {"VALID", "valid"},
                                         {"SAME_UPPER", "same"},
                                         {"SAME_LOWER", "same_lower"}};
  const char *mode = ob_node_text(lowering->node, "auto_pad", "");
  ob_lower_set_text(lowering, "padding", "unknown");
  for (size_t i = 0; i < OB_COUNT(modes); i++)
    if (strcmp(mode, modes[i][0]) == 0) ob_lower_set_text(lowering, "padding", modes[i][1]);
  ob_lower_set_integer(lowering, "channels_first",
                       !ob_node_integer(lowering->node, "channels_last", 0));
  ob_lower_mark_dequantized(lowering);
}

void ob_lower_conv(ob_lowering *lowering) {
  lower_window(lowering);
  ob_lower_set_integer(lowering, "taps_last", 1);
  ob_lower_set_integer(lowering, "groups", ob_node_integer(lowering->node, "group", 1));
}

void ob_lower_conv_transpose(ob_lowering *lowering) {
  ob_lower_conv(lowering);
  const ob_node *node = lowering->node;
  if (!ob_node_attribute(node, "output_padding"))
    ob_lower_set_integer(lowering, "output_padding", 0);
  const ob_attribute *lengths = ob_node_attribute(node, "output_shape");
  if (!lengths || lengths->type != OB_ATTRIBUTE_INTEGERS) return;
  // The pads then follow from the lengths.
  if (strcmp(ob_node_text(node, "padding", ""), "same") != 0)
    ob_lower_set_text(lowering, "padding", "same_lower");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(1), ob_link_input(2),
                    ob_link_integers(lowering, lengths->integers, lengths->count));
}

void ob_lower_quantized_conv(ob_lowering *lowering) {
  ob_lower_conv(lowering);
  ob_lower_link_quantized(lowering, 1, 0);
}

void ob_lower_fused_conv(ob_lowering *lowering) {
  ob_lower_conv(lowering);
  ob_lower_fused_activation(lowering);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(1), ob_link_input(2),
                    ob_link_input(OB_ABSENT), ob_link_input(3));
}

void ob_lower_deform_conv(ob_lowering *lowering) {
  ob_lower_conv(lowering);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(1), ob_link_input(3),
                    ob_link_input(2), ob_link_input(4));
}

void ob_lower_causal_conv(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "channels_first", 1);
  ob_lower_set_integer(lowering, "taps_last", 1);
  ob_lower_set_text(lowering, "padding", "valid");
  ob_lower_rename(lowering, "dilation", "dilations");
  ob_lower_fused_activation(lowering);
}

void ob_lower_pool(ob_lowering *lowering) {
  const ob_node *node = lowering->node;
  lower_window(lowering);
  if (ob_node_attribute(node, "kernel_shape"))
    ob_lower_rename(lowering, "kernel_shape", "window");
  else if (strstr(node->op, "Global"))
    ob_lower_set_integer(lowering, "global", 1);
  if (ob_node_attribute(node, "p"))
    ob_lower_set_real(lowering, "power", ob_node_real(node, "p", 2));
  ob_lower_set_type(lowering, 1, OB_INT64);
}

void ob_lower_nhwc_pool(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "channels_last", 1);
  ob_lower_pool(lowering);
}

void ob_lower_quantized_pool(ob_lowering *lowering) {
  ob_lower_pool(lowering);
  OB_LOWER_OPERANDS(lowering, ob_link_quantized(0, 1, 2, 1));
  ob_lower_set_result(lowering, 0, ob_link_quantized(OB_ABSENT, 3, 4, 1));
}
