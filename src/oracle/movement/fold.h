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
  ob_shape shape; // the output's, checked
} ob_fold;

// Works on stored values: integers wrap, and their mean is truncated.
OB_MUST_USE ob_error *ob_fold_stored(ob_call *call, const ob_fold *fold);

// A sum, mean or product of `terms` quantised values per output, with its rules.
// `is_spatial`: over the rows and columns of an image, which stay as dimensions of 1.
OB_MUST_USE ob_error *ob_fold_quantized_sum(ob_call *call, const ob_fold *fold, size_t terms,
                                            bool is_spatial);
OB_MUST_USE ob_error *ob_fold_quantized_product(ob_call *call, const ob_fold *fold, size_t terms);

// Whether input 0 and output 0 hold quantised values rather than plain numbers.
OB_MUST_USE ob_error *ob_fold_is_quantized(const ob_call *call, bool *out_is_quantized);
