#include "analysis/cut.h"

#include "analysis/screen.h"

// Who uses a tensor.
typedef struct ob_use {
  bool is_made_inside, is_read_inside, is_read_outside, is_model_output;
} ob_use;

static void choose_nodes(const ob_comparison *comparison, const ob_unit *wanted, ob_cut *cut) {
  const ob_graph *graph = comparison->graph;
  const int32_t *producers = ob_tensor_producers(graph, &cut->arena);
  for (size_t i = 0; i < wanted->node_count; i++)
    cut->included[wanted->nodes[i]] = !comparison->decoders[wanted->nodes[i]];
  for (size_t i = 0; i < graph->output_count && wanted->node_count == graph->node_count; i++)
    if (producers[graph->outputs[i]] != OB_ABSENT)
      cut->included[producers[graph->outputs[i]]] = true;
  for (size_t n = graph->node_count; n-- > 0;)
    for (size_t i = 0; cut->included[n] && i < graph->nodes[n].input_count; i++) {
      int32_t tensor = graph->nodes[n].inputs[i];
      int32_t source = tensor == OB_ABSENT ? OB_ABSENT : producers[tensor];
      if (source != OB_ABSENT && comparison->decoders[source]) cut->included[source] = true;
    }
  int32_t *nodes = OB_NEW(&cut->arena, int32_t, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++)
    if (cut->included[n]) nodes[cut->rewrite.node_count++] = (int32_t)n;
  cut->rewrite.nodes = nodes;
}

static ob_use *find_uses(const ob_comparison *comparison, ob_cut *cut) {
  const ob_graph *graph = comparison->graph;
  ob_use *uses = OB_NEW(&cut->arena, ob_use, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) uses[graph->outputs[i]].is_model_output = true;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] == OB_ABSENT) continue;
      uses[node->inputs[i]].is_read_inside |= cut->included[n];
      uses[node->inputs[i]].is_read_outside |= !cut->included[n];
    }
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) uses[node->outputs[i]].is_made_inside |= cut->included[n];
  }
  return uses;
}

static bool is_given(ob_use use, ob_cut_mode mode, bool is_weight) {
  if (!use.is_made_inside || use.is_model_output) return use.is_made_inside;
  if (is_weight) return false;
  return mode == OB_CUT_EXPOSED || use.is_read_outside ||
         (mode == OB_CUT_WINDOW && !use.is_read_inside);
}

// Some runtimes never write an output that another op reads, or that they fold into a constant.
// A window keeps the model's own outputs as they are, since that may be just what is wrong.
static bool needs_copy(const ob_comparison *comparison, int32_t tensor, ob_use use,
                       ob_cut_mode mode) {
  if (comparison->graph->tensors[tensor].is_state) return true;
  if (use.is_model_output && mode != OB_CUT_EXPOSED) return false;
  return use.is_read_inside || (comparison->foldable[tensor] && !use.is_model_output);
}

static void choose_ends(const ob_comparison *comparison, ob_cut_mode mode, ob_cut *cut) {
  const ob_graph *graph = comparison->graph;
  const ob_use *uses = find_uses(comparison, cut);
  const int32_t *producers = ob_tensor_producers(graph, &cut->arena);
  ob_rewrite *rewrite = &cut->rewrite;
  int32_t *inputs = OB_NEW(&cut->arena, int32_t, graph->tensor_count),
          *exposed = OB_NEW(&cut->arena, int32_t, graph->tensor_count);
  cut->results = OB_NEW(&cut->arena, int32_t, graph->tensor_count);
  for (int32_t t = 0; t < (int32_t)graph->tensor_count; t++) {
    const ob_tensor *tensor = &graph->tensors[t];
    bool is_fed =
        uses[t].is_read_inside && !uses[t].is_made_inside && !tensor->data && !tensor->is_state;
    bool is_weight = producers[t] != OB_ABSENT && comparison->decoders[producers[t]];
    bool given = ob_dtype_is_numeric(tensor->dtype) && is_given(uses[t], mode, is_weight);
    cut->ends[t] = is_fed || given;
    if (is_fed) inputs[rewrite->input_count++] = t;
    if (given && needs_copy(comparison, t, uses[t], mode))
      exposed[rewrite->exposed_count++] = t;
    else if (given)
      cut->results[rewrite->output_count++] = t;
  }
  rewrite->inputs = inputs;
  rewrite->outputs = cut->results;
  rewrite->exposed = exposed;
}

// With all of the nodes, and none of the outputs read again, the graph needs no cutting.
static void keep_graph_if_whole(const ob_comparison *comparison, const ob_unit *wanted,
                                ob_cut *cut) {
  const ob_graph *graph = comparison->graph;
  ob_rewrite *rewrite = &cut->rewrite;
  if (wanted->node_count < graph->node_count) return;
  bool *is_output = OB_NEW(&cut->arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) is_output[graph->outputs[i]] = true;
  for (size_t i = 0; i < rewrite->exposed_count; i++)
    if (is_output[rewrite->exposed[i]]) return;
  int32_t *exposed = (int32_t *)rewrite->exposed;
  for (size_t i = 0; i < rewrite->output_count; i++)
    if (!is_output[rewrite->outputs[i]]) exposed[rewrite->exposed_count++] = rewrite->outputs[i];
  *rewrite = (ob_rewrite){rewrite->graph,
                          NULL,
                          0,
                          graph->inputs,
                          graph->input_count,
                          graph->outputs,
                          graph->output_count,
                          exposed,
                          rewrite->exposed_count};
}

