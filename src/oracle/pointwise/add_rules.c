// How runtimes round a quantised ADD or SUB.
#include "base/vector.h"
#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/rule_names.h"

// The scheme of every fixed-point kernel. With t = 2 * max(sa, sb), each input is widened by
// `headroom` bits and rescaled to t; their sum is rescaled to the output.
typedef struct addition {
  int headroom;
  int sign; // of the second input
  ob_multiplier a, b, output;
} addition;

static int sign_of(const ob_binary *op) {
  return op->function == &ob_binary_subtract ? -1 : 1;
}

static ob_multiplier ratio(double numerator, double denominator, bool in_float32) {
  return ob_multiplier_from(in_float32 ? (float)(numerator / denominator)
                                       : numerator / denominator);
}

static addition addition_for(const ob_binary_steps *steps, bool in_float32) {
  int headroom = steps->op->dtype == OB_INT16 ? 15 : 20;
  double common = 2 * steps->op->step;
  return (addition){headroom, sign_of(steps->op), ratio(steps->a_grid.scale, common, in_float32),
                    ratio(steps->b_grid.scale, common, in_float32),
                    ratio(common, ldexp(steps->output.scale, headroom), in_float32)};
}

// Vector kernels rescale an input in ways of their own.
typedef enum input_rounding {
  AS_OUTPUT,
  SHIFT_FIRST, // high(u * 2^(headroom + e), m)
  SHIFT_DOWN,  // floor(high(u * 2^headroom, m) / 2^-e)
  TRUNCATE,    // the headroom joins the exponent, and the product is truncated
} input_rounding;

static inline int64_t rescale_input(int64_t value, ob_multiplier multiplier, int headroom,
                                    input_rounding rounding, ob_rescale how) {
  int32_t widened = ob_shift_left32(value, headroom);
  int down = -multiplier.exponent;
  switch (rounding) {
    case SHIFT_FIRST: return ob_high_multiply(widened >> down, multiplier.mantissa);
    case SHIFT_DOWN: return ob_high_multiply(widened, multiplier.mantissa) >> down;
    case TRUNCATE:
      return ob_rescale_by(how, value, (ob_multiplier){multiplier.mantissa, headroom - down});
    default: return ob_rescale_by(how, widened, multiplier);
  }
}

static bool has_bytes(const ob_binary_steps *steps) {
  return steps->a_grid.high <= UINT8_MAX && steps->b_grid.high <= UINT8_MAX;
}

// Inlined, so that each way to round gets a loop of its own.
static inline __attribute__((always_inline)) void add_range(const ob_binary_steps *steps,
                                                            const addition *given, size_t first,
                                                            size_t end, input_rounding rounding,
                                                            ob_rescale how) {
  enum { MOST_STEPS = 256 }; // that a byte is from its zero point
  const addition add = *given;
  int64_t *a = steps->a;
  const int64_t *b = steps->b;
  if (!has_bytes(steps) || end - first < 4 * MOST_STEPS) {
    for (size_t i = first; i < end; i++) {
      int64_t sum = rescale_input(a[i], add.a, add.headroom, rounding, how) +
                    add.sign * rescale_input(b[i], add.b, add.headroom, rounding, how);
      a[i] = ob_rescale_by(how, sum, add.output);
    }
    return;
  }
  int64_t by_a[2 * MOST_STEPS + 1], by_b[2 * MOST_STEPS + 1];
  for (int value = -MOST_STEPS; value <= MOST_STEPS; value++) {
    by_a[value + MOST_STEPS] = rescale_input(value, add.a, add.headroom, rounding, how);
    by_b[value + MOST_STEPS] = add.sign * rescale_input(value, add.b, add.headroom, rounding, how);
  }
  for (size_t i = first; i < end; i++)
    a[i] = ob_rescale_by(how, by_a[a[i] + MOST_STEPS] + by_b[b[i] + MOST_STEPS], add.output);
}

enum { SINGLE = 1, F32_MULTIPLIERS = 2 };

static void run_scalar(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call;
  addition add = addition_for(steps, variant & F32_MULTIPLIERS);
  if (variant & SINGLE)
    add_range(steps, &add, 0, steps->op->count, AS_OUTPUT, OB_SINGLE_ROUNDING);
  else
    add_range(steps, &add, 0, steps->op->count, AS_OUTPUT, OB_DOUBLE_ROUNDING);
}

static int64_t dim_from_end(const ob_shape *shape, int place) {
  return place < shape->rank ? shape->dims[shape->rank - 1 - place] : 1;
}

