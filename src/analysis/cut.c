#include "analysis/cut.h"

#include <string.h>

// Who uses a tensor.
typedef struct ob_use {
  bool is_made_inside, is_read_inside, is_read_outside, is_model_output;
} ob_use;

// What is only needed while a cut is planned.
typedef struct ob_plan {
  const ob_comparison *comparison;
  ob_cut_mode mode;
  const ob_array *values;
  bool *members; // per node: the cut model has it
  ob_arena scratch;
} ob_plan;

static bool makes_model_output(const ob_comparison *comparison, int32_t index) {
  const ob_node *node = &comparison->graph->nodes[index];
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i] != OB_ABSENT && comparison->ends[node->outputs[i]]) return true;
  return false;
}

// A decoder comes with its readers, or else with an output that the capture must have. A window
// also computes its own constants, since runtimes fuse by what is constant.
static void choose_nodes(ob_plan *plan, const ob_unit *wanted, ob_cut *cut) {
  const ob_comparison *comparison = plan->comparison;
  const ob_graph *graph = comparison->graph;
  const int32_t *producers = comparison->producers;
  bool keeps_outputs = plan->mode == OB_CUT_EXPOSED || wanted->node_count == graph->node_count;
  for (const int32_t *node = wanted->nodes; node < wanted->nodes + wanted->node_count; node++)
    cut->included[*node] =
        !comparison->decoders[*node] || (keeps_outputs && makes_model_output(comparison, *node));
  for (size_t n = graph->node_count; n-- > 0;) {
    plan->members[n] |= cut->included[n];
    for (size_t i = 0; plan->members[n] && i < graph->nodes[n].input_count; i++) {
      int32_t tensor = graph->nodes[n].inputs[i];
      int32_t source = tensor == OB_ABSENT ? OB_ABSENT : producers[tensor];
      if (source == OB_ABSENT) continue;
      cut->included[source] |= comparison->decoders[source];
      plan->members[source] |= plan->mode == OB_CUT_WINDOW && comparison->constants[source];
    }
  }
}

static ob_use *find_uses(ob_plan *plan) {
  const ob_graph *graph = plan->comparison->graph;
  ob_use *uses = OB_NEW(&plan->scratch, ob_use, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) uses[graph->outputs[i]].is_model_output = true;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] == OB_ABSENT) continue;
      uses[node->inputs[i]].is_read_inside |= plan->members[n];
      uses[node->inputs[i]].is_read_outside |= !plan->members[n];
    }
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) uses[node->outputs[i]].is_made_inside |= plan->members[n];
  }
  return uses;
}

