// How runtimes approximate the quantised unary ops that are curves.
#include <stdlib.h>

#include "oracle/pointwise/fixed_math.h"
#include "oracle/pointwise/int16_tables.h"
#include "oracle/pointwise/rule_names.h"
#include "oracle/pointwise/unary.h"

static float in_float32(const ob_unary *op, float x) {
  return op->function->in_float32 ? op->function->in_float32(x, op)
                                  : (float)op->function->real(x, op).value;
}

enum { TIES_AWAY, TIES_EVEN, ELU_BY_EXP };

static float function_value(const ob_unary *op, int variant, float x) {
  if (variant == ELU_BY_EXP && x < 0) return (float)op->parameter * (expf(x) - 1);
  bool is_xnnpack_logistic = variant == TIES_EVEN && op->function == &ob_unary_logistic;
  return is_xnnpack_logistic ? (float)op->function->real(x, op).value : in_float32(op, x);
}

// away(f32(f(si * u) * (1 / so))), or XNNPACK's even(f32(f(si * u) * (1 / so) + zo)) - zo.
static void evaluate(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  float inverse = 1 / op->output.scale;
  int64_t zero = op->output.zero;
  for (size_t i = 0; i < count; i++) {
    float y = function_value(op, variant, op->input.scale * (float)steps[i]) * inverse;
    steps[i] =
        variant == TIES_EVEN ? ob_whole(nearbyintf(y + (float)zero)) - zero : ob_whole(roundf(y));
  }
}

static float polynomial(const float *coefficients, size_t count, float x) {
  float sum = coefficients[0];
  for (size_t i = 1; i < count; i++) sum = fmaf(sum, x, coefficients[i]);
  return sum;
}

// 1/2 + x P(x^2) / Q(x^2), with the coefficients that ONNX Runtime has from Eigen.
static float rational_logistic(float x) {
  static const float above[] = {4.37031012579801e-11F, 1.15627324459942e-07F, 6.08574864600143e-05F,
                                8.51377133304701e-03F, 2.48287947061529e-01F};
  static const float below[] = {6.10247389755681e-13F, 5.76102136993427e-09F,
                                6.29106785017040e-06F, 1.70198817374094e-03F,
                                1.16817656904453e-01F, 9.93151921023180e-01F};
  x = fminf(fmaxf(x, -18), 18);
  return fmaxf(0, x * polynomial(above, OB_COUNT(above), x * x) /
                          polynomial(below, OB_COUNT(below), x * x) +
                      0.5F);
}

// even(f32(f(si * u)) / so)
static void evaluate_and_divide(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  (void)variant;
  for (size_t i = 0; i < count; i++) {
    float x = op->input.scale * (float)steps[i];
    float y = op->function == &ob_unary_logistic ? rational_logistic(x)
                                                 : (float)ob_unary_estimate(op, x).value;
    steps[i] = ob_divide_to_even(y, op->output.scale);
  }
}

static double sample_in_float32(const void *op, double x) {
  return in_float32(op, (float)x);
}

static void interpolate(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  (void)variant;
  ob_table16 table;
  ob_table16_build(
      &(ob_table16_recipe){sample_in_float32, op, op->input.scale, 0, op->output.scale, true},
      &table);
  for (size_t i = 0; i < count; i++) steps[i] = ob_table16_lookup(&table, steps[i]);
}

// The input gets 4 integer bits, and counts as infinite from 15 (or its power of two) on.
static void sigmoid_in_fixed_point(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  ob_multiplier multiplier = ob_multiplier_from(op->input.scale * 0x1p27);
  int64_t radius = ob_whole(floor(ldexp(15, 27 - multiplier.exponent)));
  bool is_tanh = op->function == &ob_unary_tanh;
  for (size_t i = 0; i < count; i++) {
    int32_t x = (int32_t)ob_rescale_by((ob_rescale)variant, steps[i], multiplier);
    if (llabs(steps[i]) >= radius)
      steps[i] = steps[i] > 0 ? 256 : -256;
    else
      steps[i] = is_tanh ? ob_shift_away(ob_fixed_tanh(x, 4, 32), 24)
                         : ob_shift_away(ob_fixed_logistic(x, 4, 32), 23);
  }
}

static void sigmoid_by_table(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  (void)variant;
  bool is_tanh = op->function == &ob_unary_tanh;
  ob_sigmoid_input input = ob_sigmoid_input_for(op->input.scale, is_tanh);
  for (size_t i = 0; i < count; i++)
    steps[i] = (is_tanh ? ob_tanh16 : ob_logistic16)((int32_t)steps[i], input);
}

// For an input with 3 integer bits. One with 4 is doubled first, and saturates.
static void sigmoid_in_16_bits(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  (void)variant;
  bool is_tanh = op->function == &ob_unary_tanh;
  int factor = ob_sigmoid_input_for(op->input.scale, is_tanh).multiplier / 3;
  for (size_t i = 0; i < count; i++)
    steps[i] = (is_tanh ? ob_fixed_tanh
                        : ob_fixed_logistic)((int32_t)ob_saturate16(steps[i] * factor), 3, 16);
}

