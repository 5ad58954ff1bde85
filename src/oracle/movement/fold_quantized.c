// Quantised sums, means and products. S is the sum of N stored values, and u = q - zi.
#include <math.h>

#include "oracle/bounds.h"
#include "oracle/fixed_point.h"
#include "oracle/movement/fold.h"

typedef struct totals {
  ob_fold fold;
  int64_t terms;   // N
  int64_t divisor; // N for a mean, 1 for a sum
  float input_scale, output_scale;
  int64_t input_zero, output_zero;
  const int64_t *stored; // the input
  int64_t *sums;         // S, per output
  size_t count;          // of outputs
} totals;

static totals *start_totals(ob_call *call, const ob_fold *fold, size_t terms) {
  const ob_quant *output = &call->outputs[0].tensor->quant;
  totals *all = call->memo = OB_NEW(call->arena, totals, 1);
  *all = (totals){.fold = *fold,
                  .terms = (int64_t)terms,
                  .divisor = fold->combiner == OB_MEAN ? (int64_t)terms : 1,
                  .input_scale = ob_scale(&fold->input->quant),
                  .output_scale = ob_scale(output),
                  .input_zero = ob_zero_point(&fold->input->quant),
                  .output_zero = ob_zero_point(output),
                  .stored = ob_widen(call->arena, &fold->input->array),
                  .count = ob_shape_count(&fold->shape)};
  return all;
}

// The divisor is folded into the multiplier (m, e) of si / so. With k = min(log2 N, 31 + e):
// y = R(S - N * zi, (floor(m * 2^k / N), e - k)) + zo.
static ob_error *apply_fixed_point(ob_call *call, const ob_rule *rule) {
  const totals *all = call->memo;
  OB_TRY(ob_result_exact(call, 0, &all->fold.shape));
  ob_multiplier multiplier = ob_multiplier_from((double)all->input_scale / all->output_scale);
  int shift = (int)ob_clamp(ilogb((double)all->divisor), 0, 31 + multiplier.exponent);
  multiplier.mantissa = (int32_t)(((int64_t)multiplier.mantissa << shift) / all->divisor);
  multiplier.exponent -= shift;
  for (size_t i = 0; i < all->count; i++) {
    int64_t centred = all->sums[i] - all->terms * all->input_zero;
    ob_store_steps(&call->outputs[0], i, ob_rescale_by(rule->variant, centred, multiplier));
  }
  return NULL;
}

// The input's zero point in output steps.
static float zero_in_steps(const totals *all) {
  return (float)all->input_zero * all->input_scale / all->output_scale;
}

static int64_t rounded_zero(const totals *all) {
  float zero = zero_in_steps(all);
  return ob_saturate32(ob_whole(truncf(zero > 0 ? zero + 0.5F : zero - 0.5F)));
}

enum { IN_VECTORS = -1, VECTOR_CHANNELS = 16 };

// y = R(S, f32(si / (N * so))) - round(f32(zi * si / so)) + zo. IN_VECTORS, R rounds ties up on
// whole groups of channels, and away from zero on the rest.
static ob_error *apply_zero_apart(ob_call *call, const ob_rule *rule) {
  const totals *all = call->memo;
  OB_TRY(ob_result_exact(call, 0, &all->fold.shape));
  ob_multiplier multiplier =
      ob_multiplier_from(all->input_scale / ((float)all->terms * all->output_scale));
  size_t channels = (size_t)all->fold.shape.dims[3],
         grouped = channels - channels % VECTOR_CHANNELS;
  for (size_t i = 0; i < all->count; i++) {
    ob_rescale how = rule->variant != IN_VECTORS ? (ob_rescale)rule->variant
                     : i % channels < grouped    ? OB_DOUBLE_ROUNDING_UP
                                                 : OB_DOUBLE_ROUNDING;
    ob_store_steps(&call->outputs[0], i,
                   ob_rescale_by(how, all->sums[i], multiplier) - rounded_zero(all));
  }
  return NULL;
}

// y = even(f32(S * g + (zo - (N * zi) * g))), with g = f32((si / so) * (1 / divisor)).
static ob_error *apply_float_even(ob_call *call, const ob_rule *rule) {
  (void)rule;
  const totals *all = call->memo;
  OB_TRY(ob_result_exact(call, 0, &all->fold.shape));
  float gain = all->input_scale / all->output_scale * (1 / (float)all->divisor);
  float bias = (float)all->output_zero - (float)(all->terms * all->input_zero) * gain;
  for (size_t i = 0; i < all->count; i++)
    ob_store_steps(&call->outputs[0], i,
                   ob_whole(nearbyintf((float)all->sums[i] * gain + bias)) - all->output_zero);
  return NULL;
}