// LiteRT's vector loops cover the innermost run of elements in which both inputs advance or,
// failing that, one of them stays. They take the shapes that fit five nested loops, innermost
// first: both advance; one stays; both advance; the other stays; both advance. Returns 0 for any
// other.
static size_t vector_run(const ob_call *call, int rank, bool *out_one_stays) {
  const ob_shape *shapes[] = {&call->inputs[0].array.shape, &call->inputs[1].array.shape};
  size_t lengths[5] = {1, 1, 1, 1, 1};
  int place = 0, stays = 0;
  for (int loop = 0; loop < 5; loop++) {
    if (loop == 1) stays = dim_from_end(shapes[0], place) != 1;
    if (loop == 3) stays = !stays;
    for (; place < rank; place++) {
      int64_t staying = dim_from_end(shapes[stays], place);
      int64_t moving = dim_from_end(shapes[!stays], place);
      if (staying != (loop % 2 ? 1 : moving)) break;
      lengths[loop] *= (size_t)moving;
    }
  }
  *out_one_stays = lengths[0] == 1;
  return place < rank ? 0 : lengths[*out_one_stays];
}

enum { NEON, AVX2 };

static void run_vector(const ob_call *call, const ob_binary_steps *steps, int instructions) {
  const ob_binary *op = steps->op;
  addition add = addition_for(steps, false);
  bool one_stays;
  size_t run = vector_run(call, op->shape.rank, &one_stays);
  size_t group = one_stays || op->dtype == OB_UINT8 ? 8 : 16;
  size_t grouped = run - run % group;
  if (run == 0 || (op->dtype == OB_INT16 && (one_stays || (add.sign > 0 && run != op->count)))) {
    run = op->count;
    grouped = 0;
  }
  for (size_t first = 0; first < op->count; first += run) {
    if (instructions == AVX2)
      add_range(steps, &add, first, first + grouped, TRUNCATE, OB_TRUNCATE_THEN_ROUND);
    else
      add_range(steps, &add, first, first + grouped, group == 8 ? SHIFT_DOWN : SHIFT_FIRST,
                OB_DOUBLE_ROUNDING);
    add_range(steps, &add, first + grouped, first + run, AS_OUTPUT, OB_DOUBLE_ROUNDING);
  }
}

static OB_VECTORISED void sum_and_shift(int64_t *a, const int64_t *b, size_t count,
                                        int64_t a_factor, int64_t b_factor, int shift) {
  int64_t half = INT64_C(1) << (shift - 1);
  for (size_t i = 0; i < count; i++) a[i] = (a_factor * a[i] + b_factor * b[i] + half) >> shift;
}

// up((ca * a +- cb * b) / 2^k), with c = even(2^k * f32(s / so)) and the larger c of 21 bits.
static void run_one_shift(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call, (void)variant;
  float a_ratio = steps->a_grid.scale / steps->output.scale;
  float b_ratio = steps->b_grid.scale / steps->output.scale;
  int shift = 20 - ilogbf(fmaxf(a_ratio, b_ratio));
  int64_t a_factor = llrintf(ldexpf(a_ratio, shift));
  int64_t b_factor = llrintf(ldexpf(b_ratio, shift)) * sign_of(steps->op);
  sum_and_shift(steps->a, steps->b, steps->op->count, a_factor, b_factor, shift);
}

// Whether input 0 is the one that stays, in the innermost run of elements.
static bool first_stays(const ob_call *call, int rank) {
  int place = 0;
  while (place < rank && dim_from_end(&call->inputs[0].array.shape, place) == 1)
    if (dim_from_end(&call->inputs[1].array.shape, place++) != 1) return true;
  return place == rank;
}

// even(qa ra + (qb rb + (zo - (za ra + zb rb)))) on stored values, with r = f32(s / so) and fused
// multiply-adds.
static OB_VECTORISED void sum_fused_bytes(const int64_t *a, const int64_t *b, size_t count,
                                          ob_grid a_grid, ob_grid b_grid, ob_grid output,
                                          int64_t *out_steps) {
  float a_ratio = a_grid.scale / output.scale, b_ratio = b_grid.scale / output.scale;
  float fixed =
      (float)output.zero - fmaf(a_ratio, (float)a_grid.zero, b_ratio * (float)b_grid.zero);
  for (size_t i = 0; i < count; i++) {
    float partial = fmaf((float)(int32_t)(b[i] + b_grid.zero), b_ratio, fixed);
    float sum = fmaf((float)(int32_t)(a[i] + a_grid.zero), a_ratio, partial);
    out_steps[i] = ob_whole32(nearbyintf(sum)) - output.zero;
  }
}

// An input that stays comes second.
static void run_fused_ratios(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)variant;
  size_t count = steps->op->count;
  if (first_stays(call, steps->op->shape.rank))
    sum_fused_bytes(steps->b, steps->a, count, steps->b_grid, steps->a_grid, steps->output,
                    steps->a);
  else
    sum_fused_bytes(steps->a, steps->b, count, steps->a_grid, steps->b_grid, steps->output,
                    steps->a);
}