static int64_t multiply16(int64_t value, ob_multiplier multiplier) {
  return ob_shift_up(value * ob_clamp(ob_shift_up(multiplier.mantissa, 16), 0, INT16_MAX), 15);
}

enum { F32_MULTIPLIERS = 1, NEON = 2 };

// In 16 bits: x on the output's scale, times the gate (x / 3 saturated to +-1, plus 1) / 2.
static void hard_swish_in_16_bits(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  float fine_scale = op->input.scale / 128;
  bool narrow = variant & F32_MULTIPLIERS;
  ob_multiplier to_output = ob_multiplier_for(fine_scale, 1, op->output.scale, narrow);
  ob_multiplier to_gate = ob_multiplier_for(fine_scale, 32768, 3, narrow);
  int64_t (*shift)(int64_t, int) = variant & NEON ? ob_shift_up : ob_shift_away;
  for (size_t i = 0; i < count; i++) {
    int64_t x = steps[i] * 128, third;
    if (to_gate.exponent > 0) {
      int64_t raised = ob_saturate16(x * (INT64_C(1) << ob_clamp(to_gate.exponent - 1, 0, 16)));
      third = ob_saturate16(2 * multiply16(raised, to_gate));
    } else {
      third = shift(multiply16(x, to_gate), -to_gate.exponent);
    }
    int64_t product = (third + 32768) / 2 * multiply16(x, to_output);
    steps[i] = shift(variant & NEON ? product >> 15 : product / 32768, -to_output.exponent);
  }
}

// 2^20 / sqrt(u) as a whole number, times 2^-20 / (sqrt(si) * so).
static void inverse_root_in_fixed_point(const ob_unary *op, int variant, int64_t *steps,
                                        size_t count) {
  ob_multiplier output = ob_multiplier_from(1. / (sqrt(op->input.scale) * op->output.scale));
  output.exponent -= 20;
  for (size_t i = 0; i < count; i++) {
    ob_multiplier root = ob_fixed_inverse_sqrt((int32_t)steps[i]);
    root.exponent += 20;
    int64_t scaled_root = ob_rescale_by((ob_rescale)variant, 1, root);
    steps[i] = steps[i] > 0 ? ob_rescale_by((ob_rescale)variant, scaled_root, output) : INT32_MAX;
  }
}

#define NAME_TABLE                                                                                 \
  "float32-table", "evaluates the function in float32 and rounds ties away from zero"
#define NAME_TABLE_EVEN                                                                            \
  "float32-table-even", "evaluates the function in float32 and rounds ties to even"
#define NAME_TABLE_EXP                                                                             \
  "float32-table-exp", "evaluates exp(x) - 1 in float32 and rounds ties away from zero"
#define NAME_INTERPOLATED "interpolated-table", "interpolates in a table of 513 entries"
#define NAME_SIGMOID_TABLE "sigmoid-table", "interpolates in a logistic table of 256 entries"
#define NAME_16_BITS "fixed-point-16", "evaluates the function in 16-bit fixed point"
#define NAME_16_BITS_F32                                                                           \
  "fixed-point-16-f32-multiplier",                                                                 \
      "evaluates the function in 16-bit fixed point" OB_WITH_F32_MULTIPLIER
#define NAME_16_BITS_NEON                                                                          \
  "fixed-point-16-neon", "evaluates the function in 16-bit fixed point, as NEON rounds"

static const ob_rule table = OB_UNARY_RULE(NAME_TABLE, OB_APPROXIMATION, TIES_AWAY, evaluate);
static const ob_rule table_even =
    OB_UNARY_RULE(NAME_TABLE_EVEN, OB_APPROXIMATION, TIES_EVEN, evaluate);
static const ob_rule table_exp =
    OB_UNARY_RULE(NAME_TABLE_EXP, OB_APPROXIMATION, ELU_BY_EXP, evaluate);
static const ob_rule interpolated =
    OB_UNARY_RULE(NAME_INTERPOLATED, OB_APPROXIMATION, 0, interpolate);
static const ob_rule sigmoid_table =
    OB_UNARY_RULE(NAME_SIGMOID_TABLE, OB_APPROXIMATION, 0, sigmoid_by_table);
static const ob_rule sigmoid16 =
    OB_UNARY_RULE(NAME_16_BITS, OB_APPROXIMATION, 0, sigmoid_in_16_bits);
static const ob_rule sigmoid32 = OB_UNARY_RULE(OB_NAME_FIXED_POINT, OB_APPROXIMATION,
                                               OB_DOUBLE_ROUNDING, sigmoid_in_fixed_point);
static const ob_rule hard_swish =
    OB_UNARY_RULE(NAME_16_BITS, OB_APPROXIMATION, 0, hard_swish_in_16_bits);
