#include "analysis/precision.h"

#include <math.h>

// clang-format off
const ob_precision ob_precisions[] = {
    {"float32-arithmetic", "computes float64 tensors in float32", NULL, &ob_fp32, &ob_fp32},
    {"fp16-operands", "rounds the operands to fp16", &ob_fp16},
    {"bf16-operands", "rounds the operands to bf16", &ob_bf16},
    {"tf32-operands", "rounds the operands to TF32", &ob_tf32},
    {"fp16-storage", "keeps operands and result in fp16", &ob_fp16, NULL, &ob_fp16},
    {"fp16-result", "rounds the result to fp16", NULL, NULL, &ob_fp16},
    {"bf16-storage", "keeps operands and result in bf16", &ob_bf16, NULL, &ob_bf16},
    {"bf16-result", "rounds the result to bf16", NULL, NULL, &ob_bf16},
    {"fp16-tensors", "rounds the model's fp16 values more or less often than once per op", NULL, &ob_fp16, &ob_fp16, true},
    {"bf16-tensors", "rounds the model's bf16 values more or less often than once per op", NULL, &ob_bf16, &ob_bf16, true},
    {"fp16-arithmetic", "computes in fp16", NULL, &ob_fp16, &ob_fp16},
    {"bf16-arithmetic", "computes in bf16", NULL, &ob_bf16, &ob_bf16},
};
// clang-format on
const size_t ob_precision_count = OB_COUNT(ob_precisions);

// Fewer values than this can all lack their format's last two digits by chance.
enum { ENOUGH_VALUES = 8 };

static bool all_lie_in(const ob_float_format *format, const ob_array *array) {
  for (size_t i = 0, count = ob_array_count(array); i < count; i++) {
    double value = ob_array_real(array, i);
    if (!isnan(value) && ob_float_round(format, value) != value) return false;
  }
  return true;
}

// Small whole numbers lie in every format.
static bool all_are_plain(const ob_float_format *format, const ob_array *array) {
  for (size_t i = 0, count = ob_array_count(array); i < count; i++) {
    double value = ob_array_real(array, i);
    if (isfinite(value) && (value != floor(value) || fabs(value) > ldexp(1, format->digits)))
      return false;
  }
  return true;
}

// Rounding carries a value across a jump, as of a floor, only now and then.
static bool few_differ(const ob_array *expected, const ob_array *actual) {
  enum { ONE_IN = 16 };
  size_t count = ob_array_count(actual), differing = 0;
  if (ob_array_count(expected) != count) return false;
  for (size_t i = 0; i < count; i++)
    differing += ob_array_real(expected, i) != ob_array_real(actual, i);
  return differing * ONE_IN < count;
}

static size_t count_nonzero(const ob_array *array) {
  size_t found = 0;
  for (size_t i = 0, count = ob_array_count(array); i < count; i++)
    found += ob_array_real(array, i) != 0;
  return found;
}

bool ob_precision_is_shown(const ob_precision *precision, const ob_float_format *declared,
                           const ob_array *expected, const ob_array *actual) {
  const ob_float_format *format = precision->result ? precision->result : precision->operands;
  if (format == &ob_fp32) return actual->dtype == OB_FLOAT64 && all_lie_in(format, actual);
  const ob_float_format *own = ob_dtypes[actual->dtype].format;
  if (format == declared || format == own) return true;
  if (!own || own->digits <= format->digits) return false;
  if (!precision->result) return true; // it keeps float32's bound, so a fit is its own evidence
  if (!all_lie_in(format, actual)) return false;
  if (all_are_plain(format, actual)) return few_differ(expected, actual);
  // Cancellation leaves coarse values too, and they lie in every format without showing any.
  ob_float_format coarser = *format;
  coarser.digits -= 2;
  return !precision->arithmetic || count_nonzero(actual) < ENOUGH_VALUES ||
         !all_lie_in(&coarser, actual);
}

bool ob_precision_round(const ob_float_format *format, ob_arena *arena, ob_array *array) {
  if (array->dtype != OB_FLOAT32 || !array->data) return true;
  *array = ob_array_copy(arena, array);
  float *values = array->data;
  for (size_t i = 0, count = ob_array_count(array); i < count; i++) {
    float rounded = (float)ob_float_round(format, values[i]);
    if (isinf(rounded) && !isinf(values[i])) return false;
    values[i] = rounded;
  }
  return true;
}
