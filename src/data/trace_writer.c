#include "data/trace_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "base/temporary.h"

// In the spool, before each row's bytes.
typedef struct row_head {
  uint64_t next; // the member's next row
  uint64_t size;
  ob_shape shape;
} row_head;

struct ob_npz_member {
  ob_npz_member *next;
  const char *name;
  bool is_stack, is_ragged;
  ob_dtype dtype;
  ob_shape shape; // of the first row
  uint64_t rows, size, first, last;
};

struct ob_npz_writer {
  const char *path;
  int spool;
  uint64_t spool_size;
  ob_npz_member *members, **end;
  ob_arena arena;
};

// One .npy on its way into the archive: a member's values, or its shapes.
typedef struct npy_stream {
  const ob_npz_writer *writer;
  const ob_npz_member *member;
  bool gives_shapes;
  ob_bytes header;
  uint64_t size;
  int64_t dims[OB_MAX_RANK];
  const uint8_t *pending; // the rest of the header or of `dims`; NULL for a row in the spool
  uint64_t offset, left, next_row, rows_left;
} npy_stream;

ob_dtype ob_npz_stored_type(ob_dtype dtype) {
  if (dtype >= OB_BOOL && dtype <= OB_FLOAT64 && dtype != OB_BFLOAT16) return dtype;
  size_t size = ob_dtypes[dtype].size;
  return size == 8 ? OB_UINT64 : size == 4 ? OB_UINT32 : size == 2 ? OB_UINT16 : OB_UINT8;
}

static ob_error *unwritable(const char *path, const char *problem) {
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't write %s: %s", path, problem),
                       "name a file in a folder that you can write to, and that has room");
}

ob_error *ob_npz_begin(const char *path, ob_npz_writer **out_writer) {
  *out_writer = NULL;
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return unwritable(path, S_ISDIR(status.st_mode) ? "it is a folder" : "it is no regular file");
  char *name = ob_format("%s.XXXXXX", path);
  int spool = mkostemp(name, O_CLOEXEC);
  ob_error *error = spool < 0 ? unwritable(path, strerror(errno)) : NULL;
  if (!error) unlink(name);
  free(name);
  OB_TRY(error);
  ob_npz_writer *writer = *out_writer = ob_alloc(1, sizeof *writer);
  writer->path = ob_arena_format(&writer->arena, "%s", path);
  writer->spool = spool;
  writer->end = &writer->members;
  return NULL;
}

void ob_npz_end(ob_npz_writer *writer) {
  if (!writer) return;
  close(writer->spool);
  ob_arena_clear(&writer->arena);
  free(writer);
}

ob_npz_member *ob_npz_stack(ob_npz_writer *writer, const char *name) {
  ob_npz_member *member = *writer->end = OB_NEW(&writer->arena, ob_npz_member, 1);
  writer->end = &member->next;
  member->name = ob_arena_format(&writer->arena, "%s", name);
  member->is_stack = true;
  return member;
}

static ob_error *write_at(const ob_npz_writer *writer, uint64_t offset, const void *data,
                          size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t put =
        pwrite(writer->spool, (const uint8_t *)data + done, size - done, (off_t)(offset + done));
    if (put <= 0) return unwritable(writer->path, strerror(errno));
    done += (size_t)put;
  }
  return NULL;
}

ob_error *ob_npz_append(ob_npz_writer *writer, ob_npz_member *stack, const ob_array *row) {
  uint64_t at = writer->spool_size;
  if (!stack->rows) {
    stack->dtype = row->dtype;
    stack->shape = row->shape;
    stack->first = at;
  } else if (stack->dtype != row->dtype) {
    return ob_fail(OB_ERROR_DATA, "the array %s changes its type from run to run", stack->name);
  } else {
    OB_TRY(write_at(writer, stack->last, &at, sizeof at));
  }
  row_head head = {0, ob_array_size(row), row->shape};
  OB_TRY(write_at(writer, at, &head, sizeof head));
  OB_TRY(write_at(writer, at + sizeof head, row->data, head.size));
  writer->spool_size += sizeof head + head.size;
  stack->is_ragged |= stack->is_stack && (row->shape.rank == OB_MAX_RANK ||
                                          !ob_shape_equal(&row->shape, &stack->shape));
  stack->last = at;
  stack->size += head.size;
  stack->rows++;
  return NULL;
}