// y = away(f32(S / divisor * g - zi * g * (N / divisor))) + zo, with g = f32(si / so).
static ob_error *apply_float_away(ob_call *call, const ob_rule *rule) {
  (void)rule;
  const totals *all = call->memo;
  OB_TRY(ob_result_exact(call, 0, &all->fold.shape));
  float gain = all->input_scale / all->output_scale;
  float bias = -(float)all->input_zero * gain * ((float)all->terms / (float)all->divisor);
  for (size_t i = 0; i < all->count; i++)
    ob_store_steps(&call->outputs[0], i,
                   ob_whole(roundf((float)all->sums[i] / (float)all->divisor * gain + bias)));
  return NULL;
}

static const ob_rule rounding_twice = {"double-rounding", "rounds twice in fixed point",
                                       OB_REQUANT_ROUNDING, apply_fixed_point, OB_DOUBLE_ROUNDING};
static const ob_rule rounding_once = {"single-rounding", "rounds once in fixed point",
                                      OB_REQUANT_ROUNDING, apply_fixed_point, OB_SINGLE_ROUNDING};
static const ob_rule short_multiplier = {
    "short-multiplier", "cuts the multiplier to 16 bits and rounds once", OB_REQUANT_ROUNDING,
    apply_fixed_point, OB_SHORT_MULTIPLIER};
static const ob_rule float_even = {"float32", "multiplies in float32 and rounds once",
                                   OB_REQUANT_ROUNDING, apply_float_even};
static const ob_rule float_away = {"float32-away",
                                   "multiplies in float32 and rounds once, ties away from zero",
                                   OB_REQUANT_ROUNDING, apply_float_away};
static const ob_rule zero_apart[] = {
    {"zero-point-apart", "rounds the sum and the zero point separately, 16 channels at a time",
     OB_REQUANT_ROUNDING, apply_zero_apart, IN_VECTORS},
    {"zero-point-apart-scalar", "rounds the sum, twice, and the zero point separately",
     OB_REQUANT_ROUNDING, apply_zero_apart, OB_DOUBLE_ROUNDING},
    {"zero-point-apart-single", "rounds the sum, once, and the zero point separately",
     OB_REQUANT_ROUNDING, apply_zero_apart, OB_SINGLE_ROUNDING},
};

static void offer_sum_rules(ob_call *call, bool is_mean, bool has_zero_apart) {
  ob_call_offer(call, &rounding_twice,
                OB_REF | OB_TFLM | (is_mean && !has_zero_apart ? OB_CPU : 0));
  ob_call_offer(call, &float_even, ob_xnnpack_takes_geometry(call) ? OB_XNN : 0);
  for (size_t i = 0; has_zero_apart && i < OB_COUNT(zero_apart); i++)
    ob_call_offer(call, &zero_apart[i], i == 0 ? OB_CPU : 0);
  ob_call_offer(call, &float_away, is_mean ? 0 : OB_CPU);
  ob_call_offer(call, &rounding_once, OB_TFLM_SINGLE);
  ob_call_offer(call, &short_multiplier, 0);
}

// Kernels leave the result of an empty reduction as they found it.
static ob_error *leave_unspecified(ob_call *call) {
  for (size_t i = 0, count = ob_array_count(&call->outputs[0].array); i < count; i++)
    ob_result_slack(call, 0)[i] = INFINITY;
  return NULL;
}

