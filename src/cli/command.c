#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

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

ob_error *ob_command_write_json(const ob_options *options, json_t *json) {
  ob_error *error = NULL;
  if (options->json) {
    ob_buffer text = {0};
    json_dump_callback(json, append_json, &text, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    ob_buffer_printf(&text, "\n");
    error = ob_command_write(options->json, &text);
    ob_buffer_clear(&text);
  }
  *options->record = json;
  return error;
}

ob_error *ob_command_conclude(const ob_options *options, const char *command, int status,
                              ob_error *error) {
  (void)command, (void)status;
  json_decref(*options->record);
  return error;
}
