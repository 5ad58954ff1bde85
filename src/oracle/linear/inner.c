#include "oracle/linear/inner.h"

#include <stdint.h>
#include <string.h>

#include "base/vector.h"

enum {
  INT32_SAFE_DEPTH = 1 << 15, // so many products of 255 by 255 fit 32 bits
  LANES = 4,
};

static OB_VECTORISED void add_integer_tile(const int16_t *rows, const int16_t *columns,
                                           size_t depth, size_t count, int64_t *sums) {
  int32_t upper[OB_TILE_COLUMNS] = {0}, lower[OB_TILE_COLUMNS] = {0};
  count -= count % OB_TILE_DEPTH; // changes nothing, but spares the compiler a loop for leftovers
  for (size_t i = 0; i < count; i++)
    for (size_t c = 0; c < OB_TILE_COLUMNS; c++) {
      upper[c] += rows[i] * columns[c * depth + i];
      lower[c] += rows[depth + i] * columns[c * depth + i];
    }
  for (size_t c = 0; c < OB_TILE_COLUMNS; c++) {
    sums[c] += upper[c];
    sums[OB_TILE_COLUMNS + c] += lower[c];
  }
}

static void multiply_integers(const void *rows, size_t row_count, const void *columns, size_t depth,
                              void *out_sums) {
  int64_t *sums = memset(out_sums, 0, row_count * OB_TILE_COLUMNS * sizeof *sums);
  for (size_t first = 0; first < depth; first += INT32_SAFE_DEPTH) {
    size_t count = depth - first < INT32_SAFE_DEPTH ? depth - first : INT32_SAFE_DEPTH;
    for (size_t r = 0; r < row_count; r += OB_TILE_ROWS)
      add_integer_tile((const int16_t *)rows + r * depth + first, (const int16_t *)columns + first,
                       depth, count, sums + r * OB_TILE_COLUMNS);
  }
}

static void accumulate_integers(const void *values, const void *weights, size_t count, void *sums) {
  const int16_t *restrict left = values, *restrict right = weights;
  int64_t *restrict totals = sums;
  for (size_t i = 0; i < count; i++) totals[i] += (int32_t)(left[i] * right[i]);
}

typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

static OB_VECTORISED void multiply_real_tile(const double *rows, const double *columns,
                                             size_t depth, double *out_sums) {
  lanes sums[OB_TILE_ROWS][OB_TILE_COLUMNS] = {{{0}}};
  for (size_t i = 0; i < depth; i += LANES)
    for (size_t r = 0; r < OB_TILE_ROWS; r++)
      for (size_t c = 0; c < OB_TILE_COLUMNS; c++)
        sums[r][c] +=
            *(const lanes *)(rows + r * depth + i) * *(const lanes *)(columns + c * depth + i);
  for (size_t r = 0; r < OB_TILE_ROWS; r++)
    for (size_t c = 0; c < OB_TILE_COLUMNS; c++)
      out_sums[r * OB_TILE_COLUMNS + c] =
          (sums[r][c][0] + sums[r][c][2]) + (sums[r][c][1] + sums[r][c][3]);
}

static void multiply_reals(const void *rows, size_t row_count, const void *columns, size_t depth,
                           void *out_sums) {
  for (size_t r = 0; r < row_count; r += OB_TILE_ROWS)
    multiply_real_tile((const double *)rows + r * depth, columns, depth,
                       (double *)out_sums + r * OB_TILE_COLUMNS);
}

static void accumulate_reals(const void *values, const void *weights, size_t count, void *sums) {
  const double *restrict left = values, *restrict right = weights;
  double *restrict totals = sums;
  for (size_t i = 0; i < count; i++) totals[i] += left[i] * right[i];
}

const ob_inner_kernels ob_integer_kernels = {sizeof(int16_t), multiply_integers,
                                             accumulate_integers};
const ob_inner_kernels ob_real_kernels = {sizeof(double), multiply_reals, accumulate_reals};
