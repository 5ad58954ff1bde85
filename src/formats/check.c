#include <stdlib.h>
#include <string.h>

#include "formats/format.h"

typedef enum tensor_use { UNUSED, READ_UNSET, SET } tensor_use;

// Reading a tensor that nothing ever writes is allowed: NPU compilers pass scratch memory so.
static ob_error *check_order(const ob_graph *graph, tensor_use *uses) {
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].data) uses[t] = SET;
  for (size_t i = 0; i < graph->input_count; i++) uses[graph->inputs[i]] = SET;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    for (size_t i = 0; i < node->input_count; i++) {
      int32_t input = node->inputs[i];
      if (input != OB_ABSENT && uses[input] == UNUSED) uses[input] = READ_UNSET;
    }
    for (size_t i = 0; i < node->output_count; i++) {
      int32_t output = node->outputs[i];
      if (graph->tensors[output].is_state || strcmp(node->kind, "constant") == 0) continue;
      if (uses[output] != UNUSED)
        return ob_fail(OB_ERROR_DATA, "op %zu (%s) writes tensor %d, which %s", n, node->op, output,
                       uses[output] == SET ? "already has a value" : "has already been read");
      uses[output] = SET;
    }
  }
  return NULL;
}

enum { HEIGHT_UNKNOWN = 0, HEIGHT_PENDING = -1 };

// A graph's height is the number of graphs on the longest chain of callees that it starts.
static ob_error *measure_height(const ob_model *model, size_t index, int depth, int *heights) {
  if (heights[index] == HEIGHT_PENDING)
    return ob_fail(OB_ERROR_DATA, "graph %zu calls itself, directly or through others", index);
  if (depth + (heights[index] ? heights[index] : 1) > OB_MAX_NESTING)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "graphs nest deeper than the limit of %d", OB_MAX_NESTING),
        "flatten the model's control flow, or check an inner part as a model of its own");
  if (heights[index] != HEIGHT_UNKNOWN) return NULL;
  heights[index] = HEIGHT_PENDING;
  int tallest = 0;
  const ob_graph *graph = &model->graphs[index];
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (size_t i = 0; i < node->callee_count; i++) {
      size_t callee = (size_t)node->callees[i];
      OB_TRY(measure_height(model, callee, depth + 1, heights));
      if (heights[callee] > tallest) tallest = heights[callee];
    }
  heights[index] = tallest + 1;
  return NULL;
}

ob_error *ob_model_check(const ob_model *model) {
  ob_error *error = NULL;
  int *heights = ob_alloc(model->graph_count, sizeof *heights);
  for (size_t g = 0; !error && g < model->graph_count; g++) {
    tensor_use *uses = ob_alloc(model->graphs[g].tensor_count, sizeof *uses);
    error = ob_error_context(check_order(&model->graphs[g], uses), "graph %zu", g);
    free(uses);
    if (!error) error = measure_height(model, g, 0, heights);
  }
  free(heights);
  return error;
}
