// The source of a changed file, with its large buffers lent and the rest copied.
#include <stdlib.h>

#include "formats/format.h"
#include "formats/tflite/edit.h"
#include "formats/tflite/tflite.h"

static int compare_loans(const void *left, const void *right) {
  const ob_loan *a = left, *b = right;
  return (a->at > b->at) - (a->at < b->at);
}

// In the file's order. None if buffers overlap, since a hole would then hide a part of one.
static size_t find_loans(ob_flat_table root, const ob_patchwork *source, ob_loan **out_loans) {
  ob_flat_list buffers = ob_flat_tables(root, TFL_MODEL_BUFFERS);
  ob_loan *loans = *out_loans = ob_alloc(buffers.count, sizeof *loans);
  size_t found = 0, kept = 0;
  for (size_t i = 0; i < buffers.count; i++) {
    ob_bytes stored =
        ob_tflite_payload(ob_flat_table_at(buffers, i), TFL_BUFFER_DATA, TFL_BUFFER_OUTSIDE_OFFSET);
    if (stored.size)
      loans[found++] = (ob_loan){(size_t)(stored.data - root.file->bytes.data),
                                 ob_patchwork_resolve(source, stored)};
  }
  qsort(loans, found, sizeof *loans, compare_loans);
  ob_loan previous = {0};
  for (size_t i = 0; i < found; i++) {
    ob_loan next = loans[i];
    if (next.at == previous.at && next.bytes.size == previous.bytes.size) continue;
    if (next.at < previous.at + previous.bytes.size) return 0;
    if (next.bytes.size >= OB_SMALLEST_LOAN) loans[kept++] = next;
    previous = next;
  }
  return kept;
}

void ob_tflite_append_source(const ob_model *model, ob_flat_table root, ob_patchwork *out_file) {
  ob_bytes source = root.file->bytes;
  ob_loan *loans;
  size_t count = find_loans(root, &ob_model_file_of(model)->written, &loans), at = 0;
  for (size_t i = 0; i < count; i++) {
    ob_buffer_append(&out_file->own, source.data + at, loans[i].at - at);
    ob_patchwork_lend(out_file, loans[i].bytes);
    at = loans[i].at + loans[i].bytes.size;
  }
  ob_buffer_append(&out_file->own, source.data + at, source.size - at);
  free(loans);
}
