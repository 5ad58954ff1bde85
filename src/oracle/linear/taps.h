// Where the rows of a contraction read their input. A row is one output pixel of one batch.
#pragma once

#include "oracle/linear/contraction.h"

typedef struct ob_taps {
  ob_contraction shape;  // with its channels last
  const char *input;     // likewise
  size_t size;           // of an element
  const void *padding;   // a pixel
  size_t count;          // of taps in a row
  size_t pixels;         // rows in a batch
  const size_t *offsets; // per tap, in bytes from the first
  bool is_dense;         // the rows are the input's pixels, whole and in order
} ob_taps;

// Whether the functions below take it: it is not empty, transposed or of enormous depth.
bool ob_taps_suit(const ob_contraction *contraction);

bool ob_is_depthwise(const ob_contraction *contraction);

// Every byte of the padding is `padding_byte`.
ob_taps ob_taps_of(ob_arena *arena, const ob_contraction *contraction, const ob_array *input,
                   uint8_t padding_byte);

// How many rows to take at once, so that a tile's operands and its sums stay in the cache.
size_t ob_taps_tile_rows(const ob_taps *taps, size_t bytes_per_row);

// For each of some rows and each tap, the pixel that it reads; if they are dense, only the first.
void ob_taps_locate(const ob_taps *taps, size_t first_row, size_t row_count,
                    const void **out_pixels);

// One group's channels of those pixels, one after the other: in `buffer`, unless they lie so.
const void *ob_taps_gather(const ob_taps *taps, const void *const *pixels, size_t row_count,
                           size_t group, void *buffer);
