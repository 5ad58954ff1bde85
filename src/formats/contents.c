// A model's file as a stream, which never holds more of it in memory than was there before.
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/format.h"

enum { PIECE_SIZE = 1 << 22 };

static bool is_mapped(const ob_model_file *file, ob_bytes bytes) {
  while (file->origin) file = file->origin;
  bool found = ob_bytes_hold(file->mapped, bytes);
  for (size_t i = 0; i < file->model.sidecar_count && !found; i++)
    found = ob_bytes_hold(file->model.sidecars[i].bytes, bytes);
  return found;
}

void ob_release_pages(ob_bytes mapped) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE),
         skipped = (page - (uintptr_t)mapped.data % page) % page;
  if (mapped.size >= skipped + page)
    madvise((void *)(mapped.data + skipped), (mapped.size - skipped) / page * page, MADV_DONTNEED);
}

void ob_model_stream_part(const ob_model *model, ob_bytes part, ob_byte_sink *sink, void *context) {
  bool releases = part.size >= OB_SMALLEST_LOAN && is_mapped(ob_model_file_of(model), part);
  while (part.size) {
    ob_bytes piece = {part.data, part.size < PIECE_SIZE ? part.size : PIECE_SIZE};
    sink(context, piece);
    if (releases) ob_release_pages(piece);
    part = (ob_bytes){part.data + piece.size, part.size - piece.size};
  }
}

void ob_model_stream(const ob_model *model, ob_byte_sink *sink, void *context) {
  const ob_model_file *file = ob_model_file_of(model);
  size_t count, at = 0;
  const ob_loan *loans = ob_patchwork_loans(&file->written, &count);
  for (size_t i = 0; i < count; i++) {
    ob_model_stream_part(model, (ob_bytes){file->contents.data + at, loans[i].at - at}, sink,
                         context);
    ob_model_stream_part(model, loans[i].bytes, sink, context);
    at = loans[i].at + loans[i].bytes.size;
  }
  ob_model_stream_part(model, (ob_bytes){file->contents.data + at, file->contents.size - at}, sink,
                       context);
}

static void list_piece(void *list, ob_bytes piece) {
  ob_buffer_append(list, &piece, sizeof piece);
}

ob_error *ob_model_save(const ob_model *model, const char *path) {
  ob_buffer pieces = {0};
  ob_model_stream(model, list_piece, &pieces);
  ob_error *error =
      ob_file_write_pieces(path, (const ob_bytes *)pieces.data, pieces.size / sizeof(ob_bytes));
  ob_buffer_clear(&pieces);
  return error;
}
