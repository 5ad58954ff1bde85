// The host's side of the runner protocol's framing (docs/runner-protocol.md). Nothing that a
// runner sends is trusted: lines, texts and their number are bounded, and so is time.
#pragma once

#include "backend/process.h"
#include "graph/array.h"

enum { OB_WIRE_MAX_LINE = 64, OB_WIRE_MAX_TEXT = 1 << 16 };

typedef struct ob_wire {
  ob_process *process;
  const char *violation; // how the runner broke the protocol; NULL if it went silent instead
  size_t waiting_size;
  uint8_t waiting[1 << 12]; // small writes, which would each wake the runner
} ob_wire;

void ob_wire_begin(ob_wire *wire, const char *kind, double timeout);
void ob_wire_put(ob_wire *wire, const char *name, const void *data, size_t size);
// The same in steps; the pieces must add up to `size`.
void ob_wire_open_value(ob_wire *wire, const char *name, size_t size);
void ob_wire_put_piece(void *wire, ob_bytes piece);
void ob_wire_close_value(ob_wire *wire);
OB_PRINTF(3) void ob_wire_put_text(ob_wire *wire, const char *name, const char *format, ...);
void ob_wire_put_type(ob_wire *wire, const char *name, ob_dtype dtype, const ob_shape *shape);
void ob_wire_end(ob_wire *wire);

// The readers return false on failure, after which the wire is of no more use.

typedef struct ob_wire_line {
  char name[OB_WIRE_MAX_LINE]; // a message's kind or a field's name; "" ends a message
  size_t size;                 // of the field's value
} ob_wire_line;

// Skips to the runner's first message, whose kind it has then read. What came before is logged.
OB_MUST_USE bool ob_wire_find_greeting(ob_wire *wire, const char *kind);
OB_MUST_USE bool ob_wire_get_kind(ob_wire *wire, ob_wire_line *out_line);
OB_MUST_USE bool ob_wire_get_field(ob_wire *wire, ob_wire_line *out_line);
OB_MUST_USE bool ob_wire_get_text(ob_wire *wire, size_t size, ob_arena *arena,
                                  const char **out_text);

// Reads the `data` field that follows a field whose text was `type`.
OB_MUST_USE bool ob_wire_get_array(ob_wire *wire, const char *type, ob_arena *arena,
                                   ob_array *out_array);

bool ob_wire_reject(ob_wire *wire, const char *violation); // returns false
bool ob_wire_parse_count(const char *text, int64_t *out_count);