static void list_results(ob_cut *cut) {
  const ob_rewrite *rewrite = &cut->rewrite;
  cut->results = OB_NEW(&cut->arena, int32_t, rewrite->output_count + rewrite->exposed_count);
  for (size_t i = 0; i < rewrite->output_count; i++)
    cut->results[cut->result_count++] = rewrite->outputs[i];
  for (size_t i = 0; i < rewrite->exposed_count; i++)
    cut->results[cut->result_count++] = rewrite->exposed[i];
}

ob_error *ob_cut_open(const ob_comparison *comparison, ob_side *side, const ob_unit *nodes,
                      ob_cut_mode mode, const ob_array *values, ob_cut *out_cut) {
  const ob_graph *graph = comparison->graph;
  *out_cut = (ob_cut){.rewrite.graph = comparison->graph_index};
  out_cut->included = OB_NEW(&out_cut->arena, bool, graph->node_count);
  out_cut->ends = OB_NEW(&out_cut->arena, bool, graph->tensor_count);
  choose_nodes(comparison, nodes, out_cut);
  choose_ends(comparison, mode, out_cut);
  if (mode == OB_CUT_EXPOSED) keep_graph_if_whole(comparison, nodes, out_cut);
  list_results(out_cut);
  if (!out_cut->result_count) return NULL;

  ob_rewrite *rewrite = &out_cut->rewrite;
  ob_shape *shapes =
      ob_arena_copy(&out_cut->arena, comparison->shapes, graph->tensor_count * sizeof *shapes);
  ob_shape *input_shapes = OB_NEW(&out_cut->arena, ob_shape, rewrite->input_count);
  for (size_t i = 0; i < rewrite->input_count; i++) {
    int32_t tensor = rewrite->inputs[i];
    if (!values[tensor].data || !ob_dtype_is_numeric(values[tensor].dtype))
      return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %s can't be fed to a cut model",
                     ob_tensor_label(comparison, tensor));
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
           *outputs = OB_NEW(arena, ob_array, cut->result_count);
  for (size_t i = 0; i < rewrite->input_count; i++) {
    inputs[i] = values[rewrite->inputs[i]];
    const ob_shape *built = &rewrite->shapes[rewrite->inputs[i]];
    if (!inputs[i].data || ob_array_count(&inputs[i]) != ob_shape_count(built))
      return ob_fail(OB_ERROR_UNSUPPORTED,
                     "the inputs of a cut model change shape from sample to sample");
    inputs[i].shape = *built;
  }
  OB_TRY(ob_session_run(cut->session, inputs, arena, outputs));
  for (size_t i = 0; i < cut->result_count; i++)
    if (!comparison->graph->tensors[cut->results[i]].data)
      (*out_values)[cut->results[i]] = outputs[i];
  for (size_t i = 0; i < rewrite->input_count; i++) // an input can be an output too
    (*out_values)[rewrite->inputs[i]] = values[rewrite->inputs[i]];
  return NULL;
}

bool ob_cut_agrees(const ob_cut *cut, const ob_array *a, const ob_array *b) {
  for (size_t i = 0; i < cut->result_count; i++)
    if (!b[cut->results[i]].data || !ob_same_bytes(&a[cut->results[i]], &b[cut->results[i]]))
      return false;
  return true;
}

ob_unit ob_span(const ob_comparison *comparison, size_t first, size_t last) {
  return (ob_unit){comparison->node_indices + first, last + 1 - first};
}

ob_unit ob_span_narrow(const ob_comparison *comparison, size_t start, ob_span_test *shows,
                       void *context) {
  // Decoders come and go with the ops that read them, so no span need begin or end with one.
  ob_arena scratch = {0};
  size_t *ops = OB_NEW(&scratch, size_t, comparison->graph->node_count + 1), count = 0;
  for (size_t n = start; n < comparison->graph->node_count; n++)
    if (!comparison->decoders[n]) ops[count++] = n;
  if (!count) ops[count++] = comparison->graph->node_count - 1;
  size_t low = 0, last = count - 1;
  while (low < last) {
    size_t middle = low + (last - low) / 2;
    if (shows(context, ops[0], ops[middle]))
      last = middle;
    else
      low = middle + 1;
  }
  // Most often it is the last op alone, or with the one before.
  size_t first = 0, high = last;
  for (int step = 0; first < high; step++) {
    size_t middle = step < 2 ? high : high - (high - first) / 2;
    if (shows(context, ops[middle], ops[last]))
      first = middle;
    else
      high = middle - 1;
  }
  ob_unit span = ob_span(comparison, ops[first], ops[last]);
  ob_arena_clear(&scratch);
  return span;
}
