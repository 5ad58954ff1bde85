// Heap allocation, arenas and growing buffers. Nothing here returns NULL: sizes that come from
// files are checked against the limits first, and real exhaustion ends the program with status 2.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define OB_NONNULL __attribute__((returns_nonnull))

// Has the heap keep what is freed: a sample's tensors are as large as the last one's, and fresh
// pages cost more than most ops do.
void ob_memory_start(void);

// The caller frees these.
OB_NONNULL void *ob_alloc(size_t count, size_t size); // zeroed
OB_NONNULL void *ob_realloc(void *block, size_t count, size_t size);
OB_NONNULL OB_PRINTF(1) char *ob_format(const char *format, ...);
OB_NONNULL char *ob_vformat(const char *format, va_list arguments);

// Owns things that die together. Start it as {0}. Not thread-safe.
typedef struct ob_arena {
  struct ob_arena_block *blocks;
} ob_arena;

OB_NONNULL void *ob_arena_alloc(ob_arena *arena, size_t count, size_t size); // zeroed
OB_NONNULL void *ob_arena_raw(ob_arena *arena, size_t count, size_t size);   // not zeroed
OB_NONNULL void *ob_arena_copy(ob_arena *arena, const void *data, size_t size);
OB_NONNULL OB_PRINTF(2) char *ob_arena_format(ob_arena *arena, const char *format, ...);
// A zeroed block that is given to `release` just before it is freed.
OB_NONNULL void *ob_arena_with_release(ob_arena *arena, size_t size, void (*release)(void *block));
void ob_arena_take(ob_arena *arena, ob_arena *other); // moves all that `other` owns
// `data` for the life of `arena`: its block if `other` has one that starts there, or else a copy.
OB_NONNULL void *ob_arena_keep(ob_arena *arena, ob_arena *other, void *data, size_t size);
void ob_arena_clear(ob_arena *arena); // frees everything; the arena can be used again
#define OB_NEW(arena, type, count) ((type *)ob_arena_alloc((arena), (count), sizeof(type)))
#define OB_NEW_RAW(arena, type, count) ((type *)ob_arena_raw((arena), (count), sizeof(type)))

typedef struct ob_bytes {
  const uint8_t *data;
  size_t size;
} ob_bytes;

// Growing bytes or text, always followed by a NUL. Start it as {0}.
typedef struct ob_buffer {
  uint8_t *data;
  size_t size;
  size_t capacity;
} ob_buffer;

OB_NONNULL void *ob_buffer_extend(ob_buffer *buffer, size_t size); // returns the new, zeroed bytes
void ob_buffer_append(ob_buffer *buffer, const void *data, size_t size);
OB_PRINTF(2) void ob_buffer_printf(ob_buffer *buffer, const char *format, ...);
const char *ob_buffer_text(const ob_buffer *buffer);
char *ob_buffer_finish(ob_buffer *buffer, ob_arena *arena); // moves the text into the arena
void ob_buffer_clear(ob_buffer *buffer);                    // frees; it can be used again
