#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/model.h"
#include "report/junit.h"
#include "report/node_data.h"

bool ob_command_prints_text(const ob_options *options) {
  return !options->is_stdout_taken;
}

ob_error *ob_command_write(const char *path, const ob_buffer *content) {
  if (strcmp(path, "-") != 0) return ob_file_write(path, content->data, content->size);
  if (content->size) fwrite(content->data, 1, content->size, stdout);
  return NULL;
}

static int append_json(const char *text, size_t size, void *buffer) {
  ob_buffer_append(buffer, text, size);
  return 0;
}

static ob_error *write_json(const char *path, const json_t *json) {
  ob_buffer text = {0};
  json_dump_callback(json, append_json, &text, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
  ob_buffer_printf(&text, "\n");
  ob_error *error = ob_command_write(path, &text);
  ob_buffer_clear(&text);
  return error;
}

ob_error *ob_command_write_json(const ob_options *options, json_t *json) {
  *options->record = json;
  return options->json ? write_json(options->json, json) : NULL;
}

// The one whose ops the record lists: of quant's two, the quantised one. NULL if there is none.
static const char *subject_of(const ob_options *options) {
  return options->operand_count ? options->operands[options->operand_count - 1] : NULL;
}

static ob_error *write_node_data(const ob_options *options, const json_t *record) {
  if (!subject_of(options))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "node data needs the model"),
                         "name the model file too");
  ob_model *model;
  OB_TRY(ob_model_open(subject_of(options), &model));
  size_t graph;
  ob_error *error = ob_model_pick_graph(model, options->signature, &graph);
  if (!error) {
    json_t *json = ob_node_data_json(record, model, graph);
    error = write_json(options->node_data, json);
    json_decref(json);
  }
  ob_model_close(model);
  return error;
}

static ob_error *write_junit(const char *path, const ob_junit_run *run) {
  ob_buffer text = {0};
  ob_junit_render(run, &text);
  ob_error *error = ob_command_write(path, &text);
  ob_buffer_clear(&text);
  return error;
}

// JUnit is written after an error too, or CI would read the file of an earlier run.
ob_error *ob_command_conclude(const ob_options *options, const char *command, int status,
                              ob_error *error) {
  json_t *record = *options->record;
  if (!error && record && options->node_data) error = write_node_data(options, record);
  if (options->junit) {
    ob_error *own =
        write_junit(options->junit, &(ob_junit_run){command, subject_of(options), record, error,
                                                    status != OB_EXIT_PASS});
    if (error)
      ob_error_destroy(own);
    else
      error = own;
  }
  json_decref(record);
  return error;
}
