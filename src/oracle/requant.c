#include "oracle/requant.h"

#include <string.h>

#include "base/parallel.h"
#include "oracle/linear/cycle.h"
#include "oracle/requant_schemes.h"

static ob_error *requantise(ob_call *call, const ob_rule *rule);

#define RULE(name, phrase, ...)                                                                    \
  {                                                                                                \
    name, phrase, OB_REQUANT_ROUNDING, requantise, .data = &(const scheme) {                       \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }
#define WITH_PM ", with the scales' product in float32"
#define WITH_PF ", with the multiplier formed in float32"
#define TWICE "rounds twice in fixed point"
#define TWICE_UP "rounds twice in fixed point, ties up"
#define ONCE "rounds once in fixed point"
#define SHORT "cuts the multiplier to 16 bits and rounds once"
#define IN_FLOAT32 "multiplies in float32 and rounds once"
#define IN_FLOAT64 "multiplies in float64 and rounds once"

static const ob_rule rules[OB_REQUANTISER_COUNT] = {
    [OB_DR_PD] = RULE("double-rounding", TWICE, DOUBLE, PD),
    [OB_DR_PM] = RULE("double-rounding-f32-product", TWICE WITH_PM, DOUBLE, PM),
    [OB_DR_PF] = RULE("double-rounding-f32-multiplier", TWICE WITH_PF, DOUBLE, PF),
    [OB_DU_PD] = RULE("double-rounding-up", TWICE_UP, DOUBLE_UP, PD),
    [OB_DU_PM] = RULE("double-rounding-up-f32-product", TWICE_UP WITH_PM, DOUBLE_UP, PM),
    [OB_DU_PF] = RULE("double-rounding-up-f32-multiplier", TWICE_UP WITH_PF, DOUBLE_UP, PF),
    [OB_SR_PD] = RULE("single-rounding", ONCE, SINGLE, PD),
    [OB_SR_PM] = RULE("single-rounding-f32-product", ONCE WITH_PM, SINGLE, PM),
    [OB_SR_PF] = RULE("single-rounding-f32-multiplier", ONCE WITH_PF, SINGLE, PF),
    [OB_F32] = RULE("float32", IN_FLOAT32, FLOAT32_EVEN, PF, true),
    [OB_F64] = RULE("float64", IN_FLOAT64, FLOAT64_AWAY, PD),
    [OB_F64_EVEN] = RULE("float64-even", IN_FLOAT64 ", ties to even", FLOAT64_EVEN, PD, true),
    [OB_F32_AWAY] = RULE("float32-away", IN_FLOAT32 ", ties away from zero", FLOAT32_AWAY, PF),
    [OB_W_PD] = RULE("short-multiplier", SHORT, SHORT_MULTIPLIER, PD),
    [OB_W_PM] = RULE("short-multiplier-f32-product", SHORT WITH_PM, SHORT_MULTIPLIER, PM),
    [OB_W_PF] = RULE("short-multiplier-f32-multiplier", SHORT WITH_PF, SHORT_MULTIPLIER, PF),
    [OB_RNDNU16] = RULE("shift-then-multiply", "rounds the sum to 16 bits before it multiplies",
                        SHIFT_FIRST, PF, true),
    [OB_DU8_DR_PD] = RULE("double-rounding-up-by-8-channels", TWICE_UP " in groups of 8 channels",
                          DOUBLE_UP, PD, .channel_group = 8),
    [OB_DU16_DR_PD] = RULE("double-rounding-up-by-16-values", TWICE_UP " in groups of 16 values",
                           DOUBLE_UP, PD, .element_group = 16),
    [OB_DU16_DR_PM] =
        RULE("double-rounding-up-by-16-values-f32-product",
             TWICE_UP " in groups of 16 values" WITH_PM, DOUBLE_UP, PM, .element_group = 16),
    [OB_F32_CLAMP_AWAY] =
        RULE("float32-clamp-away", IN_FLOAT32 ", and rounds the activation's clamp away from zero",
             FLOAT32_EVEN, PF),
    [OB_DR_PD_CLAMP_EVEN] =
        RULE("double-rounding-clamp-even", TWICE ", and rounds the activation's clamp to even",
             DOUBLE, PD, true),
    [OB_SR_PF_CLAMP_EVEN] =
        RULE("single-rounding-clamp-even", ONCE ", and rounds the activation's clamp to even",
             SINGLE, PF, true),
    [OB_TU_PD] = RULE("truncate-then-round", "truncates the product, then rounds the shift",
                      TRUNCATE_THEN_ROUND, PD),
    [OB_TU_PF] =
        RULE("truncate-then-round-f32-multiplier",
             "truncates the product, then rounds the shift" WITH_PF, TRUNCATE_THEN_ROUND, PF),
};

// Far from a tie nearly all rules give the nearest value, so that is stored once, and a rule
// computes only the few elements that are open.
typedef struct requant_memo {
  ob_accumulators sums; // first, as in a lean memo
  ob_array nearest;
  uint8_t *is_open;
} requant_memo;

static inline void store(ob_array *output, size_t index, int64_t steps, stored_range range) {
  int64_t stored = ob_clamp(steps + range.zero_point, range.low, range.high);
  if (output->dtype == OB_INT8 || output->dtype == OB_UINT8)
    ((uint8_t *)output->data)[index] = (uint8_t)stored;
  else
    ob_array_set_integer(output, index, stored);
}

typedef struct requant_job {
  const requant_memo *memo;
  scheme how;
  const factor *factors; // per scale
  grouping groups;
  stored_range range;
  ob_array output;
} requant_job;

static void requantise_range(void *context, size_t first, size_t count) {
  requant_job job = *(const requant_job *)context;
  const uint8_t *is_open = job.memo->is_open;
  const int64_t *values = job.memo->sums.values;
  const uint32_t run = (uint32_t)job.memo->sums.channel_run;
  const uint32_t period = (uint32_t)job.memo->sums.scale_count;
  for (size_t i = first, end = first + count; i < end; i++) {
    if (!strays(job.how.rounding)) {
      const uint8_t *next = memchr(is_open + i, true, end - i);
      if (!next) break;
      i = (size_t)(next - is_open);
    }
    rounding how = rounding_at(&job.how, job.groups, i);
    const factor *by = &job.factors[(uint32_t)i / run % period];
    store(&job.output, i, scale_value(how, values[i], by), job.range);
  }
}

static ob_error *requantise(ob_call *call, const ob_rule *rule) {
  const scheme *how = rule->data;
  const ob_accumulators *sums = call->memo;
  if (sums->summation) return ob_requantise_lean(call, how);
  const requant_memo *memo = call->memo;
  OB_TRY(ob_result_exact_raw(call, 0, &sums->shape));
  const ob_tensor *tensor = call->outputs[0].tensor;
  size_t count = ob_shape_count(&sums->shape);
  if (count == 0) return NULL;

  factor *factors = OB_NEW(call->arena, factor, sums->scale_count);
  for (size_t c = 0; c < sums->scale_count; c++)
    factors[c] =
        make_factor(how, sums->input_scale, sums->weight_scales[c], ob_scale(&tensor->quant));
  requant_job job = {
      .memo = memo,
      .how = *how,
      .factors = factors,
      .groups = grouping_of(how, &sums->shape),
      .range = range_of(&sums->activation, tensor, how->clamps_even),
      .output = call->outputs[0].array,
  };
  memcpy(job.output.data, memo->nearest.data, ob_array_size(&job.output));
  ob_parallel_for(count, 1, requantise_range, &job);
  return NULL;
}

typedef struct definition_job {
  const requant_memo *memo;
  const double *units; // the real value of 1 in each channel's accumulator
  ob_result *result;
  bool wants_bounds;
} definition_job;

// Before its last rounding, a rule is off by at most one unit of the accumulator, which is what
// rounding twice adds, and by 2^-14 of the value, which covers a 16-bit multiplier.
static void settle_range(const definition_job *job, size_t first, size_t count) {
  const requant_memo memo = *job->memo;
  const ob_tensor *tensor = job->result->tensor;
  const stored_range range = range_of(&memo.sums.activation, tensor, false);
  const bool all_open = ob_clamp_roundings_differ(&memo.sums.activation, tensor);
  const double per_real = 1 / (double)ob_scale(&tensor->quant);
  const double lowest = (double)range.low - (double)range.zero_point - 2;
  const double highest = (double)range.high - (double)range.zero_point + 2;
  ob_array nearest = memo.nearest;
  ob_cycle channel = ob_cycle_at(first, memo.sums.channel_run, memo.sums.scale_count);
  for (size_t i = first; i < first + count; i++) {
    double multiplier = job->units[channel.index] * per_real;
    double steps = (double)memo.sums.values[i] * multiplier;
    int64_t whole = nearest_even(steps);
    bool near_tie = fabs(steps - (double)whole) + multiplier + fabs(steps) * 0x1p-14 >= 0.5;
    memo.is_open[i] = all_open | (near_tie & (steps > lowest) & (steps < highest));
    store(&nearest, i, whole, range);
    ob_cycle_next(&channel);
  }
}

static void define_range(void *context, size_t first, size_t count) {
  const definition_job *job = context;
  settle_range(job, first, count);
  const ob_accumulators *sums = &job->memo->sums;
  ob_result *result = job->result;
  const double low = sums->activation.low, high = sums->activation.high;
  ob_cycle channel = ob_cycle_at(first, sums->channel_run, sums->scale_count);
  for (size_t i = first; i < first + count; i++) {
    double unit = job->units[channel.index], real = (double)sums->values[i] * unit;
    real = real > low ? real : low;
    real = real < high ? real : high;
    result->reals[i] = real;
    if (job->wants_bounds) {
      result->error_scale[i] = sums->magnitudes ? (double)sums->magnitudes[i] * unit : fabs(real);
      if (result->slack) result->slack[i] = fabs(real) * 0x1p-15;
    }
    ob_cycle_next(&channel);
  }
}

bool ob_clamp_roundings_differ(const ob_activation *activation, const ob_tensor *output) {
  stored_range away = range_of(activation, output, false),
               even = range_of(activation, output, true);
  return away.low != even.low || away.high != even.high;
}

// Four roundings form and apply a float32 multiplier. A 16-bit one is off by up to 2^-15 of the
// value, which for 8 bits is at most 2^-7 of a step.
void ob_requant_set_bound(const ob_accumulators *sums, ob_result *result) {
  result->terms = 4 + (sums->magnitudes || sums->summation ? (double)sums->terms : 0);
  result->steps = OB_REQUANT_STEPS + (ob_dtypes[result->tensor->dtype].size == 1 ? 0x1p-7 : 0);
}

ob_error *ob_requant_define(ob_call *call, const ob_accumulators *accumulators) {
  const ob_tensor *tensor = call->outputs[0].tensor;
  OB_REQUIRE(ob_dtype_is_integer(tensor->dtype),
             "the inputs are quantised, but the output is of type %s",
             ob_dtypes[tensor->dtype].name);
  OB_REQUIRE(tensor->quant.count <= 1 && ob_scale(&tensor->quant) > 0,
             "the output needs one scale, above zero");
  int64_t zero_point = ob_zero_point(&tensor->quant);
  OB_REQUIRE(zero_point == ob_saturate32(zero_point), "the output's zero point is past 32 bits");
  OB_REQUIRE(accumulators->scale_count > 0, "the weights have no scale");
  if (accumulators->activation.is_tanh)
    return ob_fail(OB_ERROR_UNSUPPORTED, "a fused tanh on a quantised output");
  OB_TRY(ob_result_real(call, 0, &accumulators->shape));
  size_t count = ob_shape_count(&accumulators->shape);
  requant_memo *memo = call->memo = OB_NEW(call->arena, requant_memo, 1);
  *memo = (requant_memo){*accumulators,
                         ob_array_create(call->arena, tensor->dtype, &accumulators->shape),
                         OB_NEW(call->arena, uint8_t, count)};
  ob_accumulators *sums = &memo->sums;
  if (!sums->channel_run) sums->channel_run = 1;
  sums->weight_scales =
      ob_arena_copy(call->arena, sums->weight_scales, sums->scale_count * sizeof(float));

  ob_result *result = &call->outputs[0];
  ob_requant_set_bound(sums, result);
  if (ob_dtypes[tensor->dtype].size > 1 && call->wants_bounds) ob_result_slack(call, 0);

  double *units = OB_NEW(call->arena, double, sums->scale_count);
  for (size_t c = 0; c < sums->scale_count; c++)
    units[c] = (double)sums->input_scale * sums->weight_scales[c];
  definition_job job = {memo, units, result, call->wants_bounds};
  ob_parallel_for(count, 8, define_range, &job);
  ob_requant_offer(call, sums);
  return NULL;
}

void ob_requant_offer(ob_call *call, const ob_accumulators *sums) {
  const ob_tensor *tensor = call->outputs[0].tensor;
  // Of rules that fit equally the first is named, so the most widespread lead.
  static const ob_requantiser widespread[] = {OB_DR_PD, OB_F32, OB_DU_PD, OB_SR_PD};
  for (size_t i = 0; i < OB_COUNT(widespread); i++) ob_requant_use(call, widespread[i], 0);
  int end = ob_clamp_roundings_differ(&sums->activation, tensor) ? OB_TU_PD : OB_F32_CLAMP_AWAY;
  for (int i = 0; i < end; i++) {
    const scheme *how = rules[i].data;
    bool needs_channels_last = how->channel_group || how->element_group;
    if (sums->channel_run <= 1 || !needs_channels_last) ob_call_offer(call, &rules[i], 0);
  }
}

const void *ob_requant_source(const ob_call *call) {
  return ((const ob_accumulators *)call->memo)->source;
}

void ob_requant_use(ob_call *call, ob_requantiser requantiser, unsigned profiles) {
  ob_call_offer(call, &rules[requantiser], profiles);
}

const scheme *ob_requant_scheme_of(const ob_rule *rule) {
  return rule->apply == requantise ? rule->data : NULL;
}

const ob_rule *ob_requant_rule(ob_requantiser requantiser) {
  return &rules[requantiser];
}
