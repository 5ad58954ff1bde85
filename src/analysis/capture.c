#include "analysis/capture.h"

#include "analysis/screen.h"
#include "analysis/solo.h"
#include "analysis/windows.h"

// Per tensor: whether it is an input or an output of the graph.
static bool *mark_ends(const ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  bool *ends = OB_NEW(comparison->arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++) ends[graph->inputs[i]] = true;
  for (size_t i = 0; i < graph->output_count; i++) ends[graph->outputs[i]] = true;
  return ends;
}

static void choose_exposed(const ob_comparison *comparison, ob_side *side) {
  const ob_graph *graph = comparison->graph;
  int32_t *exposed = OB_NEW(comparison->arena, int32_t, graph->tensor_count);
  for (size_t n = 0; n < graph->node_count; n++)
    for (size_t i = 0; i < graph->nodes[n].output_count && !comparison->decoders[n]; i++) {
      int32_t tensor = graph->nodes[n].outputs[i];
      if (tensor == OB_ABSENT || side->captured[tensor] ||
          !ob_dtype_is_numeric(graph->tensors[tensor].dtype))
        continue;
      side->captured[tensor] = true;
      exposed[side->exposed_count++] = tensor;
    }
  side->exposed = exposed;
}

static void prepare_side(const ob_comparison *comparison, ob_side *side) {
  const ob_graph *graph = comparison->graph;
  side->captured = mark_ends(comparison);
  if (side->dump) {
    for (size_t t = 0; t < graph->tensor_count; t++)
      side->captured[t] = ob_dump_has(side->dump, (int32_t)t);
    for (size_t i = 0; i < graph->input_count; i++) side->captured[graph->inputs[i]] = true;
    return;
  }
  choose_exposed(comparison, side);
  if (!side->exposed_count) return;
  ob_rewrite rewrite = {comparison->graph_index, .exposed = side->exposed,
                        .exposed_count = side->exposed_count, .shapes = comparison->shapes};
  side->capture_failure = ob_side_build(comparison, side, &rewrite, comparison->input_shapes,
                                        &side->exposed_model, &side->exposed_session);
}

// A value per tensor: the sample's inputs, and these outputs.
static ob_array *ends_of(const ob_comparison *comparison, ob_sample *sample,
                         const ob_array *outputs) {
  const ob_graph *graph = comparison->graph;
  ob_array *values = OB_NEW(&sample->arena, ob_array, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) values[graph->outputs[i]] = outputs[i];
  for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = sample->inputs[i];
  return values;
}

// NULL if the exposed model does not run.
static ob_array *capture(const ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  if (side->dump) {
    ob_array *values = sample->recorded[side->role];
    for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = sample->inputs[i];
    return values;
  }
  if (!side->exposed_count) return ends_of(comparison, sample, sample->outputs[side->role]);
  ob_array *outputs = OB_NEW(&sample->arena, ob_array, graph->output_count + side->exposed_count);
  if (!side->capture_failure)
    side->capture_failure =
        ob_session_run(side->exposed_session, sample->inputs, &sample->arena, outputs);
  if (side->capture_failure) return NULL;
  ob_array *values = ends_of(comparison, sample, outputs);
  for (size_t i = 0; i < side->exposed_count; i++)
    values[side->exposed[i]] = outputs[graph->output_count + i];
  return values;
}

static bool looking_changed(const ob_comparison *comparison, const ob_array *untouched,
                            const ob_array *captured) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (untouched[i].data &&
        !ob_same_bytes(&untouched[i], &captured[comparison->graph->outputs[i]]))
      return true;
  return false;
}

// The exposed run says nothing about these outputs, so the model is judged as one region, and
// cut models look for the ops that behave differently when nobody watches.
static void judge_untouched(const ob_comparison *comparison, ob_side *side, ob_sample *sample,
                            const ob_array *captured) {
  if (!side->whole) side->whole = ob_side_judge(comparison, side, mark_ends(comparison), NULL);
  bool was_faulty = side->changed_by_looking && ob_judge_status(side->whole) == OB_STATUS_FAULT;
  ob_judge_sample(side->whole, sample->index,
                  ends_of(comparison, sample, sample->outputs[side->role]));
  bool turned_faulty = !was_faulty && ob_judge_status(side->whole) == OB_STATUS_FAULT;
  if (!captured || side->repeats_differ) return;
  if ((!side->changed_by_looking++ || turned_faulty) && !comparison->has_state)
    ob_windows_search(comparison, side, sample->index, captured);
}

static const ob_array *judge_side(const ob_comparison *comparison, ob_side *side,
                                  ob_sample *sample) {
  if (!side->captured) prepare_side(comparison, side);
  ob_array *captured = capture(comparison, side, sample);
  if (!captured && !side->judge) { // it never ran, so the ends are all there is
    side->captured = mark_ends(comparison);
    side->exposed_count = 0;
    captured = capture(comparison, side, sample);
  }
  if (!side->judge) side->judge = ob_side_judge(comparison, side, side->captured, NULL);
  if (captured) ob_judge_sample(side->judge, sample->index, captured);
  if (!captured || looking_changed(comparison, sample->outputs[side->role], captured))
    judge_untouched(comparison, side, sample, captured);
  return captured;
}

static void compare_inner_tensors(ob_comparison *comparison, const ob_array *target,
                                  const ob_array *ref) {
  const ob_graph *graph = comparison->graph;
  bool is_first = !comparison->outputs_agree;
  if (is_first) comparison->outputs_agree = OB_NEW(comparison->arena, bool, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++) {
    bool agree = target && ref && (is_first || comparison->outputs_agree[n]);
    for (size_t i = 0; agree && i < graph->nodes[n].output_count; i++) {
      int32_t tensor = graph->nodes[n].outputs[i];
      agree = tensor != OB_ABSENT && target[tensor].data && ref[tensor].data &&
              ob_same_bytes(&target[tensor], &ref[tensor]);
    }
    comparison->outputs_agree[n] = agree;
  }
}

void ob_capture_and_judge(ob_comparison *comparison, ob_sample *sample) {
  const ob_array *captured[OB_ROLES] = {0};
  for (ob_role role = 0; role < OB_ROLES; role++)
    if (!ob_side_is_standard(&comparison->sides[role]))
      captured[role] = judge_side(comparison, &comparison->sides[role], sample);
  compare_inner_tensors(comparison, captured[OB_ROLE_TARGET], captured[OB_ROLE_REF]);
  ob_solos_compare(comparison, captured);
  if (sample->index >= comparison->sample_count || comparison->screened[sample->index].is_judged)
    return;
  comparison->screened[sample->index].is_judged = true;
  comparison->record->samples_judged++;
}
