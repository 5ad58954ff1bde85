// The runner's side of the protocol's framing (docs/runner-protocol.md).
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF(at) __attribute__((format(printf, (at), (at) + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { MAX_NAME = 64, MAX_TEXT = 4096 };

typedef struct field {
  char name[MAX_NAME];
  char *value; // aligned for any runtime, and followed by a NUL
  size_t size;
} field;

typedef struct message {
  char kind[MAX_NAME];
  field *fields;
  size_t count;
} message;

// Keeps stdout for the protocol; whatever a runtime prints goes to stderr from then on.
void message_claim_stdout(void);

bool message_read(message *out_message); // false at the end of the input
void message_clear(message *request);
void message_drop(message *request, const char *name);               // frees that field's value
const field *message_find(const message *request, const char *name); // NULL if there is none
const char *message_text(const message *request, const char *name, const char *fallback);

void message_begin(const char *kind);
void message_put(const char *name, const void *value, size_t size);
// The same without a copy, where that can be: the value must stay until the next request is read.
void message_lend(const char *name, const void *value, size_t size);
PRINTF(2) void message_put_text(const char *name, const char *format, ...);
void message_end(void);

// Zeroed and aligned. Without memory the runner exits.
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
