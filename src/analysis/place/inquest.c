#include "analysis/place/inquest.h"

#include "analysis/place/dynamic.h"
#include "analysis/place/partition.h"

// Gives the graphs in the order of their ops.
static size_t list_graphs(const ob_place_subject *subject, bool with_callees, size_t *starts,
                          size_t *out_graphs) {
  const ob_model *model = subject->model;
  for (size_t g = 0; g < model->graph_count; g++) starts[g] = g == subject->graph ? 0 : SIZE_MAX;
  out_graphs[0] = subject->graph;
  size_t count = 1, next_start = model->graphs[subject->graph].node_count;
  for (size_t i = 0; with_callees && i < count; i++) {
    const ob_graph *graph = &model->graphs[out_graphs[i]];
    for (size_t n = 0; n < graph->node_count; n++)
      for (size_t c = 0; c < graph->nodes[n].callee_count; c++) {
        size_t callee = (size_t)graph->nodes[n].callees[c];
        if (starts[callee] != SIZE_MAX) continue;
        starts[callee] = next_start;
        next_start += model->graphs[callee].node_count;
        out_graphs[count++] = callee;
      }
  }
  return count;
}

static void list_ops(ob_inquest *inquest, const ob_place_subject *subject, bool with_callees) {
  const ob_model *model = subject->model;
  ob_placement *placement = inquest->placement;
  size_t *graphs = OB_NEW(inquest->arena, size_t, model->graph_count);
  inquest->starts = OB_NEW(inquest->arena, size_t, model->graph_count);
  size_t count = list_graphs(subject, with_callees, inquest->starts, graphs),
         last = graphs[count - 1];
  placement->op_count = inquest->starts[last] + model->graphs[last].node_count;
  placement->ops = OB_NEW(inquest->arena, ob_node_place, placement->op_count);
  inquest->beliefs = OB_NEW(inquest->arena, ob_belief, placement->op_count);
  for (size_t i = 0, op = 0; i < count; i++) {
    const ob_graph *graph = &model->graphs[graphs[i]];
    for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
      bool has_result = node->output_count && node->outputs[0] != OB_ABSENT;
      placement->ops[op++] = (ob_node_place){
          graphs[i], (int32_t)(node - graph->nodes), OB_TELL(inquest, "%s", node->op),
          has_result ? OB_TELL(inquest, "%s", graph->tensors[node->outputs[0]].name) : NULL,
          .partition = OB_ABSENT};
    }
  }
}

ob_inquest ob_inquest_open(const ob_place_subject *subject, bool with_callees, const char *backend,
                           unsigned source, ob_arena *arena, ob_placement *out_placement) {
  *out_placement =
      (ob_placement){backend,         subject->path,    .sources = source,      .nodes = -1,
                     .delegated = -1, .partitions = -1, .graph = subject->graph};
  ob_inquest inquest = {arena, subject->model, .driver = "the driver",
                        .driver_remedy = ob_cause_driver_refused.remedy,
                        .placement = out_placement};
  if (subject->model) list_ops(&inquest, subject, with_callees);
  return inquest;
}

const ob_node *ob_inquest_node(const ob_inquest *inquest, size_t op) {
  const ob_node_place *place = &inquest->placement->ops[op];
  return &inquest->model->graphs[place->graph].nodes[place->index];
}

static void believe_rules(ob_belief *belief, ob_objection objection) {
  *belief = (ob_belief){OB_FROM_RULES, objection, objection, .seen = belief->seen};
}

