#include "oracle/requant.h"

#include "base/parallel.h"
#include "oracle/fixed_point.h"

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
    [OB_DU16_DR_PM] = RULE("double-rounding-up-by-16-values", TWICE_UP " in groups of 16 values",
                           DOUBLE_UP, PM, .element_group = 16),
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

typedef struct requant_job {
  const scheme *scheme;
  const int64_t *values;
  const factor *factors;
  size_t period;      // of `factors`
  size_t grouped_end; // elements from here on are leftovers
  int64_t zero_point;
  int64_t low, high;
  ob_array *output;
} requant_job;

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

// Inlined once per rounding, so that no loop has to choose.
__attribute__((always_inline)) static inline void
scale_run(rounding how, const requant_job *job, size_t first, size_t count, int64_t *out_stored) {
  const requant_job local = *job;
  size_t channel = first % local.period;
  for (size_t i = 0; i < count; i++) {
    int64_t steps = scale_value(how, local.values[first + i], &local.factors[channel]);
    out_stored[i] = ob_clamp(steps + local.zero_point, local.low, local.high);
    if (++channel == local.period) channel = 0;
  }
}

static void scale_block(rounding how, const requant_job *job, size_t first, size_t count,
                        int64_t *out_stored) {
#define CASE(constant)                                                                             \
  case constant: scale_run(constant, job, first, count, out_stored); break
  switch (how) {
    CASE(DOUBLE);
    CASE(DOUBLE_UP);
    CASE(SINGLE);
    CASE(TRUNCATE_THEN_ROUND);
    CASE(SHORT_MULTIPLIER);
    CASE(SHIFT_FIRST);
    CASE(FLOAT32_EVEN);
    CASE(FLOAT32_AWAY);
    CASE(FLOAT64_EVEN);
    CASE(FLOAT64_AWAY);
  }
#undef CASE
}

static void store_block(ob_array *output, size_t first, size_t count, const int64_t *stored) {
  if (ob_dtypes[output->dtype].size == 1) {
    uint8_t *bytes = (uint8_t *)output->data + first;
    for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)stored[i];
  } else {
    for (size_t i = 0; i < count; i++) ob_array_set_integer(output, first + i, stored[i]);
  }
}

static void requantise_range(void *context, size_t first, size_t count) {
  enum { BLOCK = 512 };
  const requant_job *job = context;
  int64_t stored[BLOCK];
  for (size_t end = first + count; first < end;) {
    bool grouped = first < job->grouped_end;
    size_t stop = grouped && job->grouped_end < end ? job->grouped_end : end;
    size_t length = stop - first < BLOCK ? stop - first : BLOCK;
    scale_block(grouped ? job->scheme->rounding : DOUBLE, job, first, length, stored);
    store_block(job->output, first, length, stored);
    first += length;
  }
}

static ob_error *requantise(ob_call *call, const ob_rule *rule) {
  const ob_accumulators *sums = call->memo;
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
      .scheme = how,
      .values = sums->values,
      .factors = factors,
      .period = period,
      .grouped_end = count - (how->element_group ? count % how->element_group : 0),
      .zero_point = ob_zero_point(&tensor->quant),
      .output = &call->outputs[0].array,
  };
  ob_activation_range(&sums->activation, tensor, how->clamps_even, &job.low, &job.high);
  ob_parallel_for(count, 8, requantise_range, &job);
  return NULL;
}

typedef struct definition_job {
  const ob_accumulators *sums;
  const double *units; // the real value of 1 in each channel's accumulator
  ob_result *result;
  bool wants_bounds;
} definition_job;

static void define_range(void *context, size_t first, size_t count) {
  const definition_job *job = context;
  const ob_accumulators *sums = job->sums;
  ob_result *result = job->result;
  const double low = sums->activation.low, high = sums->activation.high;
  size_t channel = first % sums->scale_count;
  for (size_t i = first; i < first + count; i++) {
    double unit = job->units[channel], real = (double)sums->values[i] * unit;
    real = real > low ? real : low;
    real = real < high ? real : high;
    result->reals[i] = real;
    if (job->wants_bounds) {
      result->error_scale[i] = sums->magnitudes ? (double)sums->magnitudes[i] * unit : fabs(real);
      if (result->slack) result->slack[i] = fabs(real) * 0x1p-15;
    }
    if (++channel == sums->scale_count) channel = 0;
  }
}

bool ob_clamp_roundings_differ(const ob_activation *activation, const ob_tensor *output) {
  int64_t low[2], high[2];
  for (int even = 0; even < 2; even++)
    ob_activation_range(activation, output, even, &low[even], &high[even]);
  return low[0] != low[1] || high[0] != high[1];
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
  ob_accumulators *sums = ob_arena_copy(call->arena, accumulators, sizeof *sums);
  sums->weight_scales =
      ob_arena_copy(call->arena, sums->weight_scales, sums->scale_count * sizeof(float));
  call->memo = sums;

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
  definition_job job = {sums, units, result, call->wants_bounds};
  ob_parallel_for(ob_shape_count(&sums->shape), 4, define_range, &job);

  // Of rules that fit equally the first is named, so the most widespread lead.
  static const ob_requantiser widespread[] = {OB_DR_PD, OB_DR_PM, OB_F32, OB_DU_PD, OB_DU_PM};
  for (size_t i = 0; i < OB_COUNT(widespread); i++) ob_requant_use(call, widespread[i], 0);
  int end = ob_clamp_roundings_differ(&sums->activation, tensor) ? OB_TU_PD : OB_F32_CLAMP_AWAY;
  for (int i = 0; i < end; i++) ob_call_offer(call, &rules[i], 0);
  return NULL;
}

void ob_requant_use(ob_call *call, ob_requantiser requantiser, unsigned profiles) {
  ob_call_offer(call, &rules[requantiser], profiles);
}

const ob_rule *ob_requant_rule(ob_requantiser requantiser) {
  return &rules[requantiser];
}
