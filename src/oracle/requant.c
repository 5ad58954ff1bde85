#include "oracle/requant.h"

#include <string.h>

#include "base/parallel.h"
#include "oracle/fixed_point.h"
#include "oracle/linear/cycle.h"

// With a the accumulator and M the multiplier; the first five are those of ob_rescale.
typedef enum rounding {
  DOUBLE = OB_DOUBLE_ROUNDING,
  DOUBLE_UP = OB_DOUBLE_ROUNDING_UP,
  SINGLE = OB_SINGLE_ROUNDING,
  TRUNCATE_THEN_ROUND = OB_TRUNCATE_THEN_ROUND,
  SHORT_MULTIPLIER = OB_SHORT_MULTIPLIER,
  SHIFT_FIRST,  // up(sat16(up(a * 2^e)) * m' / 2^15), m' = up(m / 2^16)
  FLOAT32_EVEN, // even(f32(f32(a) * M))
  FLOAT32_AWAY, // away(f32(f32(a) * M))
  FLOAT64_EVEN, // even(f64(a * M))
  FLOAT64_AWAY, // away(f64(a * M))
} rounding;

typedef enum multiplier_form {
  PD, // f64(input scale * weight scale / output scale)
  PM, // f64(f32(input scale * weight scale) / output scale)
  PF, // f32(f32(input scale * weight scale) / output scale)
} multiplier_form;

typedef struct scheme {
  rounding rounding;
  multiplier_form form;
  bool clamps_even;     // see ob_activation_range
  size_t channel_group; // if not 0, channels past the last whole group are rounded by DOUBLE
  size_t element_group; // the same for the tensor's last elements
} scheme;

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

typedef struct factor {
  double real;
  ob_multiplier fixed;
  int64_t limit; // accumulators from here on would overflow the rule's registers
  bool is_leftover;
} factor;

// Far from a tie nearly all rules give the nearest value, so that is stored once, and a rule
// computes only the few elements that are open.
typedef struct requant_memo {
  ob_accumulators sums;
  ob_array nearest;
  uint8_t *is_open;
} requant_memo;

typedef struct stored_range {
  int64_t zero_point, low, high;
} stored_range;

static stored_range range_of(const ob_activation *activation, const ob_tensor *output,
                             bool clamps_even) {
  stored_range range = {ob_zero_point(&output->quant)};
  ob_activation_range(activation, output, clamps_even, &range.low, &range.high);
  return range;
}

static inline void store(ob_array *output, size_t index, int64_t steps, stored_range range) {
  int64_t stored = ob_clamp(steps + range.zero_point, range.low, range.high);
  if (output->dtype == OB_INT8 || output->dtype == OB_UINT8)
    ((uint8_t *)output->data)[index] = (uint8_t)stored;
  else
    ob_array_set_integer(output, index, stored);
}

static factor make_factor(const scheme *how, float input, float weight, float output) {
  double product = how->form == PD ? (double)input * weight : input * weight;
  factor made = {.real = how->form == PF ? (float)product / output : product / output};
  made.fixed = ob_multiplier_from(made.real);
  int exponent = made.fixed.exponent;
  bool shifts_left = how->rounding != SINGLE && how->rounding != SHORT_MULTIPLIER && exponent > 0;
  int bits = how->rounding == SHORT_MULTIPLIER ? 47 : 31 - (shifts_left ? exponent : 0);
  made.limit = exponent > 14 || !isfinite(made.real) ? 0 : INT64_C(1) << bits;
  return made;
}

static inline int64_t shift_first(int64_t value, ob_multiplier multiplier) {
  int64_t mantissa = ob_shift_up(multiplier.mantissa, 16);
  int exponent = multiplier.exponent;
  if (mantissa == 1 << 15) {
    mantissa /= 2;
    exponent++;
  }
  int64_t shifted = exponent > 0 ? value * (INT64_C(1) << exponent) : ob_shift_up(value, -exponent);
  return ob_shift_up(ob_saturate16(shifted) * mantissa, 15);
}

// These two saturate far outside any stored type, and avoid a call into the maths library.
static inline int64_t nearest_even(double value) {
  return fabs(value) < 0x1p51 ? (int64_t)(value + 0x1.8p52 - 0x1.8p52) : ob_whole(value);
}

static inline int64_t nearest_away(double value) {
  return ob_whole(value + copysign(0x1.fffffffffffffp-2, value));
}