void ob_inquest_apply_rules(ob_inquest *inquest, const ob_rules *rules) {
  const ob_model *model = inquest->model;
  ob_placement *placement = inquest->placement;
  inquest->rules = *rules;
  if (rules->delegate) placement->rules = ob_rules_title(rules, inquest->arena);
  for (size_t op = 0; !model && rules->delegate && op < placement->op_count; op++) {
    ob_objection objection = ob_rules_judge_name(rules, placement->ops[op].op);
    if (objection.reason) believe_rules(&inquest->beliefs[op], objection);
  }
  for (size_t g = 0; model && g < model->graph_count; g++) {
    if (inquest->starts[g] == SIZE_MAX) continue;
    const ob_graph *graph = &model->graphs[g];
    ob_belief *beliefs = inquest->beliefs + inquest->starts[g];
    const ob_objection *objections =
        rules->delegate ? ob_rules_judge(rules, graph, inquest->arena) : NULL;
    const bool *unpackers = ob_rules_unpackers(rules, graph, inquest->arena);
    for (size_t n = 0; n < graph->node_count; n++) {
      if (objections) believe_rules(&beliefs[n], objections[n]);
      beliefs[n].is_unpacker = unpackers[n];
    }
  }
}

static void place_unpackers(const ob_inquest *inquest, const ob_graph *graph,
                            const ob_belief *beliefs, bool *taken, ob_arena *scratch) {
  const ob_delegate *delegate = inquest->rules.delegate;
  bool *cpu_reads = OB_NEW(scratch, bool, graph->tensor_count), takes_all = true;
  for (size_t n = 0; n < graph->node_count; n++) takes_all &= taken[n] || beliefs[n].is_unpacker;
  for (size_t n = graph->node_count; n-- > 0;) {
    const ob_node *node = &graph->nodes[n];
    if (beliefs[n].is_unpacker && delegate && delegate->unpacking == OB_UNPACKS_FP16_IF_ALL)
      taken[n] = takes_all;
    else if (beliefs[n].is_unpacker)
      taken[n] =
          node->output_count && node->outputs[0] != OB_ABSENT && !cpu_reads[node->outputs[0]];
    for (size_t i = 0; i < node->input_count && !taken[n]; i++)
      if (node->inputs[i] != OB_ABSENT) cpu_reads[node->inputs[i]] = true;
  }
}

static void predict_graph(ob_inquest *inquest, size_t index, size_t limit) {
  const ob_graph *graph = &inquest->model->graphs[index];
  ob_belief *beliefs = inquest->beliefs + inquest->starts[index];
  ob_arena scratch = {0};
  bool *taken = OB_NEW(&scratch, bool, graph->node_count);
  int32_t *partitions = OB_NEW(&scratch, int32_t, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++)
    taken[n] = !beliefs[n].is_unpacker && !beliefs[n].objection.reason;
  ob_partition_limit(graph, limit, taken);
  place_unpackers(inquest, graph, beliefs, taken, &scratch);
  size_t count = ob_partition(graph, taken, partitions);
  for (size_t n = 0; n < graph->node_count; n++) {
    beliefs[n].is_taken = taken[n];
    inquest->placement->ops[inquest->starts[index] + n].partition =
        taken[n] ? partitions[n] + (int32_t)inquest->predicted_partitions : OB_ABSENT;
    inquest->predicted += taken[n];
  }
  inquest->predicted_partitions += (int64_t)count;
  ob_arena_clear(&scratch);
}

static bool predict_with_limit(ob_inquest *inquest, size_t limit) {
  const ob_placement *told = inquest->placement;
  inquest->predicted = inquest->predicted_partitions = 0;
  inquest->limit = limit;
  for (size_t g = 0; g < inquest->model->graph_count; g++)
    if (inquest->starts[g] != SIZE_MAX) predict_graph(inquest, g, limit);
  bool fits = (told->delegated < 0 || told->delegated == inquest->predicted) &&
              (told->partitions < 0 || told->partitions == inquest->predicted_partitions) &&
              (told->nodes < 0 || told->nodes == (int64_t)told->op_count);
  for (size_t op = 0; op < told->op_count; op++) {
    const ob_belief *belief = &inquest->beliefs[op];
    fits &= belief->source || belief->is_unpacker;
    fits &= !belief->seen || belief->is_taken == (belief->seen == OB_WHERE_DELEGATE);
  }
  return fits;
}

