#include "oracle/requant_lean.h"

#include <float.h>

#include "base/vector.h"
#include "oracle/gauge.h"
#include "oracle/requant_schemes.h"

// How far a rule's value can be from the float32 one, before either is rounded.
typedef struct margin {
  float units; // of first_rounding
  float steps;
} margin;

// Each side has up to four float32 roundings, of at most 256 steps. Rounding twice adds its first
// rounding.
static const margin FLOAT_MARGIN = {0, 0x1p-12F}, USUAL_MARGIN = {1, 0x1p-12F};

static margin margin_of(rounding how) {
  if (strays(how)) return (margin){0, 1};
  if (how == SHORT_MULTIPLIER) return (margin){0, 0x1p-6F};
  return how == DOUBLE || how == DOUBLE_UP ? USUAL_MARGIN : FLOAT_MARGIN;
}

typedef struct lean_memo {
  ob_accumulators sums; // first, as in the memo of requant.c
  const ob_tensor *tensor;
  // The definition's bytes, and the elements within USUAL_MARGIN of a tie. NULL with `only`.
  const uint8_t *defined;
  ob_open_sums open;
} lean_memo;

static float weight_scale(const ob_accumulators *sums, size_t channel) {
  return sums->weight_scales[sums->scale_count > 1 ? channel : 0];
}

// Rounding twice is off by half a unit before its last shift. In steps, that is the multiplier cut
// to a power of two; a rule's own multiplier may just reach the next one.
static float first_rounding(float multiplier) {
  float reach = multiplier * (1 + 0x1p-20F);
  uint32_t bits;
  memcpy(&bits, &reach, sizeof bits);
  bits &= 0x7f800000;
  memcpy(&reach, &bits, sizeof bits);
  return reach;
}

static ob_open_sums settle(const lean_memo *memo, margin within, ob_arena *arena,
                           uint8_t *out_bytes) {
  const ob_accumulators *sums = &memo->sums;
  size_t channels = sums->summation->channels;
  size_t period = (OB_SETTLE_GROUP + channels - 1) / channels * channels;
  float *multipliers = OB_NEW_LINES(arena, float, period + OB_SETTLE_GROUP);
  float *thresholds = OB_NEW_LINES(arena, float, period + OB_SETTLE_GROUP);
  float input_scale = sums->input_scale, output_scale = ob_scale(&memo->tensor->quant);
  for (size_t i = 0; i < period + OB_SETTLE_GROUP; i++) {
    multipliers[i] = i < channels ? input_scale * weight_scale(sums, i) / output_scale
                                  : multipliers[i - channels];
    thresholds[i] = 0.5F - within.steps - within.units * first_rounding(multipliers[i]);
  }
  stored_range range = range_of(&sums->activation, memo->tensor, false);
  ob_settling how = {NULL,
                     multipliers,
                     thresholds,
                     period,
                     (float)(range.low - range.zero_point),
                     (float)(range.high - range.zero_point),
                     (int32_t)range.zero_point};
  return sums->summation->settle(sums->summation, how, arena, out_bytes);
}

static double unit_of(const lean_memo *memo, const ob_open_sum *sum) {
  return (double)memo->sums.input_scale * weight_scale(&memo->sums, sum->channel);
}

static double real_of(const lean_memo *memo, const ob_open_sum *sum) {
  double real = sum->value * unit_of(memo, sum);
  real = real > memo->sums.activation.low ? real : memo->sums.activation.low;
  return real < memo->sums.activation.high ? real : memo->sums.activation.high;
}

static int64_t defined_byte(const ob_tensor *tensor, double real) {
  int64_t steps = nearest_away(real / ob_scale(&tensor->quant));
  const ob_dtype_info *type = &ob_dtypes[tensor->dtype];
  return ob_clamp(steps + ob_zero_point(&tensor->quant), type->min, type->max);
}

