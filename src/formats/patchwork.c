#include "formats/patchwork.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void ob_patchwork_lend(ob_patchwork *file, ob_bytes bytes) {
  if (file->takes_no_loans) {
    ob_buffer_append(&file->own, bytes.data, bytes.size);
    return;
  }
  ob_loan loan = {ob_patchwork_size(file), bytes};
  ob_buffer_append(&file->loans, &loan, sizeof loan);
  file->lent_size += bytes.size;
}

void ob_patchwork_clear(ob_patchwork *file) {
  if (file->spread) munmap(file->spread, file->spread_size);
  ob_buffer_clear(&file->own);
  ob_buffer_clear(&file->loans);
  *file = (ob_patchwork){0};
}

const ob_loan *ob_patchwork_loans(const ob_patchwork *file, size_t *out_count) {
  *out_count = file->loans.size / sizeof(ob_loan);
  return (const ob_loan *)file->loans.data;
}

static ob_error *spread(ob_patchwork *file) {
  size_t size = ob_patchwork_size(file), count, at = 0;
  uint8_t *contents =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (contents == MAP_FAILED)
    return ob_error_hint(ob_fail(OB_ERROR_IO, "there is no room for %zu more bytes", size),
                         "raise the limit on virtual memory (ulimit -v)");
  madvise(contents, size, MADV_NOHUGEPAGE); // a huge page would fill the holes around it
  const ob_loan *loans = ob_patchwork_loans(file, &count);
  const char *next = ob_buffer_text(&file->own);
  for (const ob_loan *loan = loans; loan < loans + count; loan++) {
    memcpy(contents + at, next, loan->at - at);
    next += loan->at - at;
    at = loan->at + loan->bytes.size;
  }
  memcpy(contents + at, next, size - at);
  ob_buffer_clear(&file->own);
  file->spread = contents;
  file->spread_size = size;
  return NULL;
}

ob_error *ob_patchwork_lay_out(ob_patchwork *file, ob_bytes *out_contents) {
  if (file->lent_size && !file->spread) OB_TRY(spread(file));
  *out_contents = file->spread ? (ob_bytes){file->spread, file->spread_size}
                               : (ob_bytes){file->own.data, file->own.size};
  return NULL;
}

static int compare_with_loan(const void *position, const void *element) {
  size_t at = *(const size_t *)position;
  const ob_loan *loan = element;
  return at < loan->at ? -1 : at - loan->at >= loan->bytes.size;
}

ob_bytes ob_patchwork_resolve(const ob_patchwork *file, ob_bytes part) {
  if (!file || !file->spread) return part;
  size_t count, at = (uintptr_t)part.data - (uintptr_t)file->spread;
  const ob_loan *loans = ob_patchwork_loans(file, &count);
  const ob_loan *loan = bsearch(&at, loans, count, sizeof *loans, compare_with_loan);
  if (!loan || part.size > loan->bytes.size - (at - loan->at)) return part;
  return (ob_bytes){loan->bytes.data + (at - loan->at), part.size};
}
