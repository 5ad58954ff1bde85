// Defining a result block by block, for kernels whose loops the compiler vectorises. Where the
// caller reads only arrays, each block is rounded at once, and no real values are kept.
#pragma once

#include "oracle/kernel.h"

enum { OB_BLOCK = 512 };

// At most OB_BLOCK elements, with an entry for each.
typedef struct ob_block {
  size_t first, count;
  double *reals;
  double *error_scale; // NULL if the call wants no bounds
  double *slack;       // NULL then too, or if the job has no slack
} ob_block;

typedef struct ob_block_job {
  void (*define)(const void *context, const ob_block *block); // from any thread
  const void *context;
  double terms;
  bool has_slack;
} ob_block_job;

// Sets output 0. It computes nothing if a rule that is already on
// offer is all that the caller will read.
OB_MUST_USE ob_error *ob_write_blocks(ob_call *call, const ob_shape *shape,
                                      const ob_block_job *job);

// Sums and products of two values below this need no allowance for the end of float32's range.
#define OB_ORDINARY_LIMIT 0x1p60F

// Whether it is float32, and no value is subnormal, NaN or past that limit.
bool ob_holds_ordinary_floats(const ob_array *array);

// Whether it is bytes with one scale, whose real values are ordinary in the same way.
bool ob_holds_ordinary_bytes(const ob_operand *operand);

// The real values of a block of float32, float64 or bytes.
void ob_read_block(const ob_array *array, const ob_quant *quant, size_t first, size_t count,
                   double *out_reals);

// As ob_dequantize, but quicker on those types.
double *ob_real_values(ob_arena *arena, const ob_array *array, const ob_quant *quant);

// NaN passes through.
void ob_clamp_block(double *values, size_t count, double low, double high);
