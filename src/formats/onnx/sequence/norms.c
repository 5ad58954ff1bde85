// Normalisations. Their operands are in the order of oracle/sequence/norm.h.
#include "formats/onnx/sequence/lowerings.h"

#define USUAL_EPSILON 1e-5F
#define FUSED_EPSILON 1e-12F

// States an option that the file leaves at its default, so that hypotheses can vary it.
static void state_default(ob_lowering *lowering, const char *name, double fallback) {
  ob_lower_set_real(lowering, name, ob_node_real(lowering->node, name, fallback));
}

// Only doubles have digits to lose to the type in which statistics are taken.
static void lower_stash(ob_lowering *lowering) {
  const ob_tensor *input = ob_lower_input(lowering, 0);
  int64_t stash = ob_node_integer(lowering->node, "stash_type", OB_ONNX_FLOAT);
  if (input && input->dtype == OB_FLOAT64 && stash != OB_ONNX_DOUBLE)
    ob_lower_set_integer(lowering, "float32_statistics", 1);
  state_default(lowering, "epsilon", USUAL_EPSILON);
  for (size_t i = 1; i < lowering->node->output_count; i++)
    ob_lower_set_type_code(lowering, i, stash);
}

void ob_lower_layer_norm(ob_lowering *lowering) {
  lower_stash(lowering);
  ob_lower_set_type_like(lowering, 0, 1);
}

void ob_lower_skip_layer_norm(ob_lowering *lowering) {
  state_default(lowering, "epsilon", FUSED_EPSILON);
  ob_lower_set_type(lowering, 1, OB_FLOAT32);
  ob_lower_set_type(lowering, 2, OB_FLOAT32);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(2), ob_link_input(3),
                    ob_link_input(1), ob_link_input(4));
}

void ob_lower_skip_rms_norm(ob_lowering *lowering) {
  ob_lower_skip_layer_norm(lowering);
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(2), ob_link_input(OB_ABSENT),
                    ob_link_input(1), ob_link_input(3));
}

void ob_lower_embed_layer_norm(ob_lowering *lowering) {
  enum { IDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, GAIN, SHIFT, MASK, POSITIONS };
  state_default(lowering, "epsilon", FUSED_EPSILON);
  ob_lower_set_type_like(lowering, 0, WORD_TABLE);
  ob_lower_set_type(lowering, 1, OB_INT32);
  ob_lower_set_type_like(lowering, 2, WORD_TABLE);
  OB_LOWER_OPERANDS(lowering, ob_link_input(IDS), ob_link_input(GAIN), ob_link_input(SHIFT),
                    ob_link_input(WORD_TABLE), ob_link_input(POSITIONS),
                    ob_link_input(POSITION_TABLE), ob_link_input(SEGMENTS),
                    ob_link_input(SEGMENT_TABLE), ob_link_input(MASK));
}

void ob_lower_batch_norm(ob_lowering *lowering) {
  enum { MEAN = 3 };
  ob_node *node = lowering->node;
  state_default(lowering, "epsilon", USUAL_EPSILON);
  for (size_t i = 1; i < node->output_count; i++) ob_lower_set_type_like(lowering, i, MEAN);
  if (node->output_count > 1 || ob_node_integer(node, "training_mode", 0)) node->kind = "";
}

void ob_lower_instance_norm(ob_lowering *lowering) {
  state_default(lowering, "epsilon", USUAL_EPSILON);
}

void ob_lower_group_norm(ob_lowering *lowering) {
  lower_stash(lowering);
  ob_lower_rename(lowering, "num_groups", "groups");
}

void ob_lower_fused_group_norm(ob_lowering *lowering) {
  state_default(lowering, "epsilon", USUAL_EPSILON);
  ob_lower_rename(lowering, "activation", "swish");
  ob_lower_set_integer(lowering, "channels_last",
                       ob_node_integer(lowering->node, "channels_last", 1));
}

void ob_lower_mean_variance_norm(ob_lowering *lowering) {
  state_default(lowering, "epsilon", 1e-9F);
  if (!ob_node_attribute(lowering->node, "axes"))
    ob_lower_set_integers(lowering, "axes", (const int64_t[]){0, 2, 3}, 3);
  if (lowering->opset < 9) lowering->node->kind = ""; // an experimental op with other options
}

void ob_lower_lp_norm(ob_lowering *lowering) {
  ob_lower_set_integer(lowering, "p", ob_node_integer(lowering->node, "p", 2));
  ob_lower_set_real(lowering, "smallest_norm", 0);
}

void ob_lower_lrn(ob_lowering *lowering) {
  const ob_node *node = lowering->node;
  int64_t size = ob_node_integer(node, "size", 0);
  ob_lower_set_integer(lowering, "axis", 1);
  ob_lower_set_integer(lowering, "radius", size > 0 ? (size - 1) / 2 : -1);
  if (size <= 0) return;
  if (size % 2 == 0) ob_lower_set_integer(lowering, "radius_after", size / 2);
  ob_lower_set_real(lowering, "alpha", ob_node_real(node, "alpha", 1e-4F) / (double)size);
  state_default(lowering, "beta", 0.75);
  state_default(lowering, "bias", 1);
}
