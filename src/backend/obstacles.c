#include "backend/obstacles.h"

#include <stdlib.h>
#include <string.h>

// Kinds whose results can get their size only while the model runs.
static const char *const late_sized_kinds[] = {
    "where", "unique", "while", "if", "non_max_suppression_v4", "non_max_suppression_v5"};

// Whether it could be a shape, axes, paddings or the limits of a range.
static bool could_set_a_size(const ob_tensor *tensor) {
  return !tensor->data && (tensor->dtype == OB_INT32 || tensor->dtype == OB_INT64) &&
         tensor->shape.rank <= 2 && ob_shape_count(&tensor->shape) <= (size_t)2 * OB_MAX_RANK;
}

static bool is_sized_late(const ob_graph *graph, const ob_node *node) {
  for (size_t i = 0; i < OB_COUNT(late_sized_kinds); i++)
    if (strcmp(node->kind, late_sized_kinds[i]) == 0) return true;
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != OB_ABSENT && could_set_a_size(&graph->tensors[node->inputs[i]]))
      return true;
  return false;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// CompiledModel finds a port by its name in the signature, or by its tensor's if there is none.
static bool have_own_names(const ob_graph *graph, const ob_signature *signature,
                           const int32_t *ports, size_t count) {
  const char **names = ob_alloc(count, sizeof *names);
  bool distinct = true;
  for (size_t i = 0; i < count && distinct; i++) {
    names[i] =
        signature ? ob_signature_port_name(signature, ports[i]) : graph->tensors[ports[i]].name;
    distinct = names[i] && *names[i];
  }
  if (distinct) qsort(names, count, sizeof *names, compare_names);
  for (size_t i = 1; i < count && distinct; i++) distinct = strcmp(names[i - 1], names[i]) != 0;
  free(names);
  return distinct;
}

static bool passes_an_input_through(const ob_graph *graph) {
  bool *is_input = ob_alloc(graph->tensor_count, sizeof *is_input);
  bool found = false;
  for (size_t i = 0; i < graph->input_count; i++) is_input[graph->inputs[i]] = true;
  for (size_t i = 0; i < graph->output_count; i++) found |= is_input[graph->outputs[i]];
  free(is_input);
  return found;
}

const char *ob_compiled_model_obstacle(const ob_model *model, const ob_session_options *options) {
  for (size_t i = 0; i < model->graph_count; i++)
    for (size_t j = 0; j < model->graphs[i].tensor_count; j++)
      if (model->graphs[i].tensors[j].is_state) return "refuses variable tensors";

  const ob_graph *graph = &model->graphs[options->graph];
  const ob_signature *signature = ob_model_signature(model, options->graph);
  if ((model->signature_count && !signature) ||
      !have_own_names(graph, signature, graph->inputs, graph->input_count) ||
      !have_own_names(graph, signature, graph->outputs, graph->output_count))
    return "needs a name of its own for each input and output";
  if (passes_an_input_through(graph)) return "can't return an input as an output";

  bool sized_late = options->has_dynamic_outputs;
  for (size_t i = 0; i < graph->node_count; i++)
    sized_late |= is_sized_late(graph, &graph->nodes[i]);
  return sized_late ? "needs the size of each output before the run" : NULL;
}

const char *ob_openvino_refusal(const ob_graph *graph) {
  bool *is_listed = ob_alloc(graph->tensor_count, sizeof *is_listed);
  int32_t *outputs = ob_alloc(graph->output_count, sizeof *outputs);
  size_t count = 0;
  for (size_t i = 0; i < graph->output_count; i++) {
    if (!is_listed[graph->outputs[i]]) outputs[count++] = graph->outputs[i];
    is_listed[graph->outputs[i]] = true;
  }
  bool is_clear = count < 2 || have_own_names(graph, NULL, outputs, count);
  free(outputs);
  free(is_listed);
  return is_clear ? NULL : "OpenVINO needs a name of its own for each output";
}
