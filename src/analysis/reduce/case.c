// Writes the best case as a folder of the workspace, and then a summary that points to it.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/reduce/reduction.h"
#include "backend/scratch.h"
#include "base/file.h"
#include "data/polygraphy.h"
#include "data/trace_writer.h"
#include "report/json.h"

static const char summary_name[] = "summary.json";

const char *ob_case_port_name(const ob_model *model, int32_t tensor, ob_arena *arena) {
  const char *name = model->graphs[0].tensors[tensor].name;
  return *name || !model->index_prefix
             ? name
             : ob_arena_format(arena, "%s%d", model->index_prefix, tensor);
}

static const ob_array *arrays_of(const ob_run *run, ob_side_of_run side) {
  return side == OB_RUN_INPUTS     ? run->inputs
         : side == OB_RUN_EXPECTED ? run->expected
         : side == OB_RUN_ACTUAL   ? run->actual
                                   : run->allowed;
}

// One sample's array is written as it is, and several as a stack.
static ob_error *add_port(ob_npz_writer *writer, const ob_evidence *evidence, ob_side_of_run side,
                          size_t port, const char *name, size_t *added) {
  for (size_t s = 0; s < evidence->run_count; s++)
    if (!arrays_of(&evidence->runs[s], side)[port].data) return NULL;
  ++*added;
  ob_npz_member *member = NULL;
  if (evidence->run_count == 1)
    return ob_npz_put(writer, name, &arrays_of(evidence->runs, side)[port], &member);
  member = ob_npz_stack(writer, name);
  for (size_t s = 0; s < evidence->run_count; s++)
    OB_TRY(ob_npz_append(writer, member, &arrays_of(&evidence->runs[s], side)[port]));
  return NULL;
}

ob_error *ob_case_write_arrays(const ob_evidence *evidence, unsigned sides, const char *path) {
  static const char empty_archive[22] = "PK\5\6"; // libzip writes none
  const ob_graph *graph = &evidence->model->graphs[0];
  ob_npz_writer *writer;
  OB_TRY(ob_npz_begin(path, &writer));
  ob_arena scratch = {0};
  ob_error *error = NULL;
  size_t added = 0;
  for (unsigned side = OB_RUN_INPUTS; side <= OB_RUN_ALLOWED; side *= 2) {
    const int32_t *ports = side == OB_RUN_INPUTS ? graph->inputs : graph->outputs;
    size_t count = side == OB_RUN_INPUTS ? graph->input_count : graph->output_count;
    for (size_t i = 0; !error && (sides & side) && i < count; i++)
      error = add_port(writer, evidence, side, i,
                       ob_case_port_name(evidence->model, ports[i], &scratch), &added);
  }
  if (!error)
    error = added ? ob_npz_save(writer) : ob_file_write(path, empty_archive, sizeof empty_archive);
  ob_npz_end(writer);
  ob_arena_clear(&scratch);
  return error;
}

static ob_error *make_folder(const char *path) {
  if (mkdir(path, 0777) == 0 || errno == EEXIST) return NULL;
  return ob_fail(OB_ERROR_IO, "can't create %s: %s", path, strerror(errno));
}

static ob_error *write_tool_files(const ob_evidence *evidence, const char *folder,
                                  ob_arena *arena) {
  for (size_t s = 0; s < evidence->run_count; s++) {
    size_t count;
    const ob_sidecar *files = ob_model_tool_files(evidence->model, s, evidence->runs[s].inputs,
                                                  evidence->runs[s].expected, arena, &count);
    for (const ob_sidecar *file = files; file < files + count; file++) {
      OB_TRY(make_folder(
          ob_arena_format(arena, "%s/%.*s", folder, (int)strcspn(file->name, "/"), file->name)));
      OB_TRY(ob_file_write(ob_arena_format(arena, "%s/%s", folder, file->name), file->bytes.data,
                           file->bytes.size));
    }
  }
  return NULL;
}

// Releases `json`.
static ob_error *write_json(const char *path, json_t *json) {
  char *text = json_dumps(json, 0);
  json_decref(json);
  ob_error *error = ob_file_write(path, text, strlen(text));
  free(text);
  return error;
}

// Only for a format whose tools include Polygraphy.
static ob_error *write_polygraphy_inputs(const ob_evidence *evidence, const char *folder,
                                         ob_arena *arena) {
  static const char name[] = "inputs.json";
  if (!strstr(ob_model_tool_commands(evidence->model, arena), name)) return NULL;
  const ob_graph *graph = &evidence->model->graphs[0];
  json_t *samples = json_array();
  for (size_t s = 0; s < evidence->run_count; s++) {
    json_t *arrays = json_object();
    for (size_t i = 0; i < graph->input_count; i++)
      json_object_set_new(arrays, ob_case_port_name(evidence->model, graph->inputs[i], arena),
                          ob_polygraphy_array(&evidence->runs[s].inputs[i]));
    json_array_append_new(samples, arrays);
  }
  return write_json(ob_arena_format(arena, "%s/%s", folder, name), samples);
}

