// How runtimes round a quantised MUL, DIV, SQUARED_DIFFERENCE or PRELU.
#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/fixed_math.h"
#include "oracle/pointwise/rule_names.h"
#include "oracle/requant.h"

#define RULE(name, run, variant)                                                                   \
  { name, OB_REQUANT_ROUNDING, ob_apply_binary, variant, &(const ob_binary_method){run}, }

enum { SINGLE = 1, F32_MULTIPLIERS = 2 };

static ob_rescale rounding_of(int variant) {
  return variant & SINGLE ? OB_SINGLE_ROUNDING : OB_DOUBLE_ROUNDING;
}

// even(f32(a * b * f32(sa * sb / so)) + zo), where the zero point takes part in the rounding.
static void run_with_zero_point(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call, (void)variant;
  float multiplier = steps->a_grid.scale * steps->b_grid.scale / steps->output.scale;
  int64_t zero = steps->output.zero;
  for (size_t i = 0; i < steps->op->count; i++)
    steps->a[i] =
        ob_whole(nearbyintf((float)(steps->a[i] * steps->b[i]) * multiplier + (float)zero)) - zero;
}

// The requantisers hold a product's memo.
static ob_error *apply_to_factors(ob_call *call, const ob_rule *rule) {
  ob_call factors = *call;
  factors.memo = ob_arena_copy(call->arena, ob_requant_source(call), sizeof(ob_binary));
  return ob_apply_binary(&factors, rule);
}

static const ob_rule with_zero_point = {
    "float32-with-zero-point",
    "scales in float32, adds the zero point and then rounds ties to even",
    OB_REQUANT_ROUNDING,
    apply_to_factors,
    0,
    &(const ob_binary_method){run_with_zero_point}};
static const ob_rule product_in_float = {OB_NAME_IN_FLOAT, OB_REQUANT_ROUNDING, apply_to_factors,
                                         true, &(const ob_binary_method){ob_binary_run_in_float}};

ob_error *ob_quantised_multiply(ob_call *call, const ob_binary *op) {
  ob_grid a_grid = ob_input_grid(call, 0), b_grid = ob_input_grid(call, 1);
  int64_t *products = ob_read_integers(call, 0, &op->shape, a_grid.zero);
  const int64_t *b = ob_read_integers(call, 1, &op->shape, b_grid.zero);
  for (size_t i = 0; i < op->count; i++) products[i] *= b[i];
  OB_TRY(ob_requant_define(
      call,
      &(ob_accumulators){products, op->shape, a_grid.scale, call->inputs[1].quant.scales, 1,
                         op->activation, .source = ob_arena_copy(call->arena, op, sizeof *op)}));
  ob_requant_use(call, OB_DR_PD, OB_REF | OB_CPU | OB_TFLM);
  ob_requant_use(call, OB_SR_PD, OB_TFLM_SINGLE);
  float multiplier = a_grid.scale * b_grid.scale / ob_output_grid(call).scale;
  if (ob_dtypes[op->dtype].size == 1 && ob_ratio_within(multiplier, 0x1p-16F, 0x1p8F))
    ob_requant_use(call, OB_F32, OB_XNN);
  if (ob_binary_is_on_bytes(call)) ob_call_offer(call, &with_zero_point, OB_ORT);
  ob_call_offer(call, &product_in_float, ob_binary_is_on_bytes(call) ? 0 : OB_ORT);
  return NULL;
}

// The dividend, shifted up to fill 32 bits, times the divisor's reciprocal, times sa / (sb
// so).
static void run_divide(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call;
  float a_scale = steps->a_grid.scale, b_scale = steps->b_grid.scale, scale = steps->output.scale;
  ob_multiplier output =
      ob_multiplier_from(variant & F32_MULTIPLIERS ? a_scale / (b_scale * scale)
                                                   : a_scale / ((double)b_scale * scale));
  for (size_t i = 0; i < steps->op->count; i++) {
    int32_t dividend = (int32_t)(steps->b[i] < 0 ? -steps->a[i] : steps->a[i]);
    ob_multiplier reciprocal = ob_fixed_reciprocal(steps->b[i] < 0 ? -steps->b[i] : steps->b[i]);
    int headroom = __builtin_clrsb(dividend);
    int32_t quotient = ob_high_multiply(ob_shift_left32(dividend, headroom), reciprocal.mantissa);
    ob_multiplier rest = {output.mantissa, output.exponent + reciprocal.exponent - headroom};
    steps->a[i] = ob_rescale_by(rounding_of(variant), quotient, rest);
  }
}

