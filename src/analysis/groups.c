#include "analysis/groups.h"

#include "analysis/pieces.h"

// Per tensor: no fusion of a quantised group reaches across it.
static bool *find_borders(const ob_comparison *comparison, const bool *captured) {
  const ob_graph *graph = comparison->graph;
  bool *borders = OB_NEW(comparison->arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    int32_t source = comparison->producers[t];
    bool is_shared = source != OB_ABSENT && comparison->readers[t] > 1 &&
                     !ob_node_decodes(&graph->nodes[source]);
    borders[t] = captured[t] &&
                 (comparison->ends[t] || is_shared || !ob_dtype_is_float(graph->tensors[t].dtype));
  }
  return borders;
}

static bool is_group(const ob_comparison *comparison, const ob_unit *unit) {
  size_t ops = 0, coders = 0;
  for (size_t i = 0; i < unit->node_count; i++) {
    const ob_node *node = &comparison->graph->nodes[unit->nodes[i]];
    if (comparison->constants[unit->nodes[i]]) continue;
    if (!*node->kind) return false;
    ops++;
    coders += ob_node_encodes(node) || ob_node_decodes(node);
  }
  return coders && ops > 1;
}

static ob_error *build(const ob_comparison *comparison, ob_side *side, ob_arena *arena) {
  ob_groups *groups = side->groups;
  ob_rewrite *lanes = OB_NEW(arena, ob_rewrite, groups->count);
  ob_buffer input_shapes = {0};
  ob_shape *shapes =
      ob_arena_copy(arena, comparison->shapes, comparison->graph->tensor_count * sizeof *shapes);
  for (size_t i = 0; i < groups->count; i++) {
    const ob_rewrite *own = &groups->lanes[i].rewrite;
    lanes[i] = *own;
    for (size_t j = 0; j < own->input_count; j++) {
      shapes[own->inputs[j]] = groups->lanes[i].input_shapes[j];
      ob_buffer_append(&input_shapes, &shapes[own->inputs[j]], sizeof *shapes);
    }
  }
  ob_rewrite rewrite = {comparison->graph_index, .shapes = shapes, .lanes = lanes,
                        .lane_count = groups->count};
  ob_error *error =
      ob_side_build(comparison, side, &rewrite,
                    ob_arena_copy(comparison->arena, input_shapes.data, input_shapes.size),
                    &groups->model, &groups->session);
  ob_buffer_clear(&input_shapes);
  return error;
}

// Gives the judge that they will have.
static ob_judge *open_groups(const ob_comparison *comparison, ob_side *side,
                             const ob_array *captured) {
  const ob_graph *graph = comparison->graph;
  ob_groups *groups = side->groups = OB_NEW(comparison->arena, ob_groups, 1);
  const bool *borders = find_borders(comparison, side->pieces->captured);
  bool *heads = OB_NEW(comparison->arena, bool, graph->node_count);
  ob_arena scratch = {0};
  size_t count;
  const ob_unit *units = ob_units_plan(graph, borders, side->pieces->included, &scratch, &count);
  groups->lanes = OB_NEW(comparison->arena, ob_cut, count);
  for (size_t i = 0; i < count && !groups->error; i++) {
    if (!is_group(comparison, &units[i])) continue;
    heads[ob_unit_head(&units[i])] = true;
    groups->error = ob_cut_plan(comparison, side, &units[i], OB_CUT_WINDOW, captured,
                                &groups->lanes[groups->count++]);
  }
  if (groups->count && !groups->error) groups->error = build(comparison, side, &scratch);
  ob_arena_clear(&scratch);
  return groups->session ? ob_side_judge(comparison, side, borders, heads) : NULL;
}

static ob_error *run_lanes(const ob_comparison *comparison, const ob_groups *groups,
                           const ob_array *captured, ob_arena *arena, ob_array *results) {
  const ob_graph *built = &groups->model->graphs[comparison->graph_index];
  ob_array *inputs = OB_NEW(arena, ob_array, built->input_count),
           *outputs = OB_NEW(arena, ob_array, built->output_count), *next = inputs;
  const ob_cut *end = groups->lanes + groups->count;
  for (const ob_cut *lane = groups->lanes; lane < end; next += lane++->rewrite.input_count)
    OB_TRY(ob_cut_feed(comparison, lane, captured, arena, next));
  OB_TRY(ob_session_run(groups->session, inputs, arena, outputs));
  for (const ob_cut *lane = groups->lanes; lane < end; outputs += lane++->result_count)
    OB_TRY(ob_cut_take(comparison, lane, outputs, arena, results));
  return NULL;
}

const ob_array *ob_groups_run(const ob_comparison *comparison, ob_groups *groups,
                              const ob_array *captured, ob_arena *arena) {
  if (!groups->session || groups->error) return NULL;
  ob_array *results =
      ob_arena_copy(arena, captured, comparison->graph->tensor_count * sizeof *results);
  groups->error = run_lanes(comparison, groups, captured, arena, results);
  return groups->error ? NULL : results;
}

void ob_groups_judge(const ob_comparison *comparison, ob_side *side, size_t sample,
                     const ob_array *captured) {
  ob_judge *judge = side->groups ? side->groups->judge : open_groups(comparison, side, captured);
  ob_arena scratch = {0};
  const ob_array *results = ob_groups_run(comparison, side->groups, captured, &scratch);
  if (results) {
    side->groups->judge = judge;
    ob_judge_apart(judge, sample, captured, results);
  } else if (!side->groups->judge) {
    ob_judge_destroy(judge);
  }
  ob_arena_clear(&scratch);
}

void ob_groups_close(ob_groups *groups) {
  ob_judge_destroy(groups->judge);
  ob_session_close(groups->session);
  ob_model_close(groups->model);
  for (size_t i = 0; i < groups->count; i++) ob_cut_close(&groups->lanes[i]);
  ob_error_destroy(groups->error);
}