static ob_error *write_text(const char *folder, const char *name, ob_buffer *text,
                            ob_arena *arena) {
  ob_error *error =
      ob_file_write(ob_arena_format(arena, "%s/%s", folder, name), text->data, text->size);
  ob_buffer_clear(text);
  return error;
}

static ob_error *write_folder(const ob_reduction *reduction, bool is_complete, const char *folder,
                              ob_arena *arena) {
  static const char *const archives[] = {"inputs", "expected", "actual", "allowed"};
  const ob_evidence *evidence = &reduction->evidence;
  const ob_model *model = evidence->model;
  OB_TRY(make_folder(folder));
  OB_TRY(ob_file_write(ob_arena_format(arena, "%s/model.%s", folder, model->format),
                       model->bytes.data, model->bytes.size));
  for (size_t i = 0; i < OB_COUNT(archives); i++)
    OB_TRY(ob_case_write_arrays(evidence, 1U << i,
                                ob_arena_format(arena, "%s/%s.npz", folder, archives[i])));
  OB_TRY(write_tool_files(evidence, folder, arena));
  OB_TRY(write_polygraphy_inputs(evidence, folder, arena));
  ob_buffer text = {0};
  ob_case_script(reduction, &text);
  OB_TRY(write_text(folder, "repro.py", &text, arena));
  ob_case_report(reduction, is_complete, &text);
  return write_text(folder, "REPORT.md", &text, arena);
}

// Releases the summary.
static ob_error *write_summary(const ob_reduction *reduction, json_t *summary) {
  ob_arena scratch = {0};
  ob_error *error = write_json(
      ob_arena_format(&scratch, "%s/%s", reduction->options->workspace, summary_name), summary);
  ob_arena_clear(&scratch);
  return error;
}

static json_t *model_json(const ob_model *model, size_t graph) {
  return json_pack("{sIsI}", "ops", (json_int_t)model->graphs[graph].node_count, "bytes",
                   (json_int_t)model->bytes.size);
}

static json_t *summarise(const ob_reduction *reduction, bool is_complete, const char *folder) {
  const ob_evidence *evidence = &reduction->evidence;
  const ob_graph *graph = &evidence->model->graphs[0];
  json_t *ops = json_array();
  for (size_t n = 0; n < graph->node_count; n++)
    json_array_append_new(ops, ob_json_text(graph->nodes[n].op));
  return json_pack("{ss ss s[o] so so so sI sI sI sb sb so so}", "folder", folder, "verdict",
                   ob_verdict_names[reduction->record->verdict], "findings",
                   ob_finding_json(reduction->finding), "original",
                   model_json(reduction->origin.model, reduction->origin.graph_index), "reduced",
                   model_json(evidence->model, 0), "reduced_ops", ops, "samples",
                   (json_int_t)evidence->run_count, "tries", (json_int_t)reduction->tries, "builds",
                   (json_int_t)reduction->builds, "complete", is_complete, "rerun",
                   !reduction->backend.dump_path, "replaced", ob_case_replaced(reduction),
                   "remains", ob_case_remains(reduction));
}

ob_error *ob_case_publish(ob_reduction *reduction, bool is_complete) {
  ob_arena scratch = {0};
  const char *workspace = reduction->options->workspace;
  size_t number = ++reduction->published;
  const char *name = ob_arena_format(&scratch, "case%zu", number);
  ob_error *error = write_folder(reduction, is_complete,
                                 ob_arena_format(&scratch, "%s/%s", workspace, name), &scratch);
  if (!error) error = write_summary(reduction, summarise(reduction, is_complete, name));
  if (!error) ob_scratch_remove(ob_arena_format(&scratch, "%s/case%zu", workspace, number - 1));
  ob_arena_clear(&scratch);
  return error;
}

ob_error *ob_case_publish_nothing(const ob_reduction *reduction, const char *message,
                                  const char *hint) {
  return write_summary(reduction, json_pack("{ss ss ss}", "verdict",
                                            ob_verdict_names[reduction->record->verdict], "message",
                                            message, "hint", hint));
}

json_t *ob_reduce_latest(const char *workspace) {
  ob_arena scratch = {0};
  json_t *summary =
      json_load_file(ob_arena_format(&scratch, "%s/%s", workspace, summary_name), 0, NULL);
  ob_arena_clear(&scratch);
  return summary;
}
