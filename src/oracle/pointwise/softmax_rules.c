// How runtimes approximate a quantised SOFTMAX or LOG_SOFTMAX.
#include <float.h>

#include "oracle/pointwise/fixed_math.h"
#include "oracle/pointwise/int16_tables.h"
#include "oracle/pointwise/rule_names.h"
#include "oracle/pointwise/softmax.h"

// Two 8-bit values are at most 255 apart.
enum { DISTANCES = 256 };

// The rows of stored inputs as distances below each row's top; a method leaves the output's steps.
typedef struct rows {
  const ob_softmax *op;
  int64_t *values;
  const int64_t *tops;
} rows;

typedef struct method {
  void (*run)(const rows *all, int variant);
} method;

static ob_error *apply(ob_call *call, const ob_rule *rule) {
  const ob_softmax *op = call->memo;
  const ob_shape *shape = &call->inputs[0].array.shape;
  int64_t *tensor = ob_read_integers(call, 0, shape, 0);
  int64_t *values = OB_NEW(call->arena, int64_t, op->rows * op->depth);
  int64_t *tops = OB_NEW(call->arena, int64_t, op->rows);
  for (size_t row = 0; row < op->rows; row++) {
    int64_t *value = values + row * op->depth;
    for (size_t i = 0; i < op->depth; i++) value[i] = tensor[ob_softmax_index(op, row, i)];
    tops[row] = value[0];
    for (size_t i = 1; i < op->depth; i++) tops[row] = value[i] > tops[row] ? value[i] : tops[row];
    for (size_t i = 0; i < op->depth; i++) value[i] = tops[row] - value[i];
  }
  ((const method *)rule->data)->run(&(rows){op, values, tops}, rule->variant);
  for (size_t row = 0; row < op->rows; row++)
    for (size_t i = 0; i < op->depth; i++)
      tensor[ob_softmax_index(op, row, i)] = values[row * op->depth + i];
  return ob_write_steps(call, shape, tensor, op->output);
}

// even(e * floor(1 / so) / sum of e), in float32. The table is raised until a row's sum is e^5
// below the largest float; lowering it again by a power of two keeps its roundings, and the product
// in range.
static void run_whole_reciprocal(const rows *all, int variant) {
  (void)variant;
  const ob_softmax *op = all->op;
  double scale = op->input.scale, raised = (logf(FLT_MAX / (float)op->depth) - 5.0) / scale;
  float powers[DISTANCES], levels = floorf(1 / op->output.scale);
  for (int distance = 0; distance < DISTANCES; distance++)
    powers[distance] = (float)exp((raised - distance) * scale) * 0x1p-64F;
  for (size_t row = 0; row < op->rows; row++) {
    int64_t *value = all->values + row * op->depth;
    float sum = 0;
    for (size_t i = 0; i < op->depth; i++) sum += powers[value[i]];
    for (size_t i = 0; i < op->depth; i++)
      value[i] = ob_divide_to_even(powers[value[i]] * levels, sum);
  }
}

// Logits get 5 integer bits, and count as minus infinity past 31 (or its power of two). Their
// exponentials are summed with 12 integer bits.
static void run_fixed_point(const rows *all, int variant) {
  (void)variant;
  const ob_softmax *op = all->op;
  ob_multiplier multiplier =
      ob_multiplier_from(fmin(op->beta * 0x1p26 * op->input.scale, INT32_MAX));
  int64_t radius = ob_whole(floor(ldexp(31, 26 - multiplier.exponent)));
  int32_t logits[DISTANCES], powers[DISTANCES];
  for (int distance = 0; distance < DISTANCES; distance++) {
    logits[distance] = distance > radius
                           ? INT32_MIN
                           : (int32_t)ob_rescale_by(OB_DOUBLE_ROUNDING, -distance, multiplier);
    powers[distance] = distance > radius ? 0 : ob_fixed_exp(logits[distance], 5, 32);
  }
  int output_bits = 8 * (int)ob_dtypes[op->output_dtype].size;
  for (size_t row = 0; row < op->rows; row++) {
    int64_t *value = all->values + row * op->depth, sum = 0;
    for (size_t i = 0; i < op->depth; i++) sum += ob_shift_away(powers[value[i]], 12);
    if (op->is_logarithm) {
      int64_t log_sum = ob_fixed_log((int32_t)ob_saturate32(sum));
      for (size_t i = 0; i < op->depth; i++)
        value[i] = ob_shift_away(logits[value[i]] - log_sum, 22);
      continue;
    }
    ob_multiplier reciprocal = ob_fixed_reciprocal(sum);
    for (size_t i = 0; i < op->depth; i++)
      value[i] = ob_shift_away(ob_high_multiply(reciprocal.mantissa, powers[value[i]]),
                               12 - reciprocal.exponent - output_bits);
  }
}