static const ob_rule hard_swish_f32 =
    OB_UNARY_RULE(NAME_16_BITS_F32, OB_APPROXIMATION, F32_MULTIPLIERS, hard_swish_in_16_bits);
static const ob_rule hard_swish_neon = OB_UNARY_RULE(NAME_16_BITS_NEON, OB_APPROXIMATION,
                                                     F32_MULTIPLIERS | NEON, hard_swish_in_16_bits);
static const ob_rule inverse_root = OB_UNARY_RULE(OB_NAME_FIXED_POINT, OB_APPROXIMATION,
                                                  OB_DOUBLE_ROUNDING, inverse_root_in_fixed_point);
static const ob_rule inverse_root_single = OB_UNARY_RULE(
    OB_NAME_FIXED_POINT_SINGLE, OB_APPROXIMATION, OB_SINGLE_ROUNDING, inverse_root_in_fixed_point);

static const ob_rule in_float =
    OB_UNARY_RULE(OB_NAME_IN_FLOAT, OB_REQUANT_ROUNDING, TIES_EVEN, evaluate);
static const ob_rule in_float_away =
    OB_UNARY_RULE(OB_NAME_IN_FLOAT_AWAY, OB_REQUANT_ROUNDING, TIES_AWAY, evaluate);

#define DIVIDES "evaluates the function in float32, divides by the scale and rounds ties to even"
#define NAME_TABLE_DIVIDED "float32-table-divide", DIVIDES
#define NAME_DIVIDED "in-float32-divide", DIVIDES

static const ob_rule table_divided = OB_UNARY_RULE(NAME_TABLE_DIVIDED, OB_APPROXIMATION, 0,
                                                   evaluate_and_divide, .clamps_itself = true);
static const ob_rule divided =
    OB_UNARY_RULE(NAME_DIVIDED, OB_REQUANT_ROUNDING, 0, evaluate_and_divide, .clamps_itself = true);

// The same arithmetic is an approximation for a curve, and a requantisation for a straight line.
void ob_unary_offer_float(ob_call *call, const ob_unary *op) {
  ob_call_offer(call, op->is_curve ? &table_even : &in_float, 0);
  ob_call_offer(call, op->is_curve ? &table : &in_float_away, 0);
  ob_call_offer(call, op->is_curve ? &table_divided : &divided, OB_ORT);
}

static bool is_8_bit(const ob_unary *op) {
  return ob_dtypes[op->dtype].size == 1;
}

static bool is_symmetric_int16(const ob_unary *op) {
  return op->dtype == OB_INT16 && op->input.zero == 0 && op->output.zero == 0;
}

void ob_offer_tables(ob_call *call, const ob_unary *op) {
  if (is_8_bit(op)) ob_call_offer(call, &table, OB_REF | OB_CPU);
  if (is_symmetric_int16(op)) ob_call_offer(call, &interpolated, OB_REF | OB_CPU);
}

void ob_offer_sigmoid(ob_call *call, const ob_unary *op) {
  bool is_tanh = op->function == &ob_unary_tanh;
  if (is_8_bit(op)) {
    ob_call_offer(call, &table, OB_REF | OB_CPU);
    ob_call_offer(call, &table_even, OB_XNN);
    if (ob_grid_is(op->output, is_tanh ? 0x1p-7 : 0x1p-8, op->output.low + (is_tanh ? 128 : 0)))
      ob_call_offer(call, &sigmoid32, OB_TFLM);
  } else if (is_symmetric_int16(op) && ob_grid_is(op->output, 0x1p-15, 0)) {
    bool is_power_of_two = ob_sigmoid_input_for(op->input.scale, is_tanh).multiplier <= 6;
    ob_call_offer(call, &sigmoid_table, OB_REF | OB_TFLM | (is_power_of_two ? 0 : OB_CPU));
    if (is_power_of_two) ob_call_offer(call, &sigmoid16, OB_CPU);
  }
}

void ob_offer_elu(ob_call *call, const ob_unary *op) {
  if (!is_8_bit(op)) return;
  ob_call_offer(call, &table, OB_REF | OB_CPU);
  ob_call_offer(call, &table_even, OB_XNN);
  ob_call_offer(call, &table_exp, OB_TFLM);
}

void ob_offer_hard_swish(ob_call *call, const ob_unary *op) {
  if (!is_8_bit(op) || op->input.scale / 128 / op->output.scale >= 1) return;
  ob_call_offer(call, &hard_swish, OB_TFLM);
  ob_call_offer(call, &hard_swish_f32, OB_REF | OB_CPU);
  ob_call_offer(call, &hard_swish_neon, 0);
}

void ob_offer_inverse_square_root(ob_call *call, const ob_unary *op) {
  if (is_symmetric_int16(op)) ob_call_offer(call, &interpolated, OB_REF | OB_CPU);
  ob_call_offer(call, &inverse_root, OB_TFLM | (is_8_bit(op) ? OB_REF | OB_CPU : 0));
  ob_call_offer(call, &inverse_root_single, OB_TFLM_SINGLE);
}
