#include <stdlib.h>
#include <string.h>

#include "formats/format.h"

enum { MAX_CALLED_OPS = 250000, STATE_BITS = 28 };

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

// The file holds nothing for state, so it could ask for any amount.
static ob_error *check_state(const ob_graph *graph, size_t *elements) {
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].is_state) *elements += ob_shape_count(&graph->tensors[t].shape);
  if (*elements <= (size_t)1 << STATE_BITS) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "the model's state is past the limit of 2^%d elements", STATE_BITS),
      "export it with a smaller batch or cache");
}

enum { HEIGHT_UNKNOWN = 0, HEIGHT_PENDING = -1 };

typedef struct reach {
  int height;    // the number of graphs on the longest chain of callees that a graph starts
  size_t called; // the ops of those graphs, once for each call
} reach;

static ob_error *past_limit(const char *problem, int limit) {
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "%s the limit of %d", problem, limit),
      "flatten the model's control flow, or check an inner part as a model of its own");
}

static ob_error *measure_reach(const ob_model *model, size_t index, int depth, reach *reaches) {
  reach *own = &reaches[index];
  if (own->height == HEIGHT_PENDING)
    return ob_fail(OB_ERROR_DATA, "graph %zu calls itself, directly or through others", index);
  if (depth + (own->height ? own->height : 1) > OB_MAX_NESTING)
    return past_limit("graphs nest deeper than", OB_MAX_NESTING);
  if (own->height != HEIGHT_UNKNOWN) return NULL;
  own->height = HEIGHT_PENDING;
  int tallest = 0;
  const ob_graph *graph = &model->graphs[index];
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (size_t i = 0; i < node->callee_count; i++) {
      size_t callee = (size_t)node->callees[i];
      OB_TRY(measure_reach(model, callee, depth + 1, reaches));
      if (reaches[callee].height > tallest) tallest = reaches[callee].height;
      own->called += model->graphs[callee].node_count + reaches[callee].called;
      if (own->called > MAX_CALLED_OPS)
        return past_limit("the ops that its calls run are past", MAX_CALLED_OPS);
    }
  own->height = tallest + 1;
  return NULL;
}

ob_error *ob_model_check(const ob_model *model) {
  ob_error *error = NULL;
  reach *reaches = ob_alloc(model->graph_count, sizeof *reaches);
  size_t state = 0;
  for (size_t g = 0; !error && g < model->graph_count; g++) {
    tensor_use *uses = ob_alloc(model->graphs[g].tensor_count, sizeof *uses);
    error = ob_error_context(check_order(&model->graphs[g], uses), "graph %zu", g);
    free(uses);
    if (!error) error = check_state(&model->graphs[g], &state);
    if (!error) error = measure_reach(model, g, 0, reaches);
  }
  free(reaches);
  return error;
}
