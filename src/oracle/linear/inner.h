// The innermost loops of the general contraction. They see only packed, contiguous data.
#pragma once

#include <stddef.h>

enum {
  OB_TILE_ROWS = 2,    // packed rows come in multiples of this,
  OB_TILE_COLUMNS = 4, // and packed columns of this,
  OB_TILE_DEPTH = 8,   // each filled up with zeros to a multiple of this
  OB_SUM_SIZE = 8,     // sums are int64_t or double
};

typedef struct ob_inner_kernels {
  size_t operand_size;
  // out_sums[r * OB_TILE_COLUMNS + c] = the sum over i of rows[r * depth + i] *
  // columns[c * depth + i], for `row_count` rows and one tile of columns.
  void (*multiply)(const void *rows, size_t row_count, const void *columns, size_t depth,
                   void *out_sums);
  // sums[i] += values[i] * weights[i]
  void (*accumulate)(const void *values, const void *weights, size_t count, void *sums);
} ob_inner_kernels;

// Operands are int16_t within +-255, and sums are exact.
extern const ob_inner_kernels ob_integer_kernels;

// Operands are double. Term i of a product goes to partial sum i mod 4, in order and unfused, and
// the result is (s0 + s2) + (s1 + s3).
extern const ob_inner_kernels ob_real_kernels;