ob_error *ob_fold_quantized_sum(ob_call *call, const ob_fold *fold, size_t terms, bool is_spatial) {
  OB_TRY(ob_result_real(call, 0, &fold->shape));
  if (terms == 0) return leave_unspecified(call);
  ob_result *result = &call->outputs[0];
  totals *all = start_totals(call, fold, terms);
  all->sums = OB_NEW(call->arena, int64_t, all->count);
  for (size_t i = 0; i < all->count * terms; i++) {
    all->sums[fold->targets[i]] += all->stored[i];
    result->error_scale[fold->targets[i]] += (double)imaxabs(all->stored[i] - all->input_zero);
  }
  // Sums of 8-bit values may be formed in float, as a GPU does; others are exact until rescaled.
  enum { RESCALE_ROUNDINGS = 5 };
  bool is_narrow = ob_dtypes[result->array.dtype].size == 1;
  result->terms = RESCALE_ROUNDINGS + (is_narrow ? (double)terms : 0);
  double gain = (double)all->input_scale / (double)all->divisor;
  double zeros = (double)(all->terms * all->input_zero), *slack = ob_result_slack(call, 0);
  double rebuilding = ob_fp16_error_scale(
      ob_rebuilding_error(fold->input) * (double)terms / (double)all->divisor, result->terms);
  for (size_t i = 0; i < all->count; i++) {
    result->reals[i] = ((double)all->sums[i] - zeros) * gain;
    result->error_scale[i] = result->error_scale[i] * gain + rebuilding;
    // Float rules rescale S and N * zi apart, and the two then cancel.
    slack[i] = 2 * RESCALE_ROUNDINGS * ob_float_roundoff(&ob_fp32) * fabs(zeros) * gain;
  }
  bool is_mean = fold->combiner == OB_MEAN, has_zero_apart = is_mean && is_spatial && is_narrow;
  // Which channels share a vector depends on the thread count, so no rule covers every such run.
  if (has_zero_apart)
    result->steps += fmin(fabs((double)rounded_zero(all) - zero_in_steps(all)), 0.5);
  offer_sum_rules(call, is_mean, has_zero_apart);
  return NULL;
}

// The factor by which each of the N steps is rescaled: si / so^(1/N).
static double product_gain(const totals *all) {
  return all->input_scale / pow(all->output_scale, 1 / (double)all->terms);
}

// p = u for the first value, then p = W(p * u, gain); y = W(p, gain) + zo.
static ob_error *apply_stepwise(ob_call *call, const ob_rule *rule) {
  (void)rule;
  const totals *all = call->memo;
  OB_TRY(ob_result_exact(call, 0, &all->fold.shape));
  ob_multiplier multiplier = ob_multiplier_from(product_gain(all));
  int64_t *products = OB_NEW(call->arena, int64_t, all->count);
  bool *is_started = OB_NEW(call->arena, bool, all->count);
  for (size_t i = 0; i < all->count * (size_t)all->terms; i++) {
    int32_t at = all->fold.targets[i];
    int64_t factor = all->stored[i] - all->input_zero;
    products[at] =
        is_started[at]
            ? ob_saturate32(ob_rescale_by(OB_SHORT_MULTIPLIER, products[at] * factor, multiplier))
            : factor;
    is_started[at] = true;
  }
  for (size_t i = 0; i < all->count; i++)
    ob_store_steps(&call->outputs[0], i,
                   ob_rescale_by(OB_SHORT_MULTIPLIER, products[i], multiplier));
  return NULL;
}

static const ob_rule stepwise = {"stepwise-product", "rounds the product after every factor",
                                 OB_REQUANT_ROUNDING, apply_stepwise};

ob_error *ob_fold_quantized_product(ob_call *call, const ob_fold *fold, size_t terms) {
  OB_TRY(ob_result_real(call, 0, &fold->shape));
  if (terms == 0) return leave_unspecified(call);
  ob_result *result = &call->outputs[0];
  const totals *all = start_totals(call, fold, terms);
  double gain = product_gain(all), *slack = ob_result_slack(call, 0);
  bool *is_started = OB_NEW(call->arena, bool, all->count);
  for (size_t i = 0; i < all->count * terms; i++) {
    int32_t at = fold->targets[i];
    double factor = (double)(all->stored[i] - all->input_zero);
    result->reals[at] = (is_started[at] ? result->reals[at] : 1) * factor * all->input_scale;
    // Each step adds half a unit, which the later factors multiply.
    slack[at] = is_started[at] && factor != 0 ? slack[at] * fabs(factor) * gain + 0.5 : 0;
    is_started[at] = true;
  }
  double drift = expm1((double)terms * 0x1p-15); // of a 16-bit multiplier, applied N times
  for (size_t i = 0; i < all->count; i++)
    slack[i] = slack[i] * gain * all->output_scale * (1 + drift) + fabs(result->reals[i]) * drift;
  ob_call_offer(call, &stepwise, OB_REF | OB_CPU);
  return NULL;
}
