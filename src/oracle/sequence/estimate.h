// Real arithmetic that carries its own error bound, for the inside of recurrent ops.
//
// The bound is a worst case within one time step. What comes back through the recurrent weights is
// left to jitter, since its worst case grows exponentially while real errors die out.
#pragma once

#include "oracle/activation.h"
#include "oracle/kernel.h"

// `scale` and `slack` are those of ob_result.
typedef struct ob_estimate {
  double value, scale, slack;
} ob_estimate;

// How float activations meet 8-bit weights.
typedef enum ob_hybrid {
  OB_HYBRID_ANY, // unrounded, with slack for either scheme
  OB_HYBRID_SYMMETRIC,
  OB_HYBRID_ASYMMETRIC,
} ob_hybrid;

typedef struct ob_estimator {
  ob_call *call;
  double terms; // of every result: the longest sum, and the roundings of one function
  ob_hybrid hybrid;
} ob_estimator;

ob_estimator ob_estimator_for(ob_call *call, size_t longest_sum, ob_hybrid hybrid);

// Whether `sums` sums of `length` products each are within the limit on work.
OB_MUST_USE ob_error *ob_limit_estimates(double sums, size_t length);

// Adds the error of one operation, and jitters by it: float rounding of a value or of partial sums
// as large as `magnitude`, and `slack` in real units.
ob_estimate ob_estimate_blur(const ob_estimator *estimator, ob_estimate x, double magnitude,
                             double slack);

// These add no error of their own.
ob_estimate ob_estimate_add(ob_estimate a, ob_estimate b);
ob_estimate ob_estimate_clamp(ob_estimate x, double low, double high);
ob_estimate ob_estimate_clamp_to(ob_estimate x, const ob_tensor *tensor); // if it is quantised

// `slack` is that of an approximation in fixed point.
ob_estimate ob_estimate_multiply(const ob_estimator *estimator, ob_estimate a, ob_estimate b);
ob_estimate ob_estimate_logistic(const ob_estimator *estimator, ob_estimate x, double slack);
ob_estimate ob_estimate_tanh(const ob_estimator *estimator, ob_estimate x, double slack);
ob_estimate ob_estimate_activate(const ob_estimator *estimator, const ob_activation *activation,
                                 ob_estimate x, double slack);

void ob_estimates_set(ob_estimate *estimates, const double *exact, size_t count);
void ob_estimate_store(ob_result *result, size_t index, ob_estimate x);
OB_MUST_USE ob_error *ob_estimator_start(const ob_estimator *estimator, size_t output,
                                         const ob_shape *shape);

typedef struct ob_matrix {
  const double *values; // NULL if absent
  size_t rows, columns; // a vector is one column, or a diagonal
  bool is_diagonal;
  bool is_hybrid;
  double *scratch;
  double least_step; // of a hybrid product whose inputs are quantised together with others
} ob_matrix;

// `operand` may be NULL. Its shape has been checked.
ob_matrix ob_matrix_from(const ob_call *call, const ob_operand *operand);

// sums += matrix * vector; nothing if the matrix is absent.
void ob_matrix_accumulate(const ob_estimator *estimator, const ob_matrix *matrix,
                          const ob_estimate *vector, ob_estimate *sums);

// sums = the vector `bias`, or zeros if it is absent.
void ob_matrix_seed(const ob_matrix *bias, ob_estimate *sums, size_t count);