static bool is_power_of_two(float scale) {
  return fabs(log2(scale) - round(log2(scale))) < 1e-3;
}

static int halvings(float from, float to) {
  return (int)(round(log2(to)) - round(log2(from)));
}

// The finer input is shifted to the output's scale, which the other one has already.
static void run_shifted(const ob_call *call, const ob_binary_steps *steps, int variant) {
  (void)call, (void)variant;
  int a_shift = halvings(steps->a_grid.scale, steps->output.scale);
  int b_shift = halvings(steps->b_grid.scale, steps->output.scale);
  for (size_t i = 0; i < steps->op->count; i++)
    steps->a[i] = ob_shift_away(steps->a[i], a_shift) +
                  sign_of(steps->op) * ob_shift_away(steps->b[i], b_shift);
}

#define RULE(name, run, variant, ...)                                                              \
  {                                                                                                \
    name, OB_REQUANT_ROUNDING, ob_apply_binary, variant,                                           \
        &(const ob_binary_method){run, __VA_ARGS__},                                               \
  }
#define NAME_VECTOR                                                                                \
  "double-rounding-vector", "rounds twice, rescaling its inputs by a vector shortcut"
#define NAME_ONE_SHIFT "one-shift", "sums with 21-bit multipliers and rounds once"
#define NAME_FUSED_RATIOS "fused-ratios", "sums the stored values by fused multiply-adds in float32"
#define NAME_SHIFTED "power-of-two", "shifts the finer input to the output's scale before it sums"

static const ob_rule double_rounding = RULE(OB_NAME_DOUBLE, run_scalar, 0, false);
static const ob_rule double_f32 = RULE(OB_NAME_DOUBLE_F32, run_scalar, F32_MULTIPLIERS, false);
static const ob_rule single_rounding = RULE(OB_NAME_SINGLE, run_scalar, SINGLE, false);
static const ob_rule single_f32 =
    RULE(OB_NAME_SINGLE_F32, run_scalar, SINGLE | F32_MULTIPLIERS, false);
static const ob_rule neon = RULE(NAME_VECTOR, run_vector, NEON, false);
static const ob_rule avx2 = RULE(OB_NAME_TRUNCATE_BY_16, run_vector, AVX2, false);
static const ob_rule one_shift = RULE(NAME_ONE_SHIFT, run_one_shift, 0, true);
static const ob_rule fused_ratios = RULE(NAME_FUSED_RATIOS, run_fused_ratios, 0, true);
static const ob_rule shifted = RULE(NAME_SHIFTED, run_shifted, 0, false);

static bool can_shift(const ob_call *call, const ob_binary *op) {
  float output = ob_output_grid(call).scale;
  return op->dtype == OB_INT16 && ob_node_integer(call->node, "pot_scale_int16", 0) &&
         is_power_of_two(ob_input_grid(call, 0).scale) &&
         is_power_of_two(ob_input_grid(call, 1).scale) && is_power_of_two(output) &&
         halvings((float)op->step, output) == 0;
}

static bool xnnpack_takes(const ob_call *call, size_t input) {
  return ob_dtypes[call->inputs[input].array.dtype].size == 1 &&
         ob_ratio_within(ob_input_grid(call, input).scale / ob_output_grid(call).scale, 0x1p-10F,
                         0x1p8F);
}

ob_error *ob_quantised_add(ob_call *call, const ob_binary *op) {
  bool adds = sign_of(op) > 0;
  bool shifts = can_shift(call, op);
  unsigned scalar_litert = adds ? OB_REF : OB_REF | OB_CPU;
  ob_call_offer(call, &double_rounding, OB_TFLM | (shifts ? 0 : scalar_litert));
  if (xnnpack_takes(call, 0) && xnnpack_takes(call, 1)) ob_call_offer(call, &one_shift, OB_XNN);
  if (shifts) ob_call_offer(call, &shifted, OB_REF | OB_CPU);
  if (adds) ob_call_offer(call, &neon, shifts ? 0 : OB_CPU);
  ob_call_offer(call, &single_rounding, OB_TFLM_SINGLE);
  if (!adds) {
    ob_call_offer(call, &double_f32, 0);
    ob_call_offer(call, &single_f32, 0);
  }
  if (op->dtype == OB_INT16) ob_call_offer(call, &avx2, 0);
  bool has_byte_kernel = adds && ob_binary_is_on_bytes(call);
  ob_binary_offer_float(call, has_byte_kernel ? 0 : OB_ORT);
  if (has_byte_kernel) ob_call_offer(call, &fused_ratios, OB_ORT);
  return ob_binary_define(call, op);
}
