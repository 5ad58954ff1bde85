#include "analysis/twin/traits.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_NUMBERS_TOLD = 8 };

ob_origin *ob_tensor_origins(const ob_graph *graph, ob_arena *arena) {
  ob_origin *origins = OB_NEW(arena, ob_origin, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++) origins[graph->inputs[i]] = OB_FROM_INPUTS;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    ob_origin origin = OB_FROM_CONSTANTS;
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT && origins[node->inputs[i]] > origin)
        origin = origins[node->inputs[i]];
    const ob_op *op = ob_op_find(node->kind);
    if (origin && op && (op->flags & OB_OP_SHAPE_ONLY)) origin = OB_FROM_SHAPES;
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT && !graph->tensors[node->outputs[i]].is_state)
        origins[node->outputs[i]] = origin;
  }
  return origins;
}

bool ob_node_varies(const ob_node *node, const ob_origin *origins) {
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i] != OB_ABSENT && origins[node->outputs[i]] == OB_FROM_INPUTS) return true;
  return false;
}

bool ob_node_is_heavy(const ob_node *node) {
  static const char *const parts[] = {
      "conv", "matmul", "fully_connected", "einsum", "attention", "lstm", "gru", "rnn", "svdf"};
  for (size_t i = 0; i < OB_COUNT(parts); i++)
    if (strstr(node->kind, parts[i])) return true;
  return node->callee_count > 0;
}

bool ob_graph_is_quantised(const ob_graph *graph) {
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].quant.count) return true;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    if (strstr(node->kind, "quant") && strcmp(node->kind, "dequantize") != 0) return true;
    bool takes_codes = ob_node_is_heavy(node) || strcmp(node->kind, "dequantize") == 0;
    for (size_t i = 0; takes_codes && !node->callee_count && i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT && graph->tensors[node->inputs[i]].dtype != OB_BOOL &&
          ob_dtypes[graph->tensors[node->inputs[i]].dtype].size == 1)
        return true;
  }
  return false;
}

const ob_float_format *ob_graph_short_format(const ob_graph *graph) {
  const ob_float_format *format = NULL;
  for (size_t t = 0; t < graph->tensor_count; t++) {
    if (graph->tensors[t].dtype == OB_BFLOAT16) return &ob_bf16;
    if (graph->tensors[t].dtype == OB_FLOAT16) format = &ob_fp16;
  }
  return format;
}

// The neutral form has many more attributes, which only tell how a format lays out an op.
static bool is_worth_telling(const char *attribute) {
  static const char *const options[] = {"activation",
                                        "align_corners",
                                        "alpha",
                                        "antialias",
                                        "approximate",
                                        "axes",
                                        "axis",
                                        "beta",
                                        "ceil_mode",
                                        "coordinate_transformation_mode",
                                        "count_include_pad",
                                        "dilations",
                                        "direction",
                                        "epsilon",
                                        "groups",
                                        "half_pixel_centers",
                                        "is_causal",
                                        "mode",
                                        "nearest_mode",
                                        "output_padding",
                                        "padding",
                                        "pads",
                                        "scale",
                                        "strides",
                                        "window"};
  for (size_t i = 0; i < OB_COUNT(options); i++)
    if (strcmp(attribute, options[i]) == 0) return true;
  return false;
}

const char *ob_node_describe(const ob_node *node, ob_arena *arena) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s", node->op);
  size_t told = 0;
  for (size_t i = 0; i < node->attribute_count; i++) {
    const ob_attribute *option = &node->attributes[i];
    if (!is_worth_telling(option->name)) continue;
    bool is_short_list = option->type == OB_ATTRIBUTE_INTEGERS && option->count &&
                         option->count <= MOST_NUMBERS_TOLD;
    if (!is_short_list && option->type != OB_ATTRIBUTE_REAL && option->type != OB_ATTRIBUTE_TEXT)
      continue;
    ob_buffer_printf(&text, "%s%s=", told++ ? ", " : "(", option->name);
    if (option->type == OB_ATTRIBUTE_REAL) ob_buffer_printf(&text, "%g", option->real);
    if (option->type == OB_ATTRIBUTE_TEXT) ob_buffer_printf(&text, "%s", option->text);
    for (size_t at = 0; is_short_list && at < option->count; at++)
      ob_buffer_printf(&text, "%s%" PRId64, at ? "x" : "", option->integers[at]);
  }
  if (told) ob_buffer_printf(&text, ")");
  return ob_buffer_finish(&text, arena);
}

ob_error *ob_step_from_start(ob_machine *machine, size_t graph_index, size_t index,
                             ob_array *values, ob_arena *arena) {
  const ob_graph *graph = &ob_machine_model(machine)->graphs[graph_index];
  const ob_node *node = &graph->nodes[index];
  ob_array *before = OB_NEW(arena, ob_array, node->output_count);
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i] != OB_ABSENT) before[i] = values[node->outputs[i]];
  ob_error *error =
      ob_machine_step(machine, graph_index, index, (ob_choice){0}, NULL, values, arena);
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t tensor = node->outputs[i];
    if (tensor != OB_ABSENT && (error || graph->tensors[tensor].is_state))
      values[tensor] = graph->tensors[tensor].is_state ? before[i] : (ob_array){0};
  }
  return error;
}