bool ob_requant_can_be_lean(const ob_call *call, const ob_accumulators *sums) {
  const ob_tensor *tensor = call->outputs[0].tensor;
  const ob_dtype_info *type = &ob_dtypes[tensor->dtype];
  float scale = ob_scale(&tensor->quant);
  int64_t zero = ob_zero_point(&tensor->quant);
  if (tensor->bits || !(scale > 0) || zero < type->min || zero > type->max ||
      ob_clamp_roundings_differ(&sums->activation, tensor))
    return false;
  stored_range range = range_of(&sums->activation, tensor, false);
  bool suits = defined_byte(tensor, sums->activation.low) == range.low &&
               defined_byte(tensor, sums->activation.high) == range.high;
  // The float32 multiplier must have all its digits, unless it is too small to matter.
  double most = scale * 0x1p14, negligible = scale * 0x1p-40;
  for (size_t c = 0; c < sums->scale_count; c++) {
    double unit = (double)sums->input_scale * sums->weight_scales[c];
    suits &=
        (unit >= 0) & (unit < most) & (unit < FLT_MAX) & ((unit >= FLT_MIN) | (unit < negligible));
  }
  return suits;
}

// One scheme on one tensor. A channel's factor is made when an element first needs it.
typedef struct rounder {
  const lean_memo *memo;
  scheme how;
  stored_range range;
  grouping groups;
  uint32_t channel_mask;
  factor *factors;
  bool *is_made;
} rounder;

static rounder rounder_for(const lean_memo *memo, const scheme *how, ob_arena *arena) {
  const ob_accumulators *sums = &memo->sums;
  return (rounder){memo,
                   *how,
                   range_of(&sums->activation, memo->tensor, how->clamps_even),
                   grouping_of(how, &sums->shape),
                   sums->scale_count > 1 ? UINT32_MAX : 0,
                   OB_NEW_RAW(arena, factor, sums->scale_count),
                   OB_NEW(arena, bool, sums->scale_count)};
}

static inline __attribute__((always_inline)) uint8_t round_sum(const rounder *by,
                                                               const ob_open_sum *sum) {
  const ob_accumulators *sums = &by->memo->sums;
  size_t c = sum->channel & by->channel_mask;
  if (!by->is_made[c]) {
    by->factors[c] = make_factor(&by->how, sums->input_scale, sums->weight_scales[c],
                                 ob_scale(&by->memo->tensor->quant));
    by->is_made[c] = true;
  }
  int64_t steps =
      scale_value(rounding_at(&by->how, by->groups, sum->index), sum->value, &by->factors[c]);
  return (uint8_t)ob_clamp(steps + by->range.zero_point, by->range.low, by->range.high);
}

static bool has_usual_margin(const scheme *how) {
  return margin_of(how->rounding).steps <= USUAL_MARGIN.steps;
}

ob_error *ob_requantise_lean(ob_call *call, const scheme *how) {
  const lean_memo *memo = call->memo;
  OB_TRY(ob_result_exact_raw(call, 0, &memo->sums.shape));
  uint8_t *bytes = call->outputs[0].array.data;
  ob_open_sums open = memo->open;
  if (memo->defined && has_usual_margin(how))
    memcpy(bytes, memo->defined, ob_shape_count(&memo->sums.shape));
  else
    open = settle(memo, margin_of(how->rounding), call->arena, bytes);
  const rounder by = rounder_for(memo, how, call->arena);
  for (const ob_open_sum *sum = open.sums; sum < open.sums + open.count; sum++)
    bytes[sum->index] = round_sum(&by, sum);
  return NULL;
}

typedef struct lean_result {
  ob_lean lean;
  lean_memo memo;
} lean_result;

// An array has at most 2^31 elements.
static OB_VECTORISED ob_match count_bytes(const uint8_t *defined, const uint8_t *actual,
                                          size_t count, uint8_t zero, uint8_t min, uint8_t max) {
  uint32_t differing = 0, informative = 0;
  for (size_t i = 0; i < count; i++) {
    differing += defined[i] != actual[i];
    informative += (defined[i] != zero) & (defined[i] != min) & (defined[i] != max);
  }
  return (ob_match){.checked = count, .differing = differing, .informative = informative};
}

