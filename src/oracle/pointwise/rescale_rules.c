// How runtimes round the quantised unary ops that are straight lines on each side of zero.
#include "oracle/pointwise/rule_names.h"
#include "oracle/pointwise/unary.h"

static float negative_slope(const ob_unary *op) {
  return op->function == &ob_unary_leaky_relu ? (float)op->parameter : 1;
}

// The variant is an ob_rescale, perhaps with this bit.
enum { F32_MULTIPLIER = 1 << 4 };

// A negative slope is applied as its size and a change of sign.
static void rescale(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  ob_rescale how = (ob_rescale)(variant & ~F32_MULTIPLIER);
  float slope = negative_slope(op), from = op->input.scale, to = op->output.scale;
  ob_multiplier positive = ob_multiplier_for(from, 1, to, variant & F32_MULTIPLIER);
  ob_multiplier negative = ob_multiplier_for(from, fabsf(slope), to, variant & F32_MULTIPLIER);
  for (size_t i = 0; i < count; i++) {
    int64_t value = op->function == &ob_unary_absolute && steps[i] < 0 ? -steps[i] : steps[i];
    steps[i] = value >= 0 ? ob_rescale_by(how, value, positive)
                          : ob_rescale_by(how, value, negative) * (slope < 0 ? -1 : 1);
  }
}

// up(u * even(256 * r) / 256), with r = f32(si / so * slope).
static void rescale_by_256ths(const ob_unary *op, int variant, int64_t *steps, size_t count) {
  (void)variant;
  float ratio = op->input.scale / op->output.scale;
  int64_t positive = llrintf(256 * ratio), negative = llrintf(256 * (ratio * negative_slope(op)));
  for (size_t i = 0; i < count; i++)
    steps[i] = ob_shift_up(steps[i] * (steps[i] >= 0 ? positive : negative), 8);
}

#define NAME_UP_BY_16                                                                              \
  "double-rounding-up-by-16-values", "rounds twice in fixed point, ties up in groups of 16 values"
#define NAME_256THS "8-bit-multiplier", "keeps only 8 fraction bits of the multiplier"

static const ob_rule twice_f32 = OB_UNARY_RULE(OB_NAME_DOUBLE_F32, OB_REQUANT_ROUNDING,
                                               OB_DOUBLE_ROUNDING | F32_MULTIPLIER, rescale);
static const ob_rule twice =
    OB_UNARY_RULE(OB_NAME_DOUBLE, OB_REQUANT_ROUNDING, OB_DOUBLE_ROUNDING, rescale);
static const ob_rule once =
    OB_UNARY_RULE(OB_NAME_SINGLE, OB_REQUANT_ROUNDING, OB_SINGLE_ROUNDING, rescale);
static const ob_rule up_by_16 =
    OB_UNARY_RULE(NAME_UP_BY_16, OB_REQUANT_ROUNDING, OB_DOUBLE_ROUNDING_UP, rescale, 16);
static const ob_rule truncated_by_16 =
    OB_UNARY_RULE(OB_NAME_TRUNCATE_BY_16, OB_REQUANT_ROUNDING, OB_TRUNCATE_THEN_ROUND, rescale, 16);
static const ob_rule by_256ths =
    OB_UNARY_RULE(NAME_256THS, OB_REQUANT_ROUNDING, 0, rescale_by_256ths);

static void offer_fixed_point(ob_call *call, unsigned profiles) {
  ob_call_offer(call, &twice, profiles);
  ob_call_offer(call, &once, OB_TFLM_SINGLE);
  ob_call_offer(call, &twice_f32, 0);
}

void ob_offer_unit_slope(ob_call *call, const ob_unary *op) {
  (void)op;
  offer_fixed_point(call, OB_REF | OB_CPU | OB_TFLM);
}

static bool fits_256ths(float ratio) {
  return fabsf(ratio) >= 0x1p-8F && ratio > -0x1p7F && ratio <= 0x1p7F;
}

static void offer_256ths(ob_call *call, const ob_unary *op) {
  float ratio = op->input.scale / op->output.scale;
  if (ob_dtypes[op->dtype].size == 1 && op->dtype == call->outputs[0].tensor->dtype &&
      fits_256ths(ratio) && fits_256ths(ratio * negative_slope(op)))
    ob_call_offer(call, &by_256ths, OB_XNN);
}

void ob_offer_requantize(ob_call *call, const ob_unary *op) {
  bool is_vectorised =
      ob_dtypes[op->dtype].size == 1 && ob_dtypes[call->outputs[0].tensor->dtype].size == 1;
  offer_fixed_point(call, OB_REF | OB_TFLM | (is_vectorised ? 0 : OB_CPU));
  if (is_vectorised) ob_call_offer(call, &up_by_16, OB_CPU);
  offer_256ths(call, op);
}

void ob_offer_leaky_relu(ob_call *call, const ob_unary *op) {
  ob_offer_unit_slope(call, op);
  offer_256ths(call, op);
  // From a multiplier of one half on, the AVX2 kernel only truncates, which is a defect.
  float steepest = op->input.scale / op->output.scale * fmaxf(1, fabsf(negative_slope(op)));
  if (op->dtype == OB_INT16 && steepest < 0.5F) ob_call_offer(call, &truncated_by_16, 0);
}
