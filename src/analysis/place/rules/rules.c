#include "analysis/place/rules/rules.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/place/remedies.h"
#include "analysis/unit.h"

static const ob_delegate *const delegates[] = {&ob_delegate_nnapi, &ob_delegate_gpu,
                                               &ob_delegate_litert_gpu, &ob_delegate_xnnpack};

static ob_rules default_rules(const ob_delegate *delegate) {
  return (ob_rules){delegate, delegate->default_level, delegate->max_partitions};
}

// Moves past `word` if the text starts with it, and a separator or the end follows.
static bool take_word(const char **text, const char *word) {
  if (!word || strncasecmp(*text, word, strlen(word)) != 0 || !strchr(":,=", (*text)[strlen(word)]))
    return false;
  *text += strlen(word);
  return true;
}

static bool take_level(const char **text, ob_rules *rules) {
  for (const ob_level *level = rules->delegate->levels; level && level->level; level++) {
    if (!take_word(text, level->name)) continue;
    rules->level = level->level;
    return true;
  }
  return false;
}

static bool take_setting(const char **text, ob_rules *rules) {
  if (take_word(text, "partitions")) {
    if (**text != '=' || !strspn(*text + 1, "0123456789")) return false;
    rules->max_partitions = strtoul(*text + 1, (char **)text, 10);
    return true;
  }
  if ((take_word(text, "level") || take_word(text, "api")) && **text == '=') ++*text;
  return take_level(text, rules);
}

ob_error *ob_rules_parse(const char *text, ob_rules *out_rules) {
  const char *rest = text + strspn(text, " ");
  *out_rules = (ob_rules){0};
  for (size_t i = 0; i < OB_COUNT(delegates) && !out_rules->delegate; i++)
    if (take_word(&rest, delegates[i]->name) || take_word(&rest, delegates[i]->backend))
      *out_rules = default_rules(delegates[i]);
  bool is_valid = out_rules->delegate;
  while (is_valid && *(rest += strspn(rest, " "))) {
    is_valid = strchr(":,", *rest++);
    rest += strspn(rest, " ");
    is_valid = is_valid && take_setting(&rest, out_rules);
  }
  if (is_valid) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "there are no rules '%s'", text),
                       "choose nnapi[:LEVEL], gpu, litert-gpu or xnnpack, perhaps with "
                       ",partitions=N; LEVEL is an Android API level from 27 to 36, or fl5 to fl8");
}

ob_rules ob_rules_for_backend(const char *label) {
  for (size_t i = 0; i < OB_COUNT(delegates); i++)
    if (delegates[i]->backend && strcmp(delegates[i]->backend, label) == 0)
      return default_rules(delegates[i]);
  return (ob_rules){0};
}

ob_rules ob_rules_for_log(const char *log_name) {
  for (size_t i = 0; i < OB_COUNT(delegates); i++)
    if (strcmp(delegates[i]->log_name, log_name) == 0) return default_rules(delegates[i]);
  return (ob_rules){0};
}

ob_error *ob_rules_check_model(const ob_delegate *delegate, const ob_model *model) {
  if (strcmp(delegate->format, model->format) == 0) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_USAGE,
                               "the rules and logs of %s are about %s models, not %s ones",
                               delegate->title, delegate->format, model->format),
                       "ask a backend that runs this model, with --on");
}

const char *ob_rules_title(const ob_rules *rules, ob_arena *arena) {
  for (const ob_level *level = rules->delegate->levels; level && level->level; level++)
    if (level->level == rules->level)
      return ob_arena_format(arena, "%s at %s", rules->delegate->title, level->title);
  return rules->delegate->title;
}

bool *ob_rules_unpackers(const ob_rules *rules, const ob_graph *graph, ob_arena *arena) {
  bool *unpackers = ob_weight_decoders(graph, arena);
  if (!rules->delegate) return unpackers;
  uint64_t types = rules->delegate->unpacking == OB_UNPACKS_FOR_ITS_OPS ? OB_F16 | OB_I8 : OB_F16;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    if (unpackers[n] && strcmp(node->kind, "dequantize") == 0)
      unpackers[n] = OB_TYPE(graph->tensors[node->inputs[0]].dtype) & types;
  }
  return unpackers;
}

static ob_objection check_operand(ob_candidate *candidate, const ob_demand *demand, int32_t tensor,
                                  const char *role) {
  if (tensor == OB_ABSENT) return OB_NO_OBJECTION;
  candidate->tensor = &candidate->graph->tensors[tensor];
  candidate->role = demand->name ? demand->name : role;
  return demand->check(candidate, demand);
}

static ob_objection check_demand(ob_candidate *candidate, const ob_demand *demand) {
  const ob_node *node = candidate->node;
  if (demand->operand >= 0)
    return check_operand(candidate, demand, ob_node_input(node, demand->operand), "input");
  bool is_of_results = demand->operand == OB_RESULT || demand->operand == OB_RESULTS;
  const int32_t *tensors = is_of_results ? node->outputs : node->inputs;
  size_t count = is_of_results ? node->output_count : node->input_count;
  ob_objection objection = {0};
  for (size_t i = 0; i < count && !objection.reason && (!i || demand->operand != OB_RESULT); i++)
    if (demand->operand != OB_COMPUTED_INPUTS || !ob_candidate_is_constant(candidate, (int)i))
      objection = check_operand(candidate, demand, tensors[i], is_of_results ? "result" : "input");
  return objection;
}

static ob_objection check_demands(const ob_delegate *delegate, ob_candidate *candidate) {
  ob_objection objection = {0};
  for (size_t i = 0; i < delegate->demand_count && !objection.reason; i++) {
    const ob_demand *demand = &delegate->demands[i];
    if (candidate->level < demand->from || (demand->below && candidate->level >= demand->below))
      continue;
    if (*demand->ops == '*' || ob_names_include(demand->ops, candidate->node->op))
      objection = check_demand(candidate, demand);
  }
  return objection;
}

ob_objection ob_rules_judge_name(const ob_rules *rules, const char *op) {
  if (ob_names_include(rules->delegate->ops, op)) return OB_NO_OBJECTION;
  return (ob_objection){"the delegate has no such op", ob_remedy_for_op(op)};
}

static ob_objection judge_node(const ob_rules *rules, ob_candidate candidate) {
  ob_objection objection = ob_rules_judge_name(rules, candidate.node->op);
  if (objection.reason) return objection;
  objection = check_demands(rules->delegate, &candidate);
  if (!objection.reason) return objection;
  if (!objection.remedy) objection.remedy = ob_remedy_for_op(candidate.node->op);
  for (const ob_level *level = rules->delegate->levels; level && level->level; level++) {
    candidate.level = level->level;
    if (level->level > rules->level && !check_demands(rules->delegate, &candidate).reason)
      return ob_object(&candidate, objection.remedy, "%s; it passes from %s", objection.reason,
                       level->title);
  }
  return objection;
}

ob_objection *ob_rules_judge(const ob_rules *rules, const ob_graph *graph, ob_arena *arena) {
  const bool *unpackers = ob_rules_unpackers(rules, graph, arena);
  const int32_t *producers = ob_tensor_producers(graph, arena);
  bool *is_constant = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++)
    is_constant[t] =
        graph->tensors[t].data || (producers[t] != OB_ABSENT && unpackers[producers[t]]);
  ob_objection *objections = OB_NEW(arena, ob_objection, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++)
    if (!unpackers[n])
      objections[n] = judge_node(
          rules, (ob_candidate){arena, graph, &graph->nodes[n], is_constant, rules->level});
  return objections;
}
