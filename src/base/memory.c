#include "base/memory.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// One heap block per allocation, so that the sanitizers see every overrun.
struct ob_arena_block {
  struct ob_arena_block *next;
  void (*release)(void *block);
  alignas(max_align_t) uint8_t data[];
};

_Noreturn static void out_of_memory(void) {
  fputs("error: out of memory\n"
        "  next: use smaller inputs (--shape), or raise the limit on memory\n",
        stderr);
  exit(2);
}

static size_t checked_size(size_t count, size_t size, size_t extra) {
  size_t total;
  if (__builtin_mul_overflow(count, size, &total) || __builtin_add_overflow(total, extra, &total))
    out_of_memory();
  return total ? total : 1;
}

void ob_memory_start(void) {
  mallopt(M_MMAP_THRESHOLD, 32 << 20); // the most that it allows
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  mallopt(M_ARENA_MAX, 1); // what one thread frees, the other needs next
}

void *ob_alloc(size_t count, size_t size) {
  void *block = calloc(1, checked_size(count, size, 0));
  if (!block) out_of_memory();
  return block;
}

void *ob_realloc(void *block, size_t count, size_t size) {
  block = realloc(block, checked_size(count, size, 0));
  if (!block) out_of_memory();
  return block;
}

char *ob_vformat(const char *format, va_list arguments) {
  char *text;
  if (vasprintf(&text, format, arguments) < 0) out_of_memory();
  return text;
}

char *ob_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  return text;
}

static void *add_block(ob_arena *arena, struct ob_arena_block *block) {
  block->next = arena->blocks;
  arena->blocks = block;
  return block->data;
}

void *ob_arena_alloc(ob_arena *arena, size_t count, size_t size) {
  return add_block(arena, ob_alloc(1, checked_size(count, size, sizeof *arena->blocks)));
}

void *ob_arena_raw(ob_arena *arena, size_t count, size_t size) {
  struct ob_arena_block *block = ob_realloc(NULL, 1, checked_size(count, size, sizeof *block));
  block->release = NULL;
  return add_block(arena, block);
}

void *ob_arena_with_release(ob_arena *arena, size_t size, void (*release)(void *block)) {
  void *data = ob_arena_alloc(arena, 1, size);
  arena->blocks->release = release;
  return data;
}

void ob_arena_take(ob_arena *arena, ob_arena *other) {
  while (other->blocks) {
    struct ob_arena_block *block = other->blocks;
    other->blocks = block->next;
    add_block(arena, block);
  }
}

void *ob_arena_keep(ob_arena *arena, ob_arena *other, void *data, size_t size) {
  enum { BYTES_PER_LOOK = 64 }; // so that looking never takes much longer than copying
  struct ob_arena_block **link = &other->blocks;
  for (size_t looks = size / BYTES_PER_LOOK; looks && *link; looks--, link = &(*link)->next) {
    struct ob_arena_block *block = *link;
    if (block->data != data) continue;
    *link = block->next;
    return add_block(arena, block);
  }
  return ob_arena_copy(arena, data, size);
}

void *ob_arena_copy(ob_arena *arena, const void *data, size_t size) {
  void *copy = ob_arena_raw(arena, size, 1);
  if (size) memcpy(copy, data, size);
  return copy;
}

char *ob_arena_format(ob_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  char *copy = ob_arena_copy(arena, text, strlen(text) + 1);
  free(text);
  return copy;
}

void ob_arena_clear(ob_arena *arena) {
  while (arena->blocks) {
    struct ob_arena_block *block = arena->blocks;
    arena->blocks = block->next;
    if (block->release) block->release(block->data);
    free(block);
  }
}

void *ob_buffer_extend(ob_buffer *buffer, size_t size) {
  size_t needed = checked_size(1, size, buffer->size + 1);
  if (!buffer->data || needed > buffer->capacity) {
    buffer->capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
    buffer->data = ob_realloc(buffer->data, buffer->capacity, 1);
  }
  uint8_t *added = memset(buffer->data + buffer->size, 0, size + 1);
  buffer->size += size;
  return added;
}

void ob_buffer_append(ob_buffer *buffer, const void *data, size_t size) {
  if (size) memcpy(ob_buffer_extend(buffer, size), data, size);
}

void ob_buffer_printf(ob_buffer *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  ob_buffer_append(buffer, text, strlen(text));
  free(text);
}

const char *ob_buffer_text(const ob_buffer *buffer) {
  return buffer->data ? (const char *)buffer->data : "";
}

char *ob_buffer_finish(ob_buffer *buffer, ob_arena *arena) {
  char *text = ob_arena_copy(arena, ob_buffer_text(buffer), buffer->size + 1);
  ob_buffer_clear(buffer);
  return text;
}

void ob_buffer_clear(ob_buffer *buffer) {
  free(buffer->data);
  *buffer = (ob_buffer){0};
}