static void exponentials_in_float32(const ob_softmax *op, float *out_powers) {
  for (int distance = 0; distance < DISTANCES; distance++)
    out_powers[distance] = expf(-op->input.scale * op->beta * (float)distance);
}

// The exponentials are summed in order. The result is away(e * (1 / (sum * so))), or for the
// logarithm even(q * (si / so) - (si * top + log(sum)) / so).
static void run_float32(const rows *all, int variant) {
  (void)variant;
  const ob_softmax *op = all->op;
  float powers[DISTANCES], from = op->input.scale, to = op->output.scale;
  exponentials_in_float32(op, powers);
  for (size_t row = 0; row < op->rows; row++) {
    int64_t *value = all->values + row * op->depth, top = all->tops[row];
    float sum = 0;
    for (size_t i = 0; i < op->depth; i++) sum += powers[value[i]];
    float offset = (from * (float)top + logf(sum)) / to, gain = 1 / (sum * to);
    for (size_t i = 0; i < op->depth; i++) {
      float steps = op->is_logarithm ? nearbyintf(from / to * (float)(top - value[i]) - offset)
                    : op->output_dtype == OB_UINT8 ? truncf(powers[value[i]] * gain + 0.5F)
                                                   : roundf(powers[value[i]] * gain);
      value[i] = ob_whole(steps);
    }
  }
}

// Exponentials are whole 65535ths, rescaled by f32(1 / (sum * so)), ties up in whole groups of 16.
static void run_uint16_table(const rows *all, int variant) {
  (void)variant;
  const ob_softmax *op = all->op;
  float reals[DISTANCES];
  int64_t powers[DISTANCES];
  exponentials_in_float32(op, reals);
  for (int i = 0; i < DISTANCES; i++) powers[i] = ob_whole(truncf(reals[i] * UINT16_MAX + 0.5F));
  size_t grouped = op->depth - op->depth % 16;
  for (size_t row = 0; row < op->rows; row++) {
    int64_t *value = all->values + row * op->depth, sum = 0;
    for (size_t i = 0; i < op->depth; i++) sum += powers[value[i]];
    ob_multiplier gain = ob_multiplier_from(1 / ((float)sum * op->output.scale));
    for (size_t i = 0; i < op->depth; i++)
      value[i] = ob_rescale_by(i < grouped ? OB_DOUBLE_ROUNDING_UP : OB_DOUBLE_ROUNDING,
                               powers[value[i]], gain);
  }
}

enum { FLOAT32_TABLES = 1, SINGLE = 2 };

static double exponential(const void *in_float32, double x) {
  return *(const bool *)in_float32 ? expf((float)x) : exp(x);
}

static double reciprocal_of_one_plus(const void *in_float32, double x) {
  return 1 / (*(const bool *)in_float32 ? (float)(1 + x) : 1 + x);
}

