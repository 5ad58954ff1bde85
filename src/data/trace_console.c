#include "data/trace_console.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <opblame_dump.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "data/npy.h"
#include "data/trace_writer.h"

enum { CHECKSUM_DIGITS = 8, MAX_NAME = 1 << 15 };

// Finds the marked lines. NULs are skipped: serial ports make them, and so does UTF-16.
typedef struct scanner {
  ob_bytes text;
  size_t at, line_feeds, returns;
  size_t line; // of the file, where `found` starts
  char found[OPBLAME_PRIVATE_LINE_SIZE];
} scanner;

typedef struct decoder {
  const char *path;
  scanner lines;
  ob_npz_writer *writer;
  char previous[OPBLAME_PRIVATE_LINE_SIZE];
  uint64_t next_number;  // of a marked line
  uint64_t device_count; // the device's number for the sample
  size_t samples;
  json_t *names; // in this sample

  bool is_open; // a tensor lacks some bytes
  ob_array tensor;
  size_t name_length;
  ob_buffer bytes; // its name, and then its values

  const ob_model *model;
  size_t graph;
  const ob_dump_options *options;
  ob_dump *dump;
} decoder;

static bool is_marked(const char *line) {
  return strncmp(line, "#OB", 3) == 0 && isdigit((unsigned char)line[3]);
}

// Takes the text from a mark up to the semicolon, or to whatever cuts it short.
static bool find_line(scanner *lines) {
  size_t length = 0;
  for (; lines->at < lines->text.size; lines->at++) {
    char next = (char)lines->text.data[lines->at];
    if (!next) continue;
    if (length && (strchr("#;\r\n", next) || length + 1 == sizeof lines->found)) {
      if (is_marked(lines->found)) return true;
      length = 0;
    }
    lines->line_feeds += next == '\n';
    lines->returns += next == '\r';
    if (!length && next != '#') continue;
    if (!length) lines->line = 1 + (lines->line_feeds ? lines->line_feeds : lines->returns);
    lines->found[length++] = next;
    lines->found[length] = 0;
  }
  return length && is_marked(lines->found);
}

static bool has_sound_checksum(const char *line) {
  size_t length = strlen(line);
  if (length <= CHECKSUM_DIGITS) return false;
  char own[CHECKSUM_DIGITS + 1];
  snprintf(own, sizeof own, "%08" PRIx32, opblame_private_checksum(line, length - CHECKSUM_DIGITS));
  return strcmp(own, line + length - CHECKSUM_DIGITS) == 0;
}

bool ob_console_log_is(const char *path) {
  scanner lines = {0};
  ob_error *error = ob_file_map(path, &lines.text);
  bool is_archive = lines.text.size > 4 && memcmp(lines.text.data, "PK\3\4", 4) == 0,
       is_log = false;
  while (!is_archive && !is_log && find_line(&lines))
    is_log = has_sound_checksum(lines.found) || strncmp(lines.found, "#OB1 ", 5) == 0;
  ob_file_unmap(&lines.text);
  ob_error_destroy(error);
  return is_log;
}

static ob_error *lost(const decoder *log, const char *problem) {
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "%s, line %zu: %s", log->path, log->lines.line, problem),
      "capture the log again from its start; print more slowly, and from one thread");
}

static ob_error *malformed(const decoder *log) {
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s, line %zu: this is no line of opblame_dump.h",
                               log->path, log->lines.line),
                       "print the tensors with that header, unchanged");
}

// A number and the space after it.
static bool take_number(const char **text, uint64_t *out_number) {
  size_t digits = strspn(*text, "0123456789");
  if (!digits || digits > 10 || (*text)[digits] != ' ') return false;
  *out_number = strtoull(*text, NULL, 10);
  *text += digits + 1;
  return true;
}

static ob_error *store_tensor(decoder *log, ob_arena *scratch) {
  const char *name = ob_text_utf8(scratch, ob_arena_format(scratch, "%.*s", (int)log->name_length,
                                                           ob_buffer_text(&log->bytes)));
  if (json_object_get(log->names, name))
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s, line %zu: %s comes twice in one sample",
                                 log->path, log->lines.line, name),
                         "call opblame_dump_next_sample() between runs, and write a tensor once");
  json_object_set_new(log->names, name, json_true());
  log->tensor.data = log->bytes.data + log->name_length;
  log->is_open = false;
  return ob_npz_put(log->writer, ob_arena_format(scratch, "sample %zu/%s", log->samples - 1, name),
                    &log->tensor, &(ob_npz_member *){NULL});
}

