// What the normalisations share. Over each group of elements,
//     y = (x - mean) / sqrt(variance + epsilon) * gain + shift.
// Operands: input, gain, shift, and for `layer_norm` and `rms_norm` two addends of the input.
#pragma once

#include "oracle/kernel.h"

enum { OB_NORM_INPUT, OB_NORM_GAIN, OB_NORM_SHIFT, OB_NORM_RESIDUAL, OB_NORM_BIAS };

enum { OB_NORM_ROUNDINGS = 8 }; // beside those of the sums

// A shortcut that real kernels take is sound until it moves a variance or a norm by this share.
#define OB_HARMLESS_LOSS 0x1p-10

typedef struct ob_norm {
  ob_shape shape;
  ob_shape statistics_shape; // has an element per group; set by `layer_norm` and `rms_norm` only
  size_t group_count, group_size;
  const uint32_t *members; // NULL if each group is a run of neighbours; see ob_norm_member

  // Per element of `shape`, dequantised. All but `values` may be NULL.
  const double *values;  // after any addends
  const double *addends; // the sum of the sizes of what was added up to give a value
  const double *gains, *shifts;

  bool is_centred; // otherwise the mean is taken to be 0
  double epsilon;
  bool adds_epsilon_to_root; // sqrt(variance) + epsilon
  bool has_swish;            // y * logistic(y) follows
} ob_norm;

// The kinds that ob_norm_decode takes, ended by NULL.
extern const char *const ob_norm_kinds[];

OB_MUST_USE ob_error *ob_norm_decode(const ob_node *node, const ob_operand *inputs,
                                     size_t input_count, ob_arena *arena, ob_norm *out_norm);

static inline size_t ob_norm_member(const ob_norm *norm, size_t group, size_t place) {
  size_t at = group * norm->group_size + place;
  return norm->members ? norm->members[at] : at;
}

// The result for one element from any mean and variance; NaN if variance + epsilon is negative.
double ob_norm_apply(const ob_norm *norm, size_t index, double mean, double variance);