ob_error *ob_npz_put(ob_npz_writer *writer, const char *name, const ob_array *array,
                     ob_npz_member **member) {
  if (!*member) *member = ob_npz_stack(writer, name);
  **member = (ob_npz_member){(*member)->next, (*member)->name};
  return ob_npz_append(writer, *member, array);
}

static ob_bytes npy_header(const ob_npz_member *member, bool gives_shapes, ob_arena *arena) {
  enum { PREAMBLE = 10, ALIGNMENT = 64 };
  ob_dtype dtype = gives_shapes ? OB_INT64 : ob_npz_stored_type(member->dtype);
  size_t size = ob_dtypes[dtype].size;
  ob_buffer text = {0};
  ob_buffer_append(&text, "\x93NUMPY\1\0\0", PREAMBLE);
  ob_buffer_printf(&text, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                   size == 1 ? '|' : '<', ob_dtypes[dtype].name[0], size);
  if (gives_shapes) {
    ob_buffer_printf(&text, "%" PRIu64 ", %d", member->rows, OB_MAX_RANK);
  } else if (member->is_ragged) {
    ob_buffer_printf(&text, "%" PRIu64 ",", member->size / size);
  } else {
    if (member->is_stack) ob_buffer_printf(&text, "%" PRIu64 ", ", member->rows);
    for (int axis = 0; axis < member->shape.rank; axis++)
      ob_buffer_printf(&text, "%" PRId64 ", ", member->shape.dims[axis]);
  }
  ob_buffer_printf(&text, "), }");
  ob_buffer_printf(&text, "%*s\n", (int)(ALIGNMENT - 1 - text.size % ALIGNMENT), "");
  uint16_t length = (uint16_t)(text.size - PREAMBLE);
  memcpy(text.data + PREAMBLE - sizeof length, &length, sizeof length);
  ob_bytes header = {ob_arena_copy(arena, text.data, text.size), text.size};
  ob_buffer_clear(&text);
  return header;
}

ob_bytes ob_npy_header(const ob_array *array, ob_arena *arena) {
  return npy_header(&(ob_npz_member){.dtype = array->dtype, .shape = array->shape}, false, arena);
}

static bool enter_row(npy_stream *stream) {
  row_head head;
  if (pread(stream->writer->spool, &head, sizeof head, (off_t)stream->next_row) != sizeof head)
    return false;
  for (int axis = 0; axis < OB_MAX_RANK; axis++)
    stream->dims[axis] = axis < head.shape.rank ? head.shape.dims[axis] : -1;
  stream->pending = stream->gives_shapes ? (const uint8_t *)stream->dims : NULL;
  stream->left = stream->gives_shapes ? sizeof stream->dims : head.size;
  stream->offset = stream->next_row + sizeof head;
  stream->next_row = head.next;
  stream->rows_left--;
  return true;
}

static zip_int64_t read_stream(npy_stream *stream, void *data, uint64_t room) {
  while (!stream->left && stream->rows_left)
    if (!enter_row(stream)) return -1;
  size_t size = room < stream->left ? room : stream->left;
  if (stream->pending) {
    memcpy(data, stream->pending, size);
    stream->pending += size;
  } else if (pread(stream->writer->spool, data, size, (off_t)stream->offset) != (ssize_t)size) {
    return -1;
  }
  stream->offset += size;
  stream->left -= size;
  return (zip_int64_t)size;
}

static zip_int64_t serve_stream(void *context, void *data, zip_uint64_t length,
                                zip_source_cmd_t command) {
  npy_stream *stream = context;
  switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_OPEN:
      stream->pending = stream->header.data;
      stream->left = stream->header.size;
      stream->next_row = stream->member->first;
      stream->rows_left = stream->member->rows;
      return 0;
    case ZIP_SOURCE_READ: return read_stream(stream, data, length);
    case ZIP_SOURCE_STAT: {
      zip_stat_t *status = data;
      status->size = stream->size;
      status->valid |= ZIP_STAT_SIZE;
      return sizeof *status;
    }
    case ZIP_SOURCE_ERROR:
      return zip_error_to_data(&(zip_error_t){ZIP_ER_READ, errno}, data, length);
    default: return 0;
  }
}