static ob_error *take_data(decoder *log, const char *text) {
  size_t length = strlen(text);
  unsigned char bytes[OPBLAME_PRIVATE_LINE_SIZE];
  int size = length > 4 ? EVP_DecodeBlock(bytes, (const unsigned char *)text, (int)length - 1) : -1;
  if (size < 3 || !log->is_open) return malformed(log);
  size -= (text[length - 2] == '=') + (text[length - 3] == '=');
  ob_buffer_append(&log->bytes, bytes, (size_t)size);
  size_t wanted = log->name_length + ob_array_size(&log->tensor);
  if (log->bytes.size != wanted) return log->bytes.size < wanted ? NULL : malformed(log);
  ob_arena scratch = {0};
  ob_error *error = store_tensor(log, &scratch);
  ob_arena_clear(&scratch);
  return error;
}

static ob_error *take_heading(decoder *log, const char *text, bool is_restart) {
  if (log->is_open) return lost(log, "the tensor before this line is cut short");
  uint64_t sample, name_length, dim;
  char type[16];
  if (!take_number(&text, &sample) || !take_number(&text, &name_length) || !name_length ||
      name_length > MAX_NAME || sscanf(text, "%15[a-z0-9]", type) != 1 || text[strlen(type)] != ' ')
    return malformed(log);
  log->tensor = (ob_array){ob_dtype_from_name(type)};
  ob_shape *shape = &log->tensor.shape;
  for (text += strlen(type) + 1; shape->rank < OB_MAX_RANK && take_number(&text, &dim);)
    shape->dims[shape->rank++] = (int64_t)dim;
  if (*text || ob_npz_stored_type(log->tensor.dtype) != log->tensor.dtype) return malformed(log);
  OB_TRY(
      ob_error_context(ob_sample_shape_check(shape), "%s, line %zu", log->path, log->lines.line));
  if (is_restart || sample != log->device_count) {
    log->samples++;
    json_object_clear(log->names);
  }
  log->device_count = sample;
  log->name_length = name_length;
  log->is_open = true;
  ob_buffer_clear(&log->bytes);
  return NULL;
}

static ob_error *take_line(decoder *log) {
  char *line = log->lines.found;
  if (!has_sound_checksum(line))
    return lost(log, "its checksum is wrong, so bytes were lost or changed");
  if (strncmp(line, "#OB1 ", 5) != 0)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "%s was printed by a newer opblame_dump.h", log->path),
        "use a newer opblame");
  if (strcmp(line, log->previous) == 0) return NULL; // printed to two channels
  memcpy(log->previous, line, sizeof log->previous);
  line[strlen(line) - CHECKSUM_DIGITS] = 0;
  const char *text = line + 5;
  uint64_t number;
  if (!take_number(&text, &number)) return malformed(log);
  if (number && number != log->next_number)
    return lost(log, number > log->next_number ? "lines were lost before this one"
                                               : "lines are out of order, or from two dumps");
  log->next_number = number + 1;
  if (strncmp(text, "T ", 2) == 0) return take_heading(log, text + 2, number == 0);
  return strncmp(text, "D ", 2) == 0 ? take_data(log, text + 2) : malformed(log);
}

static ob_error *open_decoded(const char *path, void *context) {
  decoder *log = context;
  ob_error *error = ob_dump_open(path, log->model, log->graph, log->options, &log->dump);
  // The user knows only the log.
  for (char *at; error && (at = strstr(error->message, path));) {
    char *message = ob_format("%.*s%s%s", (int)(at - error->message), error->message, log->path,
                              at + strlen(path));
    free(error->message);
    error->message = message;
  }
  return error;
}

static ob_error *decode(decoder *log) {
  OB_TRY(ob_file_map(log->path, &log->lines.text));
  const char *folder = getenv("TMPDIR");
  char *scratch = ob_format("%s/opblame-log", folder && *folder ? folder : P_tmpdir);
  ob_error *error = ob_npz_begin(scratch, &log->writer);
  free(scratch);
  OB_TRY(error);
  while (find_line(&log->lines)) OB_TRY(take_line(log));
  if (log->is_open) return lost(log, "the log ends in the middle of a tensor");
  return ob_npz_lend(log->writer, open_decoded, log);
}

ob_error *ob_console_log_open(const char *path, const ob_model *model, size_t graph,
                              const ob_dump_options *options, ob_dump **out_dump) {
  decoder log = {path, .names = json_object(), .model = model, .graph = graph, .options = options};
  ob_error *error = decode(&log);
  *out_dump = log.dump;
  ob_npz_end(log.writer);
  json_decref(log.names);
  ob_buffer_clear(&log.bytes);
  ob_file_unmap(&log.lines.text);
  return error;
}