bool ob_cut_can_give(const ob_tensor *tensor) {
  bool is_too_narrow = tensor->bits || ob_dtype_is_tiny_float(tensor->dtype);
  return ob_dtype_is_numeric(tensor->dtype) && !is_too_narrow && !tensor->is_unnamed_result;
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

static const int32_t *kept(ob_cut *cut, const int32_t *tensors, size_t count) {
  return ob_arena_copy(&cut->arena, tensors, count * sizeof *tensors);
}

static void choose_ends(ob_plan *plan, ob_cut *cut) {
  const ob_comparison *comparison = plan->comparison;
  const ob_graph *graph = comparison->graph;
  const ob_use *uses = find_uses(plan);
  ob_rewrite *rewrite = &cut->rewrite;
  int32_t *inputs = OB_NEW(&plan->scratch, int32_t, graph->tensor_count),
          *outputs = OB_NEW(&plan->scratch, int32_t, graph->tensor_count),
          *exposed = OB_NEW(&plan->scratch, int32_t, graph->tensor_count);
  for (int32_t t = 0; t < (int32_t)graph->tensor_count; t++) {
    const ob_tensor *tensor = &graph->tensors[t];
    int32_t source = comparison->producers[t];
    bool is_fed =
        uses[t].is_read_inside && !uses[t].is_made_inside && !tensor->data && !tensor->is_state;
    bool is_weight = source != OB_ABSENT && comparison->decoders[source];
    bool is_borrowed = uses[t].is_made_inside && source != OB_ABSENT &&
                       comparison->constants[source] && !cut->included[source];
    bool given =
        ob_cut_can_give(tensor) && !is_borrowed && is_given(uses[t], plan->mode, is_weight);
    // Each reader of a quantised tensor gets a dequantize node of its own to fold.
    bool is_folded = plan->mode == OB_CUT_WINDOW && uses[t].is_read_inside && source != OB_ABSENT &&
                     !uses[t].is_model_output && ob_node_decodes(&graph->nodes[source]);
    cut->ends[t] = is_fed || (given && !is_folded) || (is_borrowed && plan->values[t].data);
    if (is_fed) inputs[rewrite->input_count++] = t;
    if (given && needs_copy(comparison, t, uses[t], plan->mode))
      exposed[rewrite->exposed_count++] = t;
    else if (given)
      outputs[rewrite->output_count++] = t;
  }
  rewrite->inputs = kept(cut, inputs, rewrite->input_count);
  rewrite->outputs = kept(cut, outputs, rewrite->output_count);
  rewrite->exposed = kept(cut, exposed, rewrite->exposed_count);
  for (size_t i = 0; i < cut->frame.count; i++)
    cut->ends[graph->nodes[cut->frame.pairs[i].encoder].outputs[0]] = true;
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
  int32_t *exposed = OB_NEW(&cut->arena, int32_t, rewrite->exposed_count + rewrite->output_count);
  memcpy(exposed, rewrite->exposed, rewrite->exposed_count * sizeof *exposed);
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

static ob_error *find_input_shapes(const ob_comparison *comparison, const ob_array *values,
                                   ob_cut *cut) {
  ob_shape *shapes = OB_NEW(&cut->arena, ob_shape, cut->rewrite.input_count);
  cut->input_shapes = shapes;
  for (size_t i = 0; i < cut->rewrite.input_count; i++) {
    int32_t tensor = cut->rewrite.inputs[i], like = tensor;
    for (const ob_pair *pair = cut->frame.pairs; pair < cut->frame.pairs + cut->frame.count;
         pair++) {
      const ob_node *encoder = &comparison->graph->nodes[pair->encoder];
      if (ob_operand_tensor(encoder, 0) == tensor && pair->is_entry) like = encoder->outputs[0];
    }
    if (!values[like].data || !ob_dtype_is_numeric(values[like].dtype))
      return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %s can't be fed to a cut model",
                     ob_tensor_label(comparison, like));
    shapes[i] = comparison->shapes[tensor];
    // After a wrong shape, the backend's tensors are not those of the model.
    if (shapes[i].rank < 0 || ob_shape_count(&shapes[i]) != ob_array_count(&values[like]))
      shapes[i] = values[like].shape;
  }
  return NULL;
}

ob_error *ob_cut_plan(const ob_comparison *comparison, const ob_side *side, const ob_unit *nodes,
                      ob_cut_mode mode, const ob_array *values, ob_cut *out_cut) {
  const ob_graph *graph = comparison->graph;
  *out_cut = (ob_cut){.rewrite.graph = comparison->graph_index};
  out_cut->included = OB_NEW(&out_cut->arena, bool, graph->node_count);
  out_cut->ends = OB_NEW(&out_cut->arena, bool, graph->tensor_count);
  ob_plan plan = {comparison, mode, values};
  plan.members = OB_NEW(&plan.scratch, bool, graph->node_count);
  choose_nodes(&plan, nodes, out_cut);
  if (mode != OB_CUT_EXPOSED && side->spec.has_optimiser)
    out_cut->frame = ob_frame_around(comparison, plan.members, &out_cut->arena);
  ob_unit all = ob_unit_of(comparison, plan.members, &out_cut->arena);
  out_cut->rewrite.nodes = all.nodes;
  out_cut->rewrite.node_count = all.node_count;
  choose_ends(&plan, out_cut);
  ob_arena_clear(&plan.scratch);
  if (mode == OB_CUT_EXPOSED) keep_graph_if_whole(comparison, nodes, out_cut);
  list_results(out_cut);
  return out_cut->result_count ? find_input_shapes(comparison, values, out_cut) : NULL;
}

ob_error *ob_cut_build(const ob_comparison *comparison, ob_side *side, ob_cut *cut) {
  if (!cut->result_count) return NULL;
  ob_rewrite *rewrite = &cut->rewrite;
  ob_shape *shapes = ob_arena_copy(&cut->arena, comparison->shapes,
                                   comparison->graph->tensor_count * sizeof *shapes);
  for (size_t i = 0; i < rewrite->input_count; i++)
    shapes[rewrite->inputs[i]] = cut->input_shapes[i];
  rewrite->shapes = shapes;
  return ob_side_build(comparison, side, rewrite, cut->input_shapes, &cut->model, &cut->session);
}

ob_error *ob_cut_open(const ob_comparison *comparison, ob_side *side, const ob_unit *nodes,
                      ob_cut_mode mode, const ob_array *values, ob_cut *out_cut) {
  OB_TRY(ob_cut_plan(comparison, side, nodes, mode, values, out_cut));
  return ob_cut_build(comparison, side, out_cut);
}

void ob_cut_close(ob_cut *cut) {
  ob_session_close(cut->session);
  ob_model_close(cut->model);
  ob_arena_clear(&cut->arena);
  *cut = (ob_cut){0};
}

ob_error *ob_cut_feed(const ob_comparison *comparison, const ob_cut *cut, const ob_array *values,
                      ob_arena *arena, ob_array *out_inputs) {
  ob_arena scratch = {0};
  ob_error *error = NULL;
  if (cut->frame.count) {
    ob_array *framed =
        ob_arena_copy(&scratch, values, comparison->graph->tensor_count * sizeof *values);
    error = ob_frame_enter(comparison, &cut->frame, framed, arena);
    values = framed;
  }
  for (size_t i = 0; !error && i < cut->rewrite.input_count; i++) {
    ob_array *input = &out_inputs[i];
    *input = values[cut->rewrite.inputs[i]];
    if (!input->data || ob_array_count(input) != ob_shape_count(&cut->input_shapes[i]))
      error = ob_fail(OB_ERROR_UNSUPPORTED,
                      "the inputs of a cut model change shape from sample to sample");
    input->shape = cut->input_shapes[i];
  }
  ob_arena_clear(&scratch);
  return error;
}

ob_error *ob_cut_take(const ob_comparison *comparison, const ob_cut *cut, const ob_array *outputs,
                      ob_arena *arena, ob_array *values) {
  for (size_t i = 0; i < cut->result_count; i++)
    if (!comparison->graph->tensors[cut->results[i]].data) values[cut->results[i]] = outputs[i];
  return ob_frame_leave(comparison, &cut->frame, values, arena);
}

ob_error *ob_cut_run_in_place(const ob_comparison *comparison, ob_cut *cut, ob_array *values,
                              ob_arena *arena) {
  const ob_rewrite *rewrite = &cut->rewrite;
  if (!cut->session) return NULL;
  ob_array *inputs = OB_NEW(arena, ob_array, rewrite->input_count),
           *outputs = OB_NEW(arena, ob_array, cut->result_count);
  OB_TRY(ob_cut_feed(comparison, cut, values, arena, inputs));
  OB_TRY(ob_session_run(cut->session, inputs, arena, outputs));
  // An input can be an output too.
  for (size_t i = 0; i < rewrite->input_count; i++) inputs[i] = values[rewrite->inputs[i]];
  OB_TRY(ob_cut_take(comparison, cut, outputs, arena, values));
  for (size_t i = 0; i < rewrite->input_count; i++) values[rewrite->inputs[i]] = inputs[i];
  return NULL;
}

ob_error *ob_cut_run(const ob_comparison *comparison, ob_cut *cut, const ob_array *values,
                     ob_arena *arena, ob_array **out_values) {
  *out_values = ob_arena_copy(arena, values, comparison->graph->tensor_count * sizeof *values);
  return ob_cut_run_in_place(comparison, cut, *out_values, arena);
}

bool ob_cut_agrees(const ob_cut *cut, const ob_array *a, const ob_array *b) {
  for (size_t i = 0; i < cut->result_count; i++)
    if (!b[cut->results[i]].data || !ob_same_bytes(&a[cut->results[i]], &b[cut->results[i]]))
      return false;
  return true;
}

ob_unit ob_unit_of(const ob_comparison *comparison, const bool *members, ob_arena *arena) {
  size_t count = 0;
  for (size_t n = 0; n < comparison->graph->node_count; n++) count += members[n];
  int32_t *nodes = OB_NEW(arena, int32_t, count);
  ob_unit unit = {nodes};
  for (size_t n = 0; n < comparison->graph->node_count; n++)
    if (members[n]) nodes[unit.node_count++] = (int32_t)n;
  return unit;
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
