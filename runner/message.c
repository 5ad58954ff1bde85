#include "message.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values travel as they lie in memory");

enum { ALIGNMENT = 64, STREAM_BUFFER_SIZE = 1 << 16, HUGE_PAGE = 1 << 21 };

static FILE *answers;

static _Noreturn void give_up(const char *reason) {
  fprintf(stderr, "opblame-runner: %s\n", reason);
  _exit(2);
}

// With the status that the kernel's own lack of memory gives, which is not taken for a crash.
static _Noreturn void run_out_of_memory(void) {
  fprintf(stderr, "opblame-runner: out of memory\n");
  _exit(128 + SIGKILL);
}

// Only the slack is zeroed. It holds a text's NUL, and lets XNNPACK read a little past the end, as
// it does.
static void *reserve(size_t size) {
  size_t padded = (size / ALIGNMENT + 2) * ALIGNMENT;
  bool is_huge = size >= 4 * HUGE_PAGE;
  char *block =
      memalign(is_huge ? HUGE_PAGE : ALIGNMENT, padded); // old Androids lack aligned_alloc
  if (!block) run_out_of_memory();
  if (is_huge) madvise(block, size, MADV_HUGEPAGE); // faults cost more than reading a model does
  memset(block + size, 0, padded - size);
  return block;
}

void *allocate(size_t count, size_t size) {
  if (size && count > SIZE_MAX / 2 / size) run_out_of_memory();
  return memset(reserve(count * size), 0, count * size);
}

void message_claim_stdout(void) {
  answers = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "w");
  if (!answers || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) give_up("stdout or stderr is closed");
  static char answer_buffer[STREAM_BUFFER_SIZE], request_buffer[STREAM_BUFFER_SIZE];
  setvbuf(answers, answer_buffer, _IOFBF, sizeof answer_buffer);
  setvbuf(stdin, request_buffer, _IOFBF, sizeof request_buffer);
  setvbuf(stdout, NULL, _IONBF, 0);
}

static bool read_line(char line[MAX_NAME]) {
  if (!fgets(line, MAX_NAME, stdin)) return false;
  char *end = strchr(line, '\n');
  if (!end) give_up("a header line is too long or cut short");
  *end = '\0';
  return true;
}

static bool read_field(field *out_field) {
  if (!read_line(out_field->name)) give_up("a message is cut short");
  if (!*out_field->name) return false;
  char *space = strchr(out_field->name, ' ');
  if (!space) give_up("a field has no size");
  *space = '\0';
  unsigned long long size = strtoull(space + 1, NULL, 10);
  if (size > SIZE_MAX / 2) run_out_of_memory();
  out_field->size = (size_t)size;
  out_field->value = reserve(out_field->size);
  if (fread(out_field->value, 1, out_field->size, stdin) != out_field->size || getchar() != '\n')
    give_up("a value is cut short");
  return true;
}

bool message_read(message *out_message) {
  *out_message = (message){0};
  if (!read_line(out_message->kind)) return false;
  size_t capacity = 0;
  for (field next; read_field(&next);) {
    if (out_message->count == capacity) {
      capacity = 2 * capacity + 16;
      field *fields = realloc(out_message->fields, capacity * sizeof *fields);
      if (!fields) run_out_of_memory();
      out_message->fields = fields;
    }
    out_message->fields[out_message->count++] = next;
  }
  return true;
}

void message_clear(message *request) {
  for (size_t i = 0; i < request->count; i++) free(request->fields[i].value);
  free(request->fields);
  *request = (message){0};
}

const field *message_find(const message *request, const char *name) {
  for (size_t i = 0; i < request->count; i++)
    if (strcmp(request->fields[i].name, name) == 0) return &request->fields[i];
  return NULL;
}

void message_drop(message *request, const char *name) {
  field *found = (field *)message_find(request, name);
  if (!found) return;
  free(found->value);
  *found = (field){0};
}

const char *message_text(const message *request, const char *name, const char *fallback) {
  const field *found = message_find(request, name);
  return found ? found->value : fallback;
}

void message_begin(const char *kind) {
  fprintf(answers, "%s\n", kind);
}

static void end_value(const void *rest, size_t size) {
  if (size) fwrite(rest, 1, size, answers);
  fputc('\n', answers);
}

void message_put(const char *name, const void *value, size_t size) {
  fprintf(answers, "%s %zu\n", name, size);
  end_value(value, size);
}

void message_lend(const char *name, const void *value, size_t size) {
  fprintf(answers, "%s %zu\n", name, size);
  struct iovec rest = {(void *)value, size};
  // A pipe can refer to the pages themselves. A socket can't, nor a pipe to a device's memory.
  while (rest.iov_len >= STREAM_BUFFER_SIZE / 2 && fflush(answers) == 0) {
    ssize_t lent = vmsplice(fileno(answers), &rest, 1, 0);
    if (lent <= 0) break;
    rest = (struct iovec){(char *)rest.iov_base + lent, rest.iov_len - (size_t)lent};
  }
  end_value(rest.iov_base, rest.iov_len);
}

void message_put_text(const char *name, const char *format, ...) {
  char text[MAX_TEXT];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  message_put(name, text, strlen(text));
}

void message_end(void) {
  fputc('\n', answers);
  if (fflush(answers) != 0) give_up("the host has gone");
}
