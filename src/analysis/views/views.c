#include "analysis/views/views.h"

#include "analysis/batches.h"
#include "analysis/cause.h"
#include "analysis/unit.h"

ob_views ob_views_create(bool has_tensors) {
  return (ob_views){json_pack("{sb s{} s{}}", "has_tensors", has_tensors, "tracks", "samples"),
                    has_tensors};
}

void ob_views_clear(ob_views *views) {
  json_decref(views->json);
  ob_arena_clear(&views->arena);
}

void ob_views_set_budget(ob_views *views, size_t megabytes) {
  ob_diff_options options = {.memory = megabytes};
  if (views) views->budget = ob_batch_budget(&(ob_comparison){&options});
}

// Edges from nodes that only state constants would hide the flow of data, so they are left out.
static json_t *sources_of(const ob_node *node, const int32_t *producers, const bool *constants) {
  json_t *sources = json_array();
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t source = node->inputs[i] == OB_ABSENT ? OB_ABSENT : producers[node->inputs[i]];
    if (source != OB_ABSENT && !constants[source])
      json_array_append_new(sources, json_integer(source));
  }
  return sources;
}

void ob_views_add_graph(ob_views *views, const ob_graph *graph) {
  ob_arena scratch = {0};
  const int32_t *producers = ob_tensor_producers(graph, &scratch);
  const bool *constants = ob_constant_nodes(graph, &scratch);
  bool *is_input = OB_NEW(&scratch, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++) is_input[graph->inputs[i]] = true;
  json_t *sources = json_array(), *firsts = json_array(), *lasts = json_array();
  json_t *ops = json_array(), *tensors = json_array();
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    json_array_append_new(sources, sources_of(node, producers, constants));
    json_array_append_new(ops, ob_json_text(node->op));
    bool has_result = node->output_count && node->outputs[0] != OB_ABSENT, reads_input = false;
    json_array_append_new(tensors,
                          ob_json_text(has_result ? graph->tensors[node->outputs[0]].name : NULL));
    for (size_t i = 0; i < node->input_count; i++)
      reads_input |= node->inputs[i] != OB_ABSENT && is_input[node->inputs[i]];
    if (reads_input) json_array_append_new(firsts, json_integer((json_int_t)n));
  }
  for (size_t i = 0; i < graph->output_count; i++)
    if (producers[graph->outputs[i]] != OB_ABSENT)
      json_array_append_new(lasts, json_integer(producers[graph->outputs[i]]));
  json_object_set_new(views->json, "graph",
                      json_pack("{so so so so so}", "ops", ops, "tensors", tensors, "sources",
                                sources, "read_inputs", firsts, "make_outputs", lasts));
  ob_arena_clear(&scratch);
}

void ob_views_add_words(ob_views *views, const ob_record *record) {
  json_t *advice = json_array(), *labels = json_object();
  for (size_t i = 0; i < record->advice_count; i++)
    json_array_append_new(advice, ob_json_text(record->advice[i]));
  for (ob_role role = 0; role < OB_ROLES; role++)
    json_object_set_new(labels, ob_role_names[role], ob_json_text(record->sides[role].label));
  json_object_update_new(views->json, json_pack("{so so}", "advice", advice, "labels", labels));
}

void ob_views_add_causes(ob_views *views, const json_t *report) {
  const json_t *findings = json_object_get(report, "findings");
  json_t *causes = json_object();
  for (size_t i = 0; i < json_array_size(findings); i++) {
    const char *code = json_string_value(json_object_get(json_array_get(findings, i), "cause"));
    const ob_cause *cause = code && !json_object_get(causes, code) ? ob_cause_named(code) : NULL;
    if (cause)
      json_object_set_new(causes, code,
                          json_pack("{ss? ss?}", "what", cause->what, "proof", cause->proof));
  }
  json_object_set_new(views->json, "causes", causes);
}