static inline int64_t scale_value(rounding how, int64_t value, const factor *by) {
  switch (how) {
    case FLOAT32_EVEN: return nearest_even((float)value * (float)by->real);
    case FLOAT32_AWAY: return nearest_away((float)value * (float)by->real);
    case FLOAT64_EVEN: return nearest_even((double)value * by->real);
    case FLOAT64_AWAY: return nearest_away((double)value * by->real);
    default: break;
  }
  // Wrapping is a defect, which no rule may reproduce.
  if (value >= by->limit || value <= -by->limit) return nearest_away((double)value * by->real);
  if (how == SHIFT_FIRST) return shift_first(value, by->fixed);
  if (how == DOUBLE_UP && by->is_leftover) how = DOUBLE;
  return ob_rescale_by((ob_rescale)how, value, by->fixed);
}

typedef struct requant_job {
  const requant_memo *memo;
  rounding rounding;
  const factor *factors;
  uint32_t period;    // of `factors`
  size_t grouped_end; // elements from here on are leftovers
  stored_range range;
  ob_array output;
} requant_job;

static void requantise_range(void *context, size_t first, size_t count) {
  requant_job job = *(const requant_job *)context;
  const uint8_t *is_open = job.memo->is_open;
  const int64_t *values = job.memo->sums.values;
  const uint32_t run = (uint32_t)job.memo->sums.channel_run;
  bool strays = job.rounding == SHIFT_FIRST || job.rounding == TRUNCATE_THEN_ROUND;
  for (size_t i = first, end = first + count; i < end; i++) {
    if (!strays) {
      const uint8_t *next = memchr(is_open + i, true, end - i);
      if (!next) break;
      i = (size_t)(next - is_open);
    }
    rounding how = i < job.grouped_end ? job.rounding : DOUBLE;
    const factor *by = &job.factors[(uint32_t)i / run % job.period];
    store(&job.output, i, scale_value(how, values[i], by), job.range);
  }
}

static ob_error *requantise(ob_call *call, const ob_rule *rule) {
  const requant_memo *memo = call->memo;
  const ob_accumulators *sums = &memo->sums;
  const scheme *how = rule->data;
  OB_TRY(ob_result_exact(call, 0, &sums->shape));
  const ob_tensor *tensor = call->outputs[0].tensor;
  size_t count = ob_shape_count(&sums->shape);
  if (count == 0) return NULL;

  size_t channels = sums->shape.rank ? (size_t)sums->shape.dims[sums->shape.rank - 1] : 1;
  size_t period = how->channel_group ? channels : sums->scale_count;
  factor *factors = OB_NEW(call->arena, factor, period);
  for (size_t c = 0; c < period; c++) {
    factors[c] = make_factor(how, sums->input_scale, sums->weight_scales[c % sums->scale_count],
                             ob_scale(&tensor->quant));
    factors[c].is_leftover = how->channel_group && c >= channels - channels % how->channel_group;
  }
  requant_job job = {
      .memo = memo,
      .rounding = how->rounding,
      .factors = factors,
      .period = (uint32_t)period,
      .grouped_end = count - (how->element_group ? count % how->element_group : 0),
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

  // Four roundings form and apply a float32 multiplier. A 16-bit one is off by up to 2^-15 of the
  // value, which for 8 bits is at most 2^-7 of a step.
  ob_result *result = &call->outputs[0];
  result->terms = 4 + (sums->magnitudes ? (double)sums->terms : 0);
  if (ob_dtypes[tensor->dtype].size == 1)
    result->steps += 0x1p-7;
  else if (call->wants_bounds)
    ob_result_slack(call, 0);

  double *units = OB_NEW(call->arena, double, sums->scale_count);
  for (size_t c = 0; c < sums->scale_count; c++)
    units[c] = (double)sums->input_scale * sums->weight_scales[c];
  definition_job job = {memo, units, result, call->wants_bounds};
  ob_parallel_for(count, 8, define_range, &job);

  // Of rules that fit equally the first is named, so the most widespread lead.
  static const ob_requantiser widespread[] = {OB_DR_PD, OB_F32, OB_DU_PD, OB_SR_PD};
  for (size_t i = 0; i < OB_COUNT(widespread); i++) ob_requant_use(call, widespread[i], 0);
  int end = ob_clamp_roundings_differ(&sums->activation, tensor) ? OB_TU_PD : OB_F32_CLAMP_AWAY;
  for (int i = 0; i < end; i++) {
    const scheme *how = rules[i].data;
    bool needs_channels_last = how->channel_group || how->element_group;
    if (sums->channel_run == 1 || !needs_channels_last) ob_call_offer(call, &rules[i], 0);
  }
  return NULL;
}

const void *ob_requant_source(const ob_call *call) {
  return ((const requant_memo *)call->memo)->sums.source;
}

void ob_requant_use(ob_call *call, ob_requantiser requantiser, unsigned profiles) {
  ob_call_offer(call, &rules[requantiser], profiles);
}

const ob_rule *ob_requant_rule(ob_requantiser requantiser) {
  return &rules[requantiser];
}