// Apps and vendors set caps of their own, so the partitions that were told may be the cap.
bool ob_inquest_predict(ob_inquest *inquest) {
  int64_t told = inquest->placement->partitions;
  size_t limit = inquest->rules.max_partitions;
  bool has_no_cap = inquest->rules.delegate && !limit;
  if (!inquest->model) return false;
  inquest->fits =
      predict_with_limit(inquest, limit) ||
      (told > 0 && !has_no_cap &&
       (predict_with_limit(inquest, (size_t)told) || predict_with_limit(inquest, limit)));
  return inquest->fits;
}

void ob_inquest_fit_level(ob_inquest *inquest, int lowest) {
  const ob_rules usual = inquest->rules;
  if (!usual.delegate || !usual.delegate->levels || !inquest->model ||
      inquest->placement->delegated <= 0 || ob_inquest_predict(inquest))
    return;
  for (const ob_level *level = usual.delegate->levels; level->level; level++) {
    if (level->level < lowest) continue;
    ob_inquest_apply_rules(inquest,
                           &(ob_rules){usual.delegate, level->level, usual.max_partitions});
    if (ob_inquest_predict(inquest)) return;
  }
  ob_inquest_apply_rules(inquest, &usual);
}

ob_finding *ob_inquest_find(ob_inquest *inquest, const ob_cause *cause, ob_confidence confidence,
                            unsigned source, const char *message) {
  ob_place_finding *found = ob_buffer_extend(&inquest->findings, sizeof *found);
  *found = (ob_place_finding){{OB_SEVERITY_NOTE, cause ? cause->code : NULL, confidence,
                               .message = message, .remedy = cause ? cause->remedy : NULL},
                              inquest->placement->graph,
                              source};
  return &found->finding;
}

ob_finding *ob_inquest_settle(ob_inquest *inquest, const ob_cause *cause, ob_confidence confidence,
                              unsigned source, const char *message) {
  ob_placement *placement = inquest->placement;
  inquest->is_settled = true;
  placement->delegated = placement->partitions = 0;
  for (size_t op = 0; op < placement->op_count; op++) {
    ob_node_place *place = &placement->ops[op];
    *place = (ob_node_place){
        place->graph, place->index, place->op,   place->tensor,
        OB_WHERE_CPU, OB_ABSENT,    cause->code, "the delegate takes no node of this model",
        NULL,         confidence,   source};
  }
  ob_finding *finding = ob_inquest_find(inquest, cause, confidence, source, message);
  finding->severity = inquest->is_accelerator ? OB_SEVERITY_FAULT : OB_SEVERITY_NOTE;
  return finding;
}

void ob_inquest_blame_dynamic(ob_inquest *inquest, const char *words) {
  const ob_placement *placement = inquest->placement;
  const ob_model *model = inquest->model;
  int32_t node = model ? ob_first_dynamic_node(model, placement->graph, false) : OB_ABSENT;
  if (model && words && node == OB_ABSENT)
    node = ob_first_dynamic_node(model, placement->graph, true);
  if (!words && node == OB_ABSENT) return;
  const char *message =
      words ? "the runtime says that the graph has a dynamic tensor, which the delegate can't take"
            : "the delegate refuses any graph that has a dynamic tensor";
  if (node != OB_ABSENT)
    message = OB_TELL(inquest, "%s; by the rules, the first is the result of op %d %s", message,
                      node, placement->ops[node].op);
  ob_finding *finding =
      ob_inquest_settle(inquest, &ob_cause_dynamic_shape, words ? OB_PROVEN : OB_LIKELY,
                        words ? placement->sources : OB_FROM_RULES, message);
  if (node == OB_ABSENT) return;
  finding->ops = &placement->ops[node].index;
  finding->op_count = 1;
  finding->main_op = node;
  finding->op = placement->ops[node].op;
  finding->tensor = placement->ops[node].tensor;
}