// One table holds exp on [-10, 0]. Another holds 1 / (1 + x) on [0, 1], for the normalised sum.
static void run_interpolated(const rows *all, int variant) {
  const ob_softmax *op = all->op;
  bool in_float32 = variant & FLOAT32_TABLES;
  ob_table16 powers, reciprocals;
  ob_table16_build(&(ob_table16_recipe){exponential, &in_float32, 10. / UINT16_MAX, INT16_MAX,
                                        2. / UINT16_MAX, in_float32},
                   &powers);
  ob_table16_build(&(ob_table16_recipe){reciprocal_of_one_plus, &in_float32, 1. / UINT16_MAX,
                                        INT16_MIN, 2. / UINT16_MAX, in_float32},
                   &reciprocals);
  ob_multiplier multiplier =
      ob_multiplier_from((double)op->input.scale * op->beta / (10. / UINT16_MAX));
  ob_rescale how = variant & SINGLE ? OB_SINGLE_ROUNDING : OB_DOUBLE_ROUNDING;
  for (size_t row = 0; row < op->rows; row++) {
    int64_t *value = all->values + row * op->depth, sum = 0;
    for (size_t i = 0; i < op->depth; i++)
      sum += value[i] =
          ob_table16_lookup(&powers, ob_rescale_by(how, -value[i], multiplier) + INT16_MAX);
    int length = 64 - __builtin_clzll((uint64_t)sum | 1);
    int64_t normalised = ob_shift_up(sum * 4, length - 15); // 1 to 2, with 16 fraction bits
    int64_t reciprocal = ob_table16_lookup(&reciprocals, normalised - 65536 + INT16_MIN);
    for (size_t i = 0; i < op->depth; i++)
      value[i] = ob_shift_up(value[i] * reciprocal, length - 1);
  }
}

#define RULE(name, run, variant)                                                                   \
  { name, OB_APPROXIMATION, apply, variant, &(const method){run}, }
#define NAME_FLOAT32 "float32-table", "sums a table of exponentials in float32"
#define NAME_UINT16 "uint16-table", "sums a table of 16-bit exponentials"
#define NAME_WHOLE_RECIPROCAL                                                                      \
  "whole-reciprocal", "sums a table of exponentials, and cuts the reciprocal of the output's "     \
                      "scale to a whole number"
#define INTERPOLATES "interpolates in tables of 513 entries"
#define NAME_INTERPOLATED "interpolated-table", INTERPOLATES
#define NAME_INTERPOLATED_F32 "interpolated-f32-table", INTERPOLATES " made in float32"
#define NAME_INTERPOLATED_SINGLE                                                                   \
  "interpolated-f32-table-single-rounding",                                                        \
      INTERPOLATES " made in float32, rescaling with one rounding"

static const ob_rule fixed_point = RULE(OB_NAME_FIXED_POINT, run_fixed_point, 0);
static const ob_rule float32 = RULE(NAME_FLOAT32, run_float32, 0);
static const ob_rule uint16_table = RULE(NAME_UINT16, run_uint16_table, 0);
static const ob_rule whole_reciprocal = RULE(NAME_WHOLE_RECIPROCAL, run_whole_reciprocal, 0);
static const ob_rule interpolated = RULE(NAME_INTERPOLATED, run_interpolated, 0);
static const ob_rule interpolated_f32 =
    RULE(NAME_INTERPOLATED_F32, run_interpolated, FLOAT32_TABLES);
static const ob_rule interpolated_single =
    RULE(NAME_INTERPOLATED_SINGLE, run_interpolated, FLOAT32_TABLES | SINGLE);

static bool has_standard_output(const ob_softmax *op) {
  double levels = (double)(op->output.high - op->output.low + 1);
  if (op->dtype == OB_INT16)
    return op->output_dtype == OB_INT16 && ob_grid_is(op->output, 2 / levels, 0);
  return op->is_logarithm ? ob_grid_is(op->output, 1. / 16, op->output.high)
                          : ob_grid_is(op->output, 1 / levels, op->output.low);
}

void ob_softmax_offer(ob_call *call, const ob_softmax *op) {
  if (ob_dtypes[op->dtype].size == 1) {
    if (has_standard_output(op)) ob_call_offer(call, &fixed_point, OB_REF | OB_TFLM);
    ob_call_offer(call, &float32, OB_CPU);
    if (op->is_logarithm || op->output_dtype != op->dtype) return;
    ob_call_offer(call, &uint16_table, 0);
    if (op->beta == 1) ob_call_offer(call, &whole_reciprocal, OB_ORT);
  } else if (op->dtype == OB_INT16 && !op->is_logarithm && has_standard_output(op)) {
    ob_call_offer(call, &interpolated, OB_REF | OB_CPU);
    ob_call_offer(call, &interpolated_f32, OB_TFLM);
    ob_call_offer(call, &interpolated_single, OB_TFLM_SINGLE);
  }
}
