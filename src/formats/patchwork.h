// A file in memory that borrows its large parts, the weights, from another model.
//
// Laid out, it has its full length, with a hole for each loan. Holes read as zeros and take no
// memory, so a reader finds everything at its place, and asks ob_patchwork_resolve for values.
#pragma once

#include "base/memory.h"

enum { OB_SMALLEST_LOAN = 1 << 14 };

typedef struct ob_loan {
  size_t at; // in the file
  ob_bytes bytes;
} ob_loan;

// Start it as {0}. A writer appends to `own` and lends, in the file's order.
typedef struct ob_patchwork {
  ob_buffer own;
  ob_buffer loans; // of ob_loan
  size_t lent_size;
  bool takes_no_loans; // what is lent to it is copied
  uint8_t *spread;     // the file, once one with loans is laid out
  size_t spread_size;
} ob_patchwork;

static inline size_t ob_patchwork_size(const ob_patchwork *file) { // while it is being written
  return file->own.size + file->lent_size;
}

void ob_patchwork_lend(ob_patchwork *file, ob_bytes bytes); // they must outlive it
void ob_patchwork_clear(ob_patchwork *file);

// Ends the writing; it may be called again. The owner may still change what is not lent.
OB_MUST_USE ob_error *ob_patchwork_lay_out(ob_patchwork *file, ob_bytes *out_contents);

const ob_loan *ob_patchwork_loans(const ob_patchwork *file, size_t *out_count);

// Where a part of the contents really is: in a loan, or else there. `file` may be NULL.
ob_bytes ob_patchwork_resolve(const ob_patchwork *file, ob_bytes part);