// As for addition, both inputs are first rescaled to twice the larger scale.
static void run_squared_difference(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call;
  ob_rescale how = rounding_of(variant);
  int headroom = steps->op->dtype == OB_INT16 ? 0 : 7;
  double common = 2 * steps->op->step;
  ob_multiplier a = ob_multiplier_from(steps->a_grid.scale / common);
  ob_multiplier b = ob_multiplier_from(steps->b_grid.scale / common);
  ob_multiplier output =
      ob_multiplier_from(common * common / ldexp(steps->output.scale, 2 * headroom));
  for (size_t i = 0; i < steps->op->count; i++) {
    int64_t difference = ob_rescale_by(how, ob_shift_left32(steps->a[i], headroom), a) -
                         ob_rescale_by(how, ob_shift_left32(steps->b[i], headroom), b);
    steps->a[i] = ob_rescale_by(how, difference * difference, output);
  }
}

// a * sa / so where a >= 0, and a * b * sa * sb / so elsewhere.
static void run_prelu(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call;
  float a_scale = steps->a_grid.scale, b_scale = steps->b_grid.scale, scale = steps->output.scale;
  ob_multiplier positive = ob_multiplier_for(a_scale, 1, scale, variant & F32_MULTIPLIERS);
  ob_multiplier negative = ob_multiplier_for(a_scale, b_scale, scale, variant & F32_MULTIPLIERS);
  for (size_t i = 0; i < steps->op->count; i++) {
    int64_t a = steps->a[i];
    steps->a[i] = a >= 0 ? ob_rescale_by(rounding_of(variant), a, positive)
                         : ob_rescale_by(rounding_of(variant), a * steps->b[i], negative);
  }
}

// Each op's rules: today's, the single-rounding build's, and older releases' if that differs.
enum { TWICE, ONCE, TWICE_F32, RULE_COUNT };

static const ob_rule divide_rules[RULE_COUNT] = {
    RULE(OB_NAME_FIXED_POINT, run_divide, 0), RULE(OB_NAME_FIXED_POINT_SINGLE, run_divide, SINGLE),
    RULE(OB_NAME_FIXED_POINT_F32, run_divide, F32_MULTIPLIERS)};
static const ob_rule squared_difference_rules[RULE_COUNT] = {
    RULE(OB_NAME_DOUBLE, run_squared_difference, 0),
    RULE(OB_NAME_SINGLE, run_squared_difference, SINGLE)};
static const ob_rule prelu_rules[RULE_COUNT] = {
    RULE(OB_NAME_DOUBLE, run_prelu, 0), RULE(OB_NAME_SINGLE, run_prelu, SINGLE),
    RULE(OB_NAME_DOUBLE_F32, run_prelu, F32_MULTIPLIERS)};

static ob_error *define_with(ob_call *call, const ob_binary *op, const ob_rule *rules) {
  OB_TRY(ob_binary_define(call, op));
  ob_call_offer(call, &rules[TWICE], OB_REF | OB_CPU | OB_TFLM);
  ob_call_offer(call, &rules[ONCE], OB_TFLM_SINGLE);
  if (rules[TWICE_F32].apply) ob_call_offer(call, &rules[TWICE_F32], 0);
  ob_binary_offer_float(call, OB_ORT);
  return NULL;
}

ob_error *ob_quantised_divide(ob_call *call, const ob_binary *op) {
  return define_with(call, op, divide_rules);
}

ob_error *ob_quantised_squared_difference(ob_call *call, const ob_binary *op) {
  return define_with(call, op, squared_difference_rules);
}

ob_error *ob_quantised_prelu(ob_call *call, const ob_binary *op) {
  return define_with(call, op, prelu_rules);
}
