// repro.py: the script beside this file, with the case's facts in it.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analysis/cause.h"
#include "analysis/reduce/reduction.h"
#include "backend/table.h"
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

// Its words, with files named so that they are found from any folder.
static json_t *program_json(const char *program, ob_arena *arena) {
  json_t *words = json_array();
  const char *separators = access(program, F_OK) == 0 ? "" : " ";
  for (char *rest = ob_arena_format(arena, "%s", program); rest;) {
    const char *word = strsep(&rest, separators);
    bool is_path = strchr(word, '/') || json_array_size(words);
    char *folder = is_path && *word != '/' && access(word, F_OK) == 0 ? getcwd(NULL, 0) : NULL;
    if (*word)
      json_array_append_new(
          words, ob_json_text(folder ? ob_arena_format(arena, "%s/%s", folder, word) : word));
    free(folder);
  }
  return words;
}

// Only strings, integers, lists and objects, whose JSON is Python too.
static json_t *facts_of(const ob_reduction *reduction, ob_arena *arena) {
  const ob_backend_spec *spec = &reduction->backend;
  const ob_evidence *evidence = &reduction->evidence;
  const ob_graph *graph = &evidence->model->graphs[0];
  json_t *options = json_object(), *launcher = json_array();
  for (size_t i = 0; !spec->dump_path && i < spec->setting_count; i++)
    json_object_set_new(options, spec->settings[i].key, ob_json_text(spec->settings[i].value));
  for (const char *const *word = spec->launcher; word && *word; word++)
    json_array_append_new(launcher, ob_json_text(*word));
  ob_session_options session = ob_reduction_session(reduction);
  return json_pack(
      "{ss ss so so so so si sI ss sI so so si sI}", "cause", reduction->finding->cause, "runtime",
      spec->backend->name, "variant",
      spec->backend->kind == OB_BACKEND_PROGRAM
          ? program_json(spec->variant, arena)
          : text_or_empty(spec->dump_path ? NULL : spec->runner_variant),
      "options", options, "launcher", launcher, "version", text_or_empty(evidence->version),
      "threads", session.threads ? session.threads : 1, "timeout",
      (json_int_t)(session.timeout > 0 && session.timeout < INT32_MAX ? session.timeout + 1
                                                                      : INT32_MAX),
      "model", ob_arena_format(arena, "model.%s", evidence->model->format), "samples",
      (json_int_t)evidence->run_count, "inputs",
      ports_json(evidence->model, graph->inputs, graph->input_count, arena), "outputs",
      ports_json(evidence->model, graph->outputs, graph->output_count, arena), "accelerated",
      evidence->is_accelerated, "nodes", (json_int_t)graph->node_count);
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
