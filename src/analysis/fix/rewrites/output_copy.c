// An output that other ops also read.

#include "analysis/fix/rewrites/table.h"

static void copy_into(ob_patch *patch, int32_t inner, int32_t output) {
  ob_shape shape = ob_patch_shape(patch, output);
  if (!patch->variant)
    ob_patch_reshape(patch, inner, &shape, output);
  else
    OB_EMIT(patch, "maximum", output, inner, inner);
}

// `inner` has, for each output that is a copy by now, the tensor that it copies; else 0.
static bool copy_outputs_of(ob_patch *patch, int32_t *inner) {
  const ob_node *node = patch->node;
  int32_t *outputs = ob_arena_copy(patch->arena, node->outputs, node->output_count * sizeof *inner);
  bool is_any_read = false;
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t output = outputs[i];
    if (output == OB_ABSENT || patch->readers[output] < 2 || !ob_patch_is_output(patch, output) ||
        ob_patch_tensor(patch, output).data)
      continue;
    is_any_read = true;
    outputs[i] = inner[output] = ob_patch_like(patch, output, NULL);
    ob_edit_rewire(patch->edit, OB_ABSENT, output, inner[output]);
  }
  if (!is_any_read) return false;
  int32_t *inputs = ob_patch_inputs(patch);
  for (size_t i = 0; i < node->input_count; i++)
    if (inputs[i] != OB_ABSENT && inner[inputs[i]]) inputs[i] = inner[inputs[i]];
  ob_patch_copy_node(patch, inputs, node->input_count, outputs, NULL, 0);
  for (size_t i = 0; i < node->output_count; i++)
    if (outputs[i] != node->outputs[i]) copy_into(patch, outputs[i], node->outputs[i]);
  return true;
}

static bool copy_output(ob_patch *patch) {
  int32_t *inner = OB_NEW(patch->arena, int32_t, patch->graph->tensor_count);
  bool is_any_read = false;
  for (size_t n = 0; n < patch->graph->node_count; n++) {
    ob_patch_visit(patch, (int32_t)n);
    is_any_read |= copy_outputs_of(patch, inner);
  }
  return is_any_read;
}

const ob_rewrite_rule ob_rewrite_output_copy = {
    "copy-output",
    "stale-output",
    NULL,
    copy_output,
    {"made each output that is also read a copy, by a reshape",
     "made each output that is also read a copy, as max(x, x)"},
    .is_for_whole_graph = true};
