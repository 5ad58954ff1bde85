#include "backend/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values travel as they lie in memory");

enum { MAX_DIGITS = 18, TRUSTED_SIZE = 1 << 24 };

static void flush(ob_wire *wire) {
  ob_process_write(wire->process, wire->waiting, wire->waiting_size);
  wire->waiting_size = 0;
}

static void put_bytes(ob_wire *wire, const void *data, size_t size) {
  if (size > sizeof wire->waiting - wire->waiting_size) flush(wire);
  if (size > sizeof wire->waiting) {
    ob_process_write(wire->process, data, size);
  } else if (size) {
    memcpy(wire->waiting + wire->waiting_size, data, size);
    wire->waiting_size += size;
  }
}

static void put_line(ob_wire *wire, const char *text) {
  put_bytes(wire, text, strlen(text));
  put_bytes(wire, "\n", 1);
}

void ob_wire_begin(ob_wire *wire, const char *kind, double timeout) {
  ob_process_begin(wire->process, timeout);
  put_line(wire, kind);
}

void ob_wire_open_value(ob_wire *wire, const char *name, size_t size) {
  char line[OB_WIRE_MAX_LINE];
  snprintf(line, sizeof line, "%s %zu", name, size);
  put_line(wire, line);
}

void ob_wire_put_piece(void *wire, ob_bytes piece) {
  put_bytes(wire, piece.data, piece.size);
}

void ob_wire_close_value(ob_wire *wire) {
  put_line(wire, "");
}

void ob_wire_put(ob_wire *wire, const char *name, const void *data, size_t size) {
  ob_wire_open_value(wire, name, size);
  put_bytes(wire, data, size);
  ob_wire_close_value(wire);
}

void ob_wire_put_text(ob_wire *wire, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  ob_wire_put(wire, name, text, strlen(text));
  free(text);
}

void ob_wire_put_type(ob_wire *wire, const char *name, ob_dtype dtype, const ob_shape *shape) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s", ob_dtypes[dtype].name);
  for (int i = 0; i < shape->rank; i++) ob_buffer_printf(&text, " %" PRId64, shape->dims[i]);
  ob_wire_put(wire, name, text.data, text.size);
  ob_buffer_clear(&text);
}

void ob_wire_end(ob_wire *wire) {
  put_line(wire, "");
  flush(wire);
}

bool ob_wire_reject(ob_wire *wire, const char *violation) {
  wire->violation = violation;
  return false;
}

bool ob_wire_parse_count(const char *text, int64_t *out_count) {
  size_t digits = strspn(text, "0123456789");
  if (!digits || digits > MAX_DIGITS || text[digits]) return false;
  *out_count = strtoll(text, NULL, 10);
  return true;
}

bool ob_wire_find_greeting(ob_wire *wire, const char *kind) {
  // A login script or a Python start-up file may print first, and need not end its line.
  ob_buffer seen = {0};
  size_t length = strlen(kind) + 1;
  bool found = false;
  for (char byte; !found && ob_process_read(wire->process, &byte, 1);) {
    ob_buffer_append(&seen, &byte, 1);
    found = byte == '\n' && seen.size >= length &&
            memcmp(seen.data + seen.size - length, kind, length - 1) == 0;
    if (seen.size <= OB_WIRE_MAX_TEXT) continue;
    ob_wire_reject(wire, "it printed 64 KiB and no hello");
    break;
  }
  ob_process_add_log(wire->process, ob_buffer_text(&seen), seen.size - (found ? length : 0));
  ob_buffer_clear(&seen);
  return found;
}

bool ob_wire_get_kind(ob_wire *wire, ob_wire_line *out_line) {
  *out_line = (ob_wire_line){0};
  for (size_t i = 0; i < sizeof out_line->name; i++) {
    char byte;
    if (!ob_process_read(wire->process, &byte, 1)) return false;
    if (byte == '\n') return true;
    if (byte < ' ' || byte > '~') return ob_wire_reject(wire, "a header line is not text");
    out_line->name[i] = byte;
  }
  return ob_wire_reject(wire, "a header line is too long");
}

bool ob_wire_get_field(ob_wire *wire, ob_wire_line *out_line) {
  if (!ob_wire_get_kind(wire, out_line)) return false;
  if (!*out_line->name) return true;
  char *space = strchr(out_line->name, ' ');
  int64_t size;
  if (!space || space == out_line->name || !ob_wire_parse_count(space + 1, &size) ||
      (uint64_t)size > SIZE_MAX)
    return ob_wire_reject(wire, "a field does not start with its name and size");
  *space = '\0';
  out_line->size = (size_t)size;
  return true;
}

static bool end_value(ob_wire *wire) {
  char byte;
  if (!ob_process_read(wire->process, &byte, 1)) return false;
  return byte == '\n' || ob_wire_reject(wire, "a value is not followed by a line end");
}

bool ob_wire_get_text(ob_wire *wire, size_t size, ob_arena *arena, const char **out_text) {
  if (size > OB_WIRE_MAX_TEXT) return ob_wire_reject(wire, "a text is longer than 64 KiB");
  char *text = OB_NEW(arena, char, size + 1);
  *out_text = text;
  return ob_process_read(wire->process, text, size) && end_value(wire);
}

static bool parse_type(char *text, ob_array *array) {
  *array = (ob_array){.dtype = ob_dtype_from_name(strsep(&text, " "))};
  ob_shape *shape = &array->shape;
  while (text)
    if (shape->rank == OB_MAX_RANK ||
        !ob_wire_parse_count(strsep(&text, " "), &shape->dims[shape->rank++]))
      return false;
  ob_error *error = ob_shape_check(shape);
  bool is_valid = !error && ob_dtype_is_numeric(array->dtype);
  ob_error_destroy(error);
  return is_valid;
}

// Memory for a large array is spent only as its bytes arrive.
static bool get_data(ob_wire *wire, size_t size, ob_arena *arena, void **out_data) {
  if (size <= TRUSTED_SIZE) {
    *out_data = ob_arena_raw(arena, size, 1);
    return ob_process_read(wire->process, *out_data, size);
  }
  ob_buffer received = {0};
  bool is_alive = true;
  while (is_alive && received.size < size) {
    size_t piece = size - received.size < TRUSTED_SIZE ? size - received.size : TRUSTED_SIZE;
    is_alive = ob_process_read(wire->process, ob_buffer_extend(&received, piece), piece);
  }
  if (is_alive) *out_data = ob_arena_copy(arena, received.data, size);
  ob_buffer_clear(&received);
  return is_alive;
}

bool ob_wire_get_array(ob_wire *wire, const char *type, ob_arena *arena, ob_array *out_array) {
  char *words = ob_format("%s", type);
  bool is_valid = parse_type(words, out_array);
  free(words);
  if (!is_valid) return ob_wire_reject(wire, "an output has no valid type and shape");
  ob_wire_line line;
  if (!ob_wire_get_field(wire, &line)) return false;
  if (strcmp(line.name, "data") != 0) return ob_wire_reject(wire, "an output has no data");
  if (line.size != ob_array_size(out_array))
    return ob_wire_reject(wire, "an output's size does not fit its type and shape");
  return get_data(wire, line.size, arena, &out_array->data) && end_value(wire);
}
