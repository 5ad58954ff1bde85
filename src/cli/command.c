#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

bool ob_command_prints_text(const ob_options *options) {
  return !options->json || strcmp(options->json, "-") != 0;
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
    if (ob_command_prints_text(options))
      error = ob_file_write(options->json, text.data, text.size);
    else
      fputs(ob_buffer_text(&text), stdout);
    ob_buffer_clear(&text);
  }
  json_decref(json);
  return error;
}
