// Ops that make a tensor, report its shape or give it another.
#include "formats/onnx/movement/lowerings.h"

ob_link ob_link_list(ob_lowering *lowering, int input, const char *attribute) {
  const ob_attribute *list = ob_node_attribute(lowering->node, attribute);
  if (list && list->type == OB_ATTRIBUTE_INTEGERS)
    return ob_link_integers(lowering, list->integers, list->count);
  return ob_link_input(ob_lower_input(lowering, input) ? input : OB_ABSENT);
}

ob_link ob_link_axis(ob_lowering *lowering, int64_t fallback) {
  int64_t axis = ob_node_integer(lowering->node, "axis", fallback);
  ob_lower_rename(lowering, "axis", "stated_axis"); // so that nothing takes it for the one in use
  return ob_link_integers(lowering, &axis, 1);
}

void ob_lower_constant_of_shape(ob_lowering *lowering) {
  const ob_attribute *value = ob_node_attribute(lowering->node, "value");
  ob_link element = ob_link_scalar(lowering, OB_FLOAT32, 0);
  if (value && value->type == OB_ATTRIBUTE_TENSOR) element.constant = value->tensor;
  ob_lower_set_type(lowering, 0, element.constant->dtype);
  if (lowering->node->output_count)
    lowering->tensors[lowering->node->outputs[0]].bits = element.constant->bits;
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), element);
}

void ob_lower_dropout(ob_lowering *lowering) {
  if (lowering->opset >= 10) ob_lower_set_type(lowering, 1, OB_BOOL);
  if (lowering->opset < 12) ob_lower_set_text(lowering, "mask", "unspecified");
}

void ob_lower_to_int64(ob_lowering *lowering) {
  ob_lower_set_type(lowering, 0, OB_INT64);
}

void ob_lower_reshape(ob_lowering *lowering) {
  if (!ob_node_integer(lowering->node, "allowzero", 0))
    ob_lower_set_text(lowering, "zero_dims", "copied");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_list(lowering, 1, "shape"));
}

void ob_lower_with_axes(ob_lowering *lowering) {
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_list(lowering, 1, "axes"));
}

void ob_lower_transpose(ob_lowering *lowering) {
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_list(lowering, OB_ABSENT, "perm"));
}

void ob_lower_expand(ob_lowering *lowering) {
  ob_lower_set_text(lowering, "broadcast", "both_ways");
}

void ob_lower_non_zero(ob_lowering *lowering) {
  ob_lower_to_int64(lowering);
  ob_lower_set_text(lowering, "coordinates", "in_columns");
}

void ob_lower_one_hot(ob_lowering *lowering) {
  ob_lower_set_type_like(lowering, 0, 2);
  if (lowering->opset >= 11) ob_lower_indexed(lowering);
}

void ob_lower_range(ob_lowering *lowering) {
  const ob_tensor *start = ob_lower_input(lowering, 0);
  if (start && ob_dtype_is_float(start->dtype)) lowering->node->kind = "float_range";
  ob_lower_set_text(lowering, "wrong_way", "empty");
  if (ob_node_integer(lowering->node, "stash_type", OB_ONNX_FLOAT) == OB_ONNX_FLOAT)
    ob_lower_set_text(lowering, "short_floats", "widened");
}

void ob_lower_blocks(ob_lowering *lowering) {
  ob_lower_rename(lowering, "blocksize", "block_size");
  ob_lower_set_text(lowering, "layout", "channels_first");
  ob_lower_set_text(lowering, "mode", ob_node_text(lowering->node, "mode", "DCR"));
}

void ob_lower_reverse_sequence(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "seq_dim", ob_node_integer(lowering->node, "time_axis", 0));
  ob_lower_set_integer(lowering, "batch_dim", ob_node_integer(lowering->node, "batch_axis", 1));
}
