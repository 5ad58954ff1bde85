// Determinants, by elimination with partial pivoting.
#include <math.h>
#include <string.h>

#include "oracle/limits.h"
#include "oracle/linear/window.h"

typedef struct factors {
  size_t n;
  double *lu;     // L below the diagonal, whose own diagonal is ones, and U
  double *column; // scratch
} factors;

static double eliminate(const factors *f) {
  size_t n = f->n;
  double *a = f->lu, determinant = 1;
  for (size_t k = 0; k < n; k++) {
    size_t pivot = k;
    for (size_t r = k + 1; r < n; r++)
      if (fabs(a[r * n + k]) > fabs(a[pivot * n + k])) pivot = r;
    for (size_t c = 0; pivot != k && c < n; c++) {
      double held = a[k * n + c];
      a[k * n + c] = a[pivot * n + c];
      a[pivot * n + c] = held;
    }
    determinant *= pivot == k ? a[k * n + k] : -a[k * n + k];
    for (size_t r = k + 1; a[k * n + k] != 0 && r < n; r++) {
      a[r * n + k] /= a[k * n + k];
      for (size_t c = k + 1; c < n; c++) a[r * n + c] -= a[r * n + k] * a[k * n + c];
    }
  }
  return determinant;
}

// The largest entry of |L| |U|. Elimination is exact for a matrix that is n roundings of it away.
static double largest_partial_sum(const factors *f) {
  size_t n = f->n;
  double largest = 0;
  for (size_t r = 0; r < n; r++)
    for (size_t c = 0; c < n; c++) {
      double sum = 0;
      for (size_t k = 0; k <= r && k <= c; k++)
        sum += fabs((k == r ? 1 : f->lu[r * n + k]) * f->lu[k * n + c]);
      largest = fmax(largest, sum);
    }
  return largest;
}

// The sum of the inverse's magnitudes; not finite if there is no inverse.
static double inverse_magnitude(const factors *f) {
  size_t n = f->n;
  double *x = f->column, total = 0;
  for (size_t unit = 0; unit < n; unit++) {
    for (size_t r = 0; r < n; r++) {
      x[r] = r == unit;
      for (size_t c = 0; c < r; c++) x[r] -= f->lu[r * n + c] * x[c];
    }
    for (size_t r = n; r-- > 0;) {
      for (size_t c = r + 1; c < n; c++) x[r] -= f->lu[r * n + c] * x[c];
      x[r] /= f->lu[r * n + r];
      total += fabs(x[r]);
    }
  }
  return total;
}

// By Hadamard's inequality: what moving every entry by `change` can do, per unit of it.
static double worst_sensitivity(const double *matrix, size_t n, double change) {
  double product = 1, sensitivity = 0, root = sqrt((double)n);
  for (size_t r = 0; r < n; r++) {
    double squares = 0;
    for (size_t c = 0; c < n; c++) squares += matrix[r * n + c] * matrix[r * n + c];
    double norm = sqrt(squares) + root * change;
    sensitivity = sensitivity * norm + product * root;
    product *= norm;
  }
  return sensitivity;
}

// The cofactors are the determinant times the inverse. Twice their first-order effect covers the
// higher orders, unless the matrix is within rounding of a singular one.
static double error_scale(const factors *f, const double *matrix, double determinant) {
  double entry = largest_partial_sum(f), relative = entry * inverse_magnitude(f);
  double roundings = (double)f->n * ob_float_roundoff(&ob_fp32);
  if (relative * roundings < 0.5) return fabs(determinant) * (1 + 2 * relative);
  return fabs(determinant) + entry * worst_sensitivity(matrix, f->n, entry * roundings);
}

static ob_error *compute_determinant(ob_call *call) {
  ob_shape shape = call->inputs[0].array.shape;
  OB_REQUIRE(ob_dtype_is_float(call->inputs[0].array.dtype) && shape.rank >= 2 &&
                 shape.dims[shape.rank - 1] == shape.dims[shape.rank - 2],
             "the input is no stack of square matrices of floats");
  size_t n = (size_t)shape.dims[shape.rank - 1];
  OB_TRY(ob_limit_work((double)ob_shape_count(&shape) * (double)n));
  shape.rank -= 2;
  OB_TRY(ob_result_real(call, 0, &shape));
  size_t count = ob_shape_count(&shape);
  if (!count) return NULL;
  ob_result *result = &call->outputs[0];
  result->terms = (double)n + 1;
  const double *matrix = ob_call_reals(call, &call->inputs[0]);
  factors f = {n, OB_NEW(call->arena, double, n *n), OB_NEW(call->arena, double, n)};
  for (size_t i = 0; i < count; i++, matrix += n * n) {
    memcpy(f.lu, matrix, n * n * sizeof *matrix);
    result->reals[i] = eliminate(&f);
    if (call->wants_bounds) result->error_scale[i] = error_scale(&f, matrix, result->reals[i]);
  }
  return NULL;
}

const ob_op ob_determinant_ops[] = {
    {"determinant", compute_determinant, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
