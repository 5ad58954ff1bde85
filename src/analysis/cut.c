#include "analysis/cut.h"

#include "analysis/screen.h"

static void choose_nodes(const ob_graph *graph, const ob_unit *wanted, const int32_t *producers,
                         const bool *decoders, ob_cut *cut) {
  size_t last = (size_t)ob_unit_head(wanted);
  for (size_t i = 0; i < wanted->node_count; i++)
    cut->included[wanted->nodes[i]] = !decoders[wanted->nodes[i]];
  for (size_t n = last + 1; n-- > 0;) {
    for (size_t i = 0; cut->included[n] && i < graph->nodes[n].input_count; i++) {
      int32_t tensor = graph->nodes[n].inputs[i];
      if (tensor != OB_ABSENT && producers[tensor] != OB_ABSENT && decoders[producers[tensor]])
        cut->included[producers[tensor]] = true;
    }
  }
  int32_t *nodes = OB_NEW(&cut->arena, int32_t, last + 1);
  for (size_t n = 0; n <= last; n++)
    if (cut->included[n]) nodes[cut->rewrite.node_count++] = (int32_t)n;
  cut->rewrite.nodes = nodes;
}

static void choose_ends(const ob_graph *graph, const int32_t *producers, const bool *decoders,
                        ob_cut *cut) {
  bool *read_inside = OB_NEW(&cut->arena, bool, graph->tensor_count),
       *read_outside = OB_NEW(&cut->arena, bool, graph->tensor_count);
  for (size_t n = 0; n < graph->node_count; n++)
    for (size_t i = 0; i < graph->nodes[n].input_count; i++)
      if (graph->nodes[n].inputs[i] != OB_ABSENT)
        (cut->included[n] ? read_inside : read_outside)[graph->nodes[n].inputs[i]] = true;
  for (size_t i = 0; i < graph->output_count; i++) read_outside[graph->outputs[i]] = true;
  int32_t *inputs = OB_NEW(&cut->arena, int32_t, graph->tensor_count),
          *outputs = OB_NEW(&cut->arena, int32_t, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    bool is_made_inside = producers[t] != OB_ABSENT && cut->included[producers[t]];
    bool is_input =
        read_inside[t] && !is_made_inside && !graph->tensors[t].data && !graph->tensors[t].is_state;
    bool is_output =
        is_made_inside && !decoders[producers[t]] && (read_outside[t] || !read_inside[t]);
    if (is_input) inputs[cut->rewrite.input_count++] = (int32_t)t;
    if (is_output) outputs[cut->rewrite.output_count++] = (int32_t)t;
    cut->ends[t] = is_input || is_output;
  }
  cut->rewrite.inputs = inputs;
  cut->rewrite.outputs = outputs;
}

static ob_error *check_known(const ob_comparison *comparison, const ob_array *values,
                             const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!values[tensors[i]].data)
      return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %s was not captured",
                     ob_tensor_label(comparison, tensors[i]));
  return NULL;
}

ob_error *ob_cut_open(const ob_comparison *comparison, ob_side *side, const ob_unit *nodes,
                      const ob_array *values, ob_cut *out_cut) {
  const ob_graph *graph = comparison->graph;
  *out_cut = (ob_cut){.rewrite.graph = comparison->graph_index};
  out_cut->included = OB_NEW(&out_cut->arena, bool, graph->node_count);
  out_cut->ends = OB_NEW(&out_cut->arena, bool, graph->tensor_count);
  const int32_t *producers = ob_tensor_producers(graph, &out_cut->arena);
  choose_nodes(graph, nodes, producers, comparison->decoders, out_cut);
  choose_ends(graph, producers, comparison->decoders, out_cut);
  ob_rewrite *rewrite = &out_cut->rewrite;
  if (!rewrite->output_count) return NULL; // nothing to build, and it agrees with anything
  OB_TRY(check_known(comparison, values, rewrite->inputs, rewrite->input_count));
  ob_shape *shapes =
      ob_arena_copy(&out_cut->arena, comparison->shapes, graph->tensor_count * sizeof *shapes);
  ob_shape *input_shapes = OB_NEW(&out_cut->arena, ob_shape, rewrite->input_count);
  for (size_t i = 0; i < rewrite->input_count; i++) {
    int32_t tensor = rewrite->inputs[i];
    if (shapes[tensor].rank < 0) shapes[tensor] = values[tensor].shape;
    input_shapes[i] = shapes[tensor];
  }
  rewrite->shapes = shapes;
  return ob_side_build(comparison, side, rewrite, input_shapes, &out_cut->model, &out_cut->session);
}

void ob_cut_close(ob_cut *cut) {
  ob_session_close(cut->session);
  ob_model_close(cut->model);
  ob_arena_clear(&cut->arena);
  *cut = (ob_cut){0};
}

ob_error *ob_cut_run(const ob_comparison *comparison, ob_cut *cut, const ob_array *values,
                     ob_arena *arena, ob_array **out_values) {
  const ob_rewrite *rewrite = &cut->rewrite;
  *out_values = ob_arena_copy(arena, values, comparison->graph->tensor_count * sizeof *values);
  if (!cut->session) return NULL;
  ob_array *inputs = OB_NEW(arena, ob_array, rewrite->input_count),
           *outputs = OB_NEW(arena, ob_array, rewrite->output_count);
  for (size_t i = 0; i < rewrite->input_count; i++) {
    inputs[i] = values[rewrite->inputs[i]];
    const ob_shape *built = &rewrite->shapes[rewrite->inputs[i]];
    if (ob_array_count(&inputs[i]) != ob_shape_count(built))
      return ob_fail(OB_ERROR_UNSUPPORTED, "its inputs change shape from sample to sample");
    inputs[i].shape = *built;
  }
  OB_TRY(ob_session_run(cut->session, inputs, arena, outputs));
  for (size_t i = 0; i < rewrite->output_count; i++)
    (*out_values)[rewrite->outputs[i]] = outputs[i];
  return NULL;
}

bool ob_cut_agrees(const ob_cut *cut, const ob_array *a, const ob_array *b) {
  for (size_t i = 0; i < cut->rewrite.output_count; i++)
    if (!b[cut->rewrite.outputs[i]].data ||
        !ob_same_bytes(&a[cut->rewrite.outputs[i]], &b[cut->rewrite.outputs[i]]))
      return false;
  return true;
}
