// Combining many elements into one: reductions, segment sums and scatters.
#pragma once

#include "oracle/movement/operands.h"

typedef enum ob_combiner {
  OB_SUM,
  OB_MEAN,
  OB_PRODUCT,
  OB_MAXIMUM,
  OB_MINIMUM,
} ob_combiner;

// Element i of `input` goes into element targets[i] of output 0, or nowhere if that is negative.
// Bools are 0 and 1, so "any" is a maximum and "all" a minimum.
typedef struct ob_fold {
  ob_combiner combiner;
  const ob_operand *input;
  const int32_t *targets;
  ob_shape shape;   // the output's, checked
  bool rounds_down; // an integer mean, in place of truncating it
} ob_fold;

// Input 0 over the axes in input 1, with the number of terms per output. No axes mean all of them
// if the node has `empty_axes` = `all`. In `out_axes`, bit i stands for axis i.
OB_MUST_USE ob_error *ob_fold_over_axes(const ob_call *call, ob_fold *out_fold, size_t *out_terms,
                                        unsigned *out_axes);

// Works on stored values: integers wrap, and their mean is truncated.
OB_MUST_USE ob_error *ob_fold_stored(ob_call *call, const ob_fold *fold);

// With `overflow` = `unspecified`, so is an integer result whose true value its type can't hold.
void ob_fold_excuse_overflow(ob_call *call, const double *true_values);

// Input 0 with update i written to element targets[i], or combined with it as `reduction` says.
OB_MUST_USE ob_error *ob_fold_updates(ob_call *call, const ob_operand *updates,
                                      const int32_t *targets);

// A sum, mean or product of `terms` quantised values per output, with its rules.
// `is_spatial`: over the rows and columns of an image, which stay as dimensions of 1.
OB_MUST_USE ob_error *ob_fold_quantized_sum(ob_call *call, const ob_fold *fold, size_t terms,
                                            bool is_spatial);
OB_MUST_USE ob_error *ob_fold_quantized_product(ob_call *call, const ob_fold *fold, size_t terms);

// Whether input 0 and output 0 hold quantised values rather than plain numbers.
OB_MUST_USE ob_error *ob_fold_is_quantized(const ob_call *call, bool *out_is_quantized);

// Bounds a result whose `reals` are logarithms of sums of `terms` exponentials.
void ob_bound_log_sum_exp(ob_result *result, size_t terms);
