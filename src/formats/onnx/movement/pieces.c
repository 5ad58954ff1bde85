// Ops that cut, join, surround or index tensors.
#include <string.h>

#include "formats/onnx/movement/lowerings.h"

static bool is_given(ob_link link) {
  return link.constant || link.input != OB_ABSENT;
}

// Only before opset 4 may the axis be left out.
void ob_lower_concat(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "axis", ob_node_integer(lowering->node, "axis", 1));
}

void ob_lower_split(ob_lowering *lowering) {
  ob_link sizes = ob_link_list(lowering, 1, "split"), axis = ob_link_axis(lowering, 0);
  if (is_given(sizes)) {
    lowering->node->kind = "split_v";
    OB_LOWER_OPERANDS(lowering, ob_link_input(0), sizes, axis);
    return;
  }
  if (lowering->opset >= 18) ob_lower_set_text(lowering, "last_piece", "smaller");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), axis);
}

void ob_lower_slice(ob_lowering *lowering) {
  ob_link steps =
      ob_lower_input(lowering, 4) ? ob_link_input(4) : ob_link_scalar(lowering, OB_INT64, 1);
  ob_lower_set_text(lowering, "backward_start", "inside");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_list(lowering, 1, "starts"),
                    ob_link_list(lowering, 2, "ends"), steps, ob_link_list(lowering, 3, "axes"));
}

// Constant amounts for every axis become the pairs that the kind takes by default.
static ob_link link_amounts(ob_lowering *lowering) {
  ob_link amounts = ob_link_list(lowering, 1, "pads");
  const ob_tensor *tensor = amounts.constant ? amounts.constant : ob_lower_input(lowering, 1);
  bool is_known =
      tensor && tensor->data && tensor->dtype == OB_INT64 && !ob_lower_input(lowering, 3);
  size_t count = is_known ? ob_shape_count(&tensor->shape) : 0;
  int64_t pairs[2 * OB_MAX_RANK];
  if (!is_known || count % 2 || count > OB_COUNT(pairs)) {
    ob_lower_set_text(lowering, "amounts", "begins_then_ends");
    return amounts;
  }
  for (size_t i = 0; i < count; i++)
    pairs[i] = ((const int64_t *)tensor->data)[i % 2 * (count / 2) + i / 2];
  return ob_link_integers(lowering, pairs, count);
}

void ob_lower_pad(ob_lowering *lowering) {
  const ob_tensor *input = ob_lower_input(lowering, 0);
  ob_link value = ob_link_input(2);
  if (input && ob_node_attribute(lowering->node, "value"))
    value = ob_link_scalar(lowering, input->dtype, ob_node_real(lowering->node, "value", 0));
  if (strcmp(ob_node_text(lowering->node, "mode", "constant"), "constant") != 0) {
    lowering->node->kind = "mirror_pad";
    value = ob_link_input(OB_ABSENT);
  }
  ob_lower_set_text(lowering, "amount_limits", "none");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), link_amounts(lowering), value, ob_link_input(3));
}

void ob_lower_center_crop_pad(ob_lowering *lowering) {
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(1),
                    ob_link_list(lowering, OB_ABSENT, "axes"));
}

void ob_lower_indexed(ob_lowering *lowering) {
  ob_lower_set_text(lowering, "negative_indices", "from_end");
  ob_lower_set_text(lowering, "identity", "infinite");
}

void ob_lower_gather_blocks(ob_lowering *lowering) {
  ob_lower_set_type_like(lowering, 0, 2);
}

// The result's scale and zero point, then the values, scale and zero point of each part.
void ob_lower_quantized_concat(ob_lowering *lowering) {
  size_t count = lowering->node->input_count / 3;
  ob_link *parts = OB_NEW(lowering->arena, ob_link, count);
  for (int i = 0; (size_t)i < count; i++)
    parts[i] = ob_link_quantized(3 * i + 2, 3 * i + 3, 3 * i + 4, 0);
  ob_lower_set_operands(lowering, parts, count);
  ob_lower_set_type_like(lowering, 0, 2);
  ob_lower_set_result(lowering, 0, ob_link_quantized(OB_ABSENT, 0, 1, 0));
}
