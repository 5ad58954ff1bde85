#include "oracle/linear/layout.h"

#include <string.h>

enum { TILE = 16 };

typedef struct matrices {
  size_t count, rows, columns;
} matrices;

// Inlined with a constant size, so that each copy is one move.
static inline void transpose_sized(matrices shape, size_t size, const char *from, char *to) {
  size_t span = shape.rows * shape.columns * size;
  for (size_t m = 0; span && m < shape.count; m++, from += span, to += span)
    for (size_t first = 0; first < shape.rows; first += TILE) {
      size_t end = first + TILE < shape.rows ? first + TILE : shape.rows;
      for (size_t c = 0; c < shape.columns; c++)
        for (size_t r = first; r < end; r++)
          memcpy(to + (c * shape.rows + r) * size, from + (r * shape.columns + c) * size, size);
    }
}

static void *transpose(matrices shape, size_t size, const void *from, void *to) {
  switch (size) {
    case 1: transpose_sized(shape, 1, from, to); break;
    case 2: transpose_sized(shape, 2, from, to); break;
    case 4: transpose_sized(shape, 4, from, to); break;
    default: transpose_sized(shape, 8, from, to);
  }
  return to;
}

static const void *transposed(ob_arena *arena, matrices shape, size_t size, const void *from) {
  if (shape.rows == 1 || shape.columns == 1) return from;
  return transpose(shape, size, from,
                   ob_arena_raw(arena, shape.count * shape.rows * shape.columns, size));
}

const void *ob_input_channels_last(ob_arena *arena, const ob_contraction *contraction,
                                   const void *input, size_t size) {
  if (!contraction->window.channels_first) return input;
  matrices shape = {contraction->batches, contraction->groups * contraction->group_inputs,
                    ob_window_input_count(&contraction->window)};
  return transposed(arena, shape, size, input);
}

const double *ob_sums_channels_last(ob_arena *arena, const ob_contraction *contraction,
                                    const double *sums) {
  if (!contraction->window.channels_first) return sums;
  matrices shape = {contraction->batches, ob_contraction_channels(contraction),
                    ob_window_output_count(&contraction->window)};
  return transposed(arena, shape, OB_SUM_SIZE, sums);
}

void ob_sums_in_layout(const ob_contraction *contraction, const void *sums, void *out_sums) {
  matrices shape = {contraction->batches, ob_window_output_count(&contraction->window),
                    ob_contraction_channels(contraction)};
  if (contraction->window.channels_first)
    transpose(shape, OB_SUM_SIZE, sums, out_sums);
  else
    memcpy(out_sums, sums, shape.count * shape.rows * shape.columns * OB_SUM_SIZE);
}
