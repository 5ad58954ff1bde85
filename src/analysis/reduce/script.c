// repro.py: the script beside this file, with the case's facts in it.
#include <stdlib.h>
#include <string.h>

#include "analysis/reduce/reduction.h"
#include "report/json_value.h"

__asm__(".pushsection .rodata\n"
        "ob_repro_script: .incbin \"analysis/reduce/repro.py\"\n"
        ".byte 0\n"
        ".popsection\n");
extern const char ob_repro_script[] __attribute__((visibility("hidden")));

static const char facts_mark[] = "CASE: dict[str, Any] = {}";

static json_t *ports_json(const ob_model *model, const int32_t *ports, size_t count,
                          ob_arena *arena) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) {
    const ob_tensor *tensor = &model->graphs[0].tensors[ports[i]];
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++)
      json_array_append_new(shape, json_integer(tensor->shape.dims[axis]));
    json_array_append_new(list, json_pack("[oso]",
                                          ob_json_text(ob_case_port_name(model, ports[i], arena)),
                                          ob_dtypes[tensor->dtype].name, shape));
  }
  return list;
}

static json_t *text_or_empty(const char *text) {
  return ob_json_text(text ? text : "");
}

static json_t *words_json(const char *const *words) {
  json_t *list = json_array();
  for (; words && *words; words++) json_array_append_new(list, ob_json_text(*words));
  return list;
}

// Only strings, integers, lists and objects, whose JSON is Python too.
static json_t *facts_of(const ob_reduction *reduction, ob_arena *arena) {
  ob_recipe recipe = ob_reduction_recipe(reduction, arena);
  const ob_evidence *evidence = &reduction->evidence;
  const ob_graph *graph = &evidence->model->graphs[0];
  json_t *options = json_object();
  for (size_t i = 0; i < recipe.setting_count; i++)
    json_object_set_new(options, recipe.settings[i].key, ob_json_text(recipe.settings[i].value));
  ob_session_options session = ob_reduction_session(reduction);
  json_t *facts = json_pack(
      "{ss ss so so so so ss so si sI}", "cause", reduction->finding->cause, "runtime",
      recipe.runtime, "variant",
      recipe.program ? words_json(recipe.program) : ob_json_text(recipe.variant), "options",
      options, "launcher", words_json(recipe.launcher), "version", text_or_empty(evidence->version),
      "precision", evidence->precision ? evidence->precision->name : "fp32", "remote",
      text_or_empty(
          reduction->backend.place || reduction->backend.dump_path ? evidence->architecture : NULL),
      "threads", session.threads ? session.threads : 1, "timeout",
      (json_int_t)(session.timeout > 0 && session.timeout < INT32_MAX ? session.timeout + 1
                                                                      : INT32_MAX));
  json_object_update_new(
      facts,
      json_pack("{ss sI so so si sI}", "model",
                ob_arena_format(arena, "model.%s", evidence->model->format), "samples",
                (json_int_t)evidence->run_count, "inputs",
                ports_json(evidence->model, graph->inputs, graph->input_count, arena), "outputs",
                ports_json(evidence->model, graph->outputs, graph->output_count, arena),
                "accelerated", evidence->is_accelerated, "nodes", (json_int_t)graph->node_count));
  return facts;
}

void ob_case_script(const ob_reduction *reduction, ob_buffer *text) {
  ob_arena scratch = {0};
  json_t *facts = facts_of(reduction, &scratch), *value;
  const char *mark = strstr(ob_repro_script, facts_mark), *key;
  const char *closing_brace = mark + strlen(facts_mark) - 1;
  ob_buffer_append(text, ob_repro_script, (size_t)(closing_brace - ob_repro_script));
  json_object_foreach(facts, key, value) {
    char *literal = json_dumps(value, JSON_ENCODE_ANY);
    ob_buffer_printf(text, "\n    \"%s\": %s,", key, literal);
    free(literal);
  }
  ob_buffer_printf(text, "\n%s", closing_brace);
  json_decref(facts);
  ob_arena_clear(&scratch);
}
