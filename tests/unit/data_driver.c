// Lets pytest see what src/data reads. Prints JSON, and writes the values of every read to OUT.
//   data_driver OUT MODEL [OPTION VALUE]...
// The options are those of `diff` for inputs, --dump PATH with --map and --format, --sizes stored,
// and --read with indices such as 2,0,2.
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "data/dump.h"
#include "data/samples.h"
#include "formats/model.h"

typedef struct session {
  ob_arena arena;
  FILE *values;
  json_t *result;
  ob_model *model;
  ob_samples *samples;
  ob_dump *dump;
  ob_sample_options options;
  ob_dump_options dump_options;
  const char *dump_path, *order;
} session;

static json_t *text(session *run, const char *value) {
  return value ? json_string(ob_text_utf8(&run->arena, value)) : json_null();
}

static void parse(session *run, int argc, char **argv) {
  const char **inputs = OB_NEW(&run->arena, const char *, (size_t)argc);
  const char **shapes = OB_NEW(&run->arena, const char *, (size_t)argc);
  run->options = (ob_sample_options){.inputs = inputs, .shapes = shapes};
  for (int i = 3; i + 1 < argc; i += 2) {
    const char *option = argv[i], *value = argv[i + 1];
    if (strcmp(option, "-i") == 0) inputs[run->options.input_count++] = value;
    if (strcmp(option, "--shape") == 0) shapes[run->options.shape_count++] = value;
    if (strcmp(option, "--samples") == 0) run->options.samples = strtoull(value, NULL, 10);
    if (strcmp(option, "--seed") == 0) run->options.seed = strtoull(value, NULL, 10);
    if (strcmp(option, "--mean") == 0) run->options.mean = value;
    if (strcmp(option, "--scale") == 0) run->options.scale = value;
    if (strcmp(option, "--channels") == 0) run->options.channels = value;
    if (strcmp(option, "--sizes") == 0) run->options.keeps_stored_shapes = true;
    if (strcmp(option, "--dump") == 0) run->dump_path = value;
    if (strcmp(option, "--map") == 0) run->dump_options.map = value;
    if (strcmp(option, "--format") == 0) run->dump_options.format = value;
    if (strcmp(option, "--read") == 0) run->order = value;
  }
}

static ob_error *read_sample(session *run, size_t index, ob_arena *arena) {
  const ob_graph *graph = run->model->graphs;
  size_t count = run->dump ? graph->tensor_count : graph->input_count;
  ob_array *arrays = OB_NEW(arena, ob_array, count);
  OB_TRY(run->dump ? ob_dump_read(run->dump, index, arena, arrays)
                   : ob_samples_read(run->samples, index, arena, arrays));
  json_t *layouts = json_array();
  for (size_t i = 0; i < count; i++) {
    if (!arrays[i].data) continue;
    fwrite(arrays[i].data, 1, ob_array_size(&arrays[i]), run->values);
    json_array_append_new(layouts,
                          json_pack("[Iss]", (json_int_t)i, ob_dtypes[arrays[i].dtype].name,
                                    ob_shape_text(arena, &arrays[i].shape)));
  }
  const char *label = run->dump ? ob_dump_label(run->dump, index, arena)
                                : ob_samples_label(run->samples, index, arena);
  json_array_append_new(json_object_get(run->result, "reads"),
                        json_pack("[oo]", text(run, label), layouts));
  return NULL;
}

static ob_error *read_all(session *run, const char *model_path) {
  OB_TRY(ob_model_open(model_path, &run->model));
  if (!run->dump_path || run->options.input_count)
    OB_TRY(ob_samples_open(run->model, 0, &run->options, &run->samples));
  run->dump_options.samples = run->samples;
  if (run->dump_path)
    OB_TRY(ob_dump_open(run->dump_path, run->model, 0, &run->dump_options, &run->dump));
  size_t count = run->dump ? ob_dump_sample_count(run->dump) : ob_samples_count(run->samples);
  char *order = (char *)run->order;
  for (size_t i = 0; order ? *order != '\0' : i < count; i++) {
    ob_arena arena = {0};
    size_t index = order ? strtoull(order + (*order == ','), &order, 10) : i;
    ob_error *error = read_sample(run, index, &arena);
    ob_arena_clear(&arena);
    if (error) return error;
  }
  json_t *told = json_object_get(run->result, "told");
  if (run->dump) json_array_append_new(told, text(run, ob_dump_describe(run->dump, &run->arena)));
  for (size_t i = 0; run->samples && i < run->model->graphs->input_count; i++)
    json_array_append_new(told, text(run, ob_samples_describe(run->samples, i, &run->arena)));
  return NULL;
}

// This process's own peak: getrusage would count its parent's too.
static json_t *peak_memory(void) {
  FILE *status = fopen("/proc/self/status", "re");
  char line[256];
  long long kibibytes = 0;
  while (status && fgets(line, sizeof line, status))
    if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtoll(line + 6, NULL, 10);
  if (status) fclose(status);
  return json_integer(kibibytes << 10);
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  session run = {.values = fopen(argv[1], "we")};
  if (!run.values) return 2;
  run.result = json_pack("{s[]s[]}", "reads", "told");
  parse(&run, argc, argv);
  ob_error *error = read_all(&run, argv[2]);
  json_object_set_new(run.result, "error", text(&run, error ? error->message : NULL));
  json_object_set_new(run.result, "hint", text(&run, error ? error->hint : NULL));
  json_object_set_new(run.result, "peak_memory", peak_memory());
  json_dumpf(run.result, stdout, 0);
  json_decref(run.result);
  ob_error_destroy(error);
  ob_dump_close(run.dump);
  ob_samples_close(run.samples);
  ob_model_close(run.model);
  ob_arena_clear(&run.arena);
  return fclose(run.values) != 0;
}