// Gives each open element that differs its real value and its bound, as a result of its own.
// Returns how many there are.
static size_t match_open_elements(const lean_memo *memo, const uint8_t *actual, ob_match *match) {
  const ob_summation *summation = memo->sums.summation;
  double real, error_scale;
  ob_result one = {memo->tensor, {memo->tensor->dtype}, &real, &error_scale};
  ob_requant_set_bound(&memo->sums, &one);
  const ob_tolerance none = {0};
  const ob_gauge gauge = ob_gauge_for(&one, &none);
  int sign = memo->tensor->dtype == OB_INT8 ? 128 : 0;
  size_t count = 0;
  for (const ob_open_sum *sum = memo->open.sums; sum < memo->open.sums + memo->open.count; sum++) {
    if (actual[sum->index] == memo->defined[sum->index]) continue;
    count++;
    real = real_of(memo, sum);
    error_scale = 0;
    ob_interval interval = ob_gauge_interval(&gauge, 0);
    double error = fabs((actual[sum->index] ^ sign) - sign - interval.centre);
    match->max_error = error > match->max_error ? error : match->max_error;
    // The error scale takes long to sum, and can only widen the interval.
    if (error <= interval.radius && error / interval.radius <= match->used) continue;
    error_scale = (double)summation->magnitude(summation, sum->index) * unit_of(memo, sum);
    double radius = ob_gauge_interval(&gauge, 0).radius;
    match->outside += error > radius;
    match->used = fmax(match->used, error / radius);
  }
  return count;
}

static bool match(const ob_lean *lean, const ob_array *actual, ob_match *out_match) {
  const lean_memo *memo = &((const lean_result *)lean)->memo;
  const ob_tensor *tensor = memo->tensor;
  if (actual->dtype != tensor->dtype || !ob_shape_equal(&actual->shape, &memo->sums.shape))
    return false;
  const uint8_t *bytes = actual->data;
  const ob_dtype_info *type = &ob_dtypes[tensor->dtype];
  *out_match =
      count_bytes(memo->defined, bytes, ob_array_count(actual),
                  (uint8_t)ob_zero_point(&tensor->quant), (uint8_t)type->min, (uint8_t)type->max);
  return !out_match->differing ||
         match_open_elements(memo, bytes, out_match) == out_match->differing;
}

// `match` has seen that all but the open elements are the definition's.
static ob_answer is_given_by(const ob_lean *lean, const ob_rule *rule, const ob_array *actual) {
  const lean_memo *memo = &((const lean_result *)lean)->memo;
  const scheme *how = ob_requant_scheme_of(rule);
  if (!how) return OB_ANSWER_UNKNOWN;
  ob_arena scratch = {0};
  const rounder by = rounder_for(memo, how, &scratch);
  const uint8_t *bytes = actual->data;
  const ob_open_sum *sum = memo->open.sums, *end = sum + memo->open.count;
  while (sum < end && bytes[sum->index] == round_sum(&by, sum)) sum++;
  ob_arena_clear(&scratch);
  return sum < end ? OB_ANSWER_NO : has_usual_margin(how) ? OB_ANSWER_YES : OB_ANSWER_UNKNOWN;
}

ob_error *ob_requant_define_lean(ob_call *call, const ob_accumulators *sums) {
  OB_TRY(ob_result_exact_raw(call, 0, &sums->shape));
  ob_result *result = &call->outputs[0];
  ob_requant_set_bound(sums, result);
  lean_result *made = OB_NEW(call->arena, lean_result, 1);
  *made = (lean_result){{match, is_given_by}, {*sums, result->tensor}};
  lean_memo *memo = call->memo = &made->memo;
  const ob_rule *only = ob_call_only_rule(call);
  if (only && only != &ob_rule_definition) return NULL;

  uint8_t *bytes = result->array.data;
  ob_open_sums open = settle(memo, only ? FLOAT_MARGIN : USUAL_MARGIN, call->arena, bytes);
  for (const ob_open_sum *sum = open.sums; sum < open.sums + open.count; sum++)
    bytes[sum->index] = (uint8_t)defined_byte(result->tensor, real_of(memo, sum));
  if (only) return NULL;
  memo->defined = bytes;
  memo->open = open;
  result->lean = &made->lean;
  return NULL;
}
