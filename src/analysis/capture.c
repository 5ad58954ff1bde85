#include "analysis/capture.h"

#include <math.h>

#include "analysis/groups.h"
#include "analysis/pieces.h"
#include "analysis/record/playback.h"
#include "analysis/regroup.h"
#include "analysis/round.h"
#include "analysis/solo.h"
#include "analysis/untouched.h"

static bool has_inner_tensors(const ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  bool *is_made = OB_NEW(comparison->arena, bool, graph->tensor_count), found = false;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    for (size_t i = 0; i < node->input_count; i++)
      found |= node->inputs[i] != OB_ABSENT && is_made[node->inputs[i]];
    for (size_t i = 0; i < node->output_count && !comparison->decoders[n]; i++) {
      if (node->outputs[i] == OB_ABSENT) continue;
      is_made[node->outputs[i]] = true;
      found |= !comparison->ends[node->outputs[i]];
    }
  }
  return found;
}

ob_array *ob_capture_again(const ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  if (sample->early[side->role].is_captured) return sample->early[side->role].captured;
  if (side->is_exposed && !side->playback)
    return ob_pieces_run(comparison, side->pieces, ob_sample_values(comparison, sample),
                         &sample->arena);
  if (!side->dump && !side->is_exposed)
    return side->session ? ob_sample_ends(comparison, sample, side->role) : NULL;
  ob_array *values = ob_sample_values(comparison, sample);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (sample->recorded[side->role][t].data && !graph->tensors[t].data)
      values[t] = sample->recorded[side->role][t];
  return values;
}

// A runtime need not write an op's spare results, so a dump may hold anything for them.
static void drop_spare_results(const ob_comparison *comparison, bool *captured) {
  const ob_graph *graph = comparison->graph;
  for (size_t n = 0; n < graph->node_count; n++)
    for (size_t i = 0; graph->nodes[n].output_count > 1 && i < graph->nodes[n].output_count; i++) {
      int32_t tensor = graph->nodes[n].outputs[i];
      if (tensor != OB_ABSENT && !comparison->ends[tensor] && !comparison->readers[tensor])
        captured[tensor] = false;
    }
}

// Also gives the side its judge, unless nothing of it runs.
static ob_array *capture_first(const ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  bool *captured =
      ob_arena_copy(comparison->arena, comparison->ends, graph->tensor_count * sizeof *captured);
  side->is_prepared = true;
  ob_array *values = NULL;
  if (side->dump) {
    for (size_t t = 0; t < graph->tensor_count; t++)
      captured[t] = ob_dump_has(side->dump, (int32_t)t);
    for (size_t i = 0; i < graph->input_count; i++) captured[graph->inputs[i]] = true;
    drop_spare_results(comparison, captured);
  } else if (side->playback) {
    ob_playback_prepare(comparison, side);
  } else if (side->session ? has_inner_tensors(comparison) : side->culprit.node_count > 0) {
    side->pieces = OB_NEW(comparison->arena, ob_pieces, 1);
    values = ob_pieces_build(comparison, side, &side->culprit, ob_sample_values(comparison, sample),
                             &sample->arena, side->pieces);
    side->is_exposed = values != NULL;
  }
  if (side->is_exposed)
    side->judge = ob_side_judge(comparison, side, side->pieces->captured, side->pieces->included);
  else if (side->dump || side->session)
    side->judge = ob_side_judge(comparison, side, captured, NULL);
  return values ? values : ob_capture_again(comparison, side, sample);
}

ob_array *ob_capture(const ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  return side->is_prepared ? ob_capture_again(comparison, side, sample)
                           : capture_first(comparison, side, sample);
}

static const ob_array *judge_side(const ob_comparison *comparison, ob_side *side,
                                  ob_sample *sample) {
  if (!sample->early[side->role].is_captured) ob_round_make_way(comparison);
  ob_array *captured = ob_capture(comparison, side, sample);
  if (!side->judge) return NULL;
  if (captured) ob_judge_sample(side->judge, sample->index, captured);
  ob_round_make_way(comparison);
  if (captured && side->is_exposed && side->spec.has_optimiser) {
    if (sample->index < comparison->sample_count)
      ob_regroup(comparison, side, sample->index, captured);
    if (comparison->folds) ob_groups_judge(comparison, side, sample->index, captured);
  }
  if (side->is_exposed && side->session) ob_check_untouched(comparison, side, sample, captured);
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
  comparison->furthest_judged =
      fmaxf(comparison->furthest_judged, comparison->screened[sample->index].distance);
}