static bool add_stream(zip_t *archive, const ob_npz_writer *writer, const ob_npz_member *member,
                       bool gives_shapes, ob_arena *arena) {
  npy_stream *stream = OB_NEW(arena, npy_stream, 1);
  *stream = (npy_stream){writer, member, gives_shapes, npy_header(member, gives_shapes, arena)};
  stream->size =
      stream->header.size + (gives_shapes ? member->rows * sizeof stream->dims : member->size);
  zip_source_t *source = zip_source_function(archive, serve_stream, stream);
  const char *name =
      ob_arena_format(arena, "%s%s.npy", member->name, gives_shapes ? ".shapes" : "");
  zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_ENC_GUESS) : -1;
  if (index < 0) zip_source_free(source);
  // Stored members can be read at any row.
  return index >= 0 && zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0;
}

// Only libzip knows the name of its temporary file, so a signal waits until it has removed that.
static const int held_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};
static volatile sig_atomic_t waiting_signal;

static void hold_signal(int number) {
  waiting_signal = number;
}

static int is_interrupted(zip_t *archive, void *state) {
  (void)archive, (void)state;
  return waiting_signal;
}

// libzip writes beside the path, and then renames.
static ob_error *write_archive(const ob_npz_writer *writer, const char *path) {
  int code = 0;
  zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, &code);
  if (!archive) return unwritable(writer->path, strerror(errno));
  ob_arena arena = {0};
  bool is_sound = zip_register_cancel_callback_with_state(archive, is_interrupted, NULL, NULL) == 0;
  for (const ob_npz_member *member = writer->members; member && is_sound; member = member->next)
    is_sound = !member->rows ||
               (add_stream(archive, writer, member, false, &arena) &&
                (!member->is_ragged || add_stream(archive, writer, member, true, &arena)));
  ob_error *error = NULL;
  if (!is_sound || zip_close(archive) != 0) {
    error = unwritable(writer->path, zip_strerror(archive));
    zip_discard(archive);
  }
  ob_arena_clear(&arena);
  return error;
}

static ob_error *write_with_signals_held(const ob_npz_writer *writer, const char *path) {
  struct sigaction before[OB_COUNT(held_signals)], held = {.sa_flags = SA_RESTART};
  held.sa_handler = hold_signal;
  waiting_signal = 0;
  for (size_t i = 0; i < OB_COUNT(held_signals); i++) {
    sigaction(held_signals[i], NULL, &before[i]);
    if (before[i].sa_handler != SIG_IGN) sigaction(held_signals[i], &held, NULL);
  }
  ob_error *error = write_archive(writer, path);
  for (size_t i = 0; i < OB_COUNT(held_signals); i++) sigaction(held_signals[i], &before[i], NULL);
  if (waiting_signal) raise(waiting_signal);
  return error;
}

ob_error *ob_npz_lend(ob_npz_writer *writer, ob_npz_use *use, void *context) {
  char *path = ob_format("%s.XXXXXX.npz", writer->path);
  ob_temporary_note(path);
  int taken = mkstemps(path, sizeof ".npz" - 1);
  ob_error *error = taken < 0 ? unwritable(writer->path, strerror(errno)) : NULL;
  if (!error) {
    close(taken);
    unlink(path); // libzip would copy its narrow permissions
    error = write_with_signals_held(writer, path);
    if (!error) error = use(path, context);
    unlink(path);
  }
  ob_temporary_forget(path);
  free(path);
  return error;
}

static ob_error *move_into_place(const char *path, void *context) {
  const ob_npz_writer *writer = context;
  return rename(path, writer->path) == 0 ? NULL : unwritable(writer->path, strerror(errno));
}

ob_error *ob_npz_save(ob_npz_writer *writer) {
  return ob_npz_lend(writer, move_into_place, writer);
}
