// Ops that reduce or rank along axes.
#include "formats/onnx/movement/lowerings.h"

static void keep_dims(ob_lowering *lowering) {
  ob_lower_rename(lowering, "keepdims", "keep_dims");
  ob_lower_set_integer(lowering, "keep_dims", ob_node_integer(lowering->node, "keep_dims", 1));
}

static void reduce(ob_lowering *lowering, ob_link values, int axes_input) {
  ob_link axes = ob_link_list(lowering, axes_input, "axes");
  if (!axes.constant && axes.input == OB_ABSENT) axes = ob_link_integers(lowering, NULL, 0);
  if (!ob_node_integer(lowering->node, "noop_with_empty_axes", 0))
    ob_lower_set_text(lowering, "empty_axes", "all");
  ob_lower_set_text(lowering, "identity", "infinite");
  ob_lower_set_text(lowering, "overflow", "unspecified");
  keep_dims(lowering);
  OB_LOWER_OPERANDS(lowering, values, axes);
}

void ob_lower_reduction(ob_lowering *lowering) {
  reduce(lowering, ob_link_input(0), 1);
}

void ob_lower_quantized_mean(ob_lowering *lowering) {
  reduce(lowering, ob_link_quantized(0, 1, 2, 0), OB_ABSENT);
  ob_lower_set_result(lowering, 0, ob_link_quantized(OB_ABSENT, 3, 4, 0));
}

void ob_lower_scan(ob_lowering *lowering) {
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_axis(lowering, 0));
}

void ob_lower_arg_extreme(ob_lowering *lowering) {
  ob_lower_to_int64(lowering);
  keep_dims(lowering);
  ob_lower_scan(lowering);
}

void ob_lower_top_k(ob_lowering *lowering) {
  ob_lower_set_type(lowering, 1, OB_INT64);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_list(lowering, 1, "k"));
}

void ob_lower_unique(ob_lowering *lowering) {
  for (size_t i = 1; i < lowering->node->output_count; i++)
    ob_lower_set_type(lowering, i, OB_INT64);
  ob_lower_set_integer(lowering, "sorted", ob_node_integer(lowering->node, "sorted", 1));
  ob_lower_set_text(lowering, "results", "all");
}
