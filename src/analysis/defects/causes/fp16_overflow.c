#include "analysis/defects/causes/causes.h"
#include "analysis/values.h"

// What becomes of a value that fp16 can't hold.
enum { TO_INFINITY, TO_LARGEST, FLUSHED, WAY = 3, OPERANDS_TOO = 4 };

static const char *const outcomes[] = {"becomes infinite", "is cut to that"};

static const double SMALLEST_NORMAL = 0x1p-14;

static double as_fp16(double value, int way) {
  if (way == FLUSHED && fabs(value) < SMALLEST_NORMAL) return 0;
  double rounded = ob_float_round(&ob_fp16, value);
  return way == TO_LARGEST && isinf(rounded) ? copysign(ob_fp16.max, value) : rounded;
}

static ob_interval store(const ob_site *site, size_t index, ob_interval interval) {
  int way = site->guess->variant & WAY;
  double size = fabs(interval.centre), limit = copysign(INFINITY, interval.centre);
  if (isnan(size)) return (ob_interval){interval.centre, 0};
  if (size >= ob_fp32.max) return (ob_interval){limit, 0}; // an open clamp stops infinity there
  if (size + interval.radius < ob_fp16.max || isinf(interval.radius)) return interval;
  if (way == TO_LARGEST) return (ob_interval){as_fp16(interval.centre, way), interval.radius};
  // Near the limit the backend's rounding decides.
  bool overflows = site->actual && size - interval.radius <= ob_fp16.max + 16
                       ? ob_array_real(site->actual, index) == limit
                       : isinf(as_fp16(size, way));
  return overflows ? (ob_interval){limit, 0} : interval;
}

static ob_interval flush(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  double limit = site->guess->value, size = fabs(interval.centre);
  if (size + interval.radius < limit) return (ob_interval){0, 0};
  return size - interval.radius < limit ? (ob_interval){0, INFINITY} : interval;
}

static bool flush_result(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->finish = flush;
  return true;
}

// Returns whether a value left the range; mere rounding is no defect.
static bool narrow_operands(ob_site *site, int way) {
  bool is_lost = false;
  for (size_t i = 0; i < site->node.input_count; i++) {
    if (!site->inputs[i].array.data || !ob_dtype_is_float(site->inputs[i].array.dtype)) continue;
    ob_array *array = ob_site_own_values(site, i);
    for (size_t at = 0, count = ob_array_count(array); at < count; at++) {
      double value = ob_array_real(array, at);
      is_lost |= fabs(value) > ob_fp16.max || (value != 0 && fabs(value) < SMALLEST_NORMAL);
      ob_array_set_real(array, at, as_fp16(value, way));
    }
  }
  return is_lost;
}

static bool keep_in_fp16(ob_site *site, const ob_guess *guess) {
  site->finish = store;
  return !(guess->variant & OPERANDS_TOO) || narrow_operands(site, guess->variant & WAY);
}

// The order of the terms is the backend's secret. A sum may overflow if its terms of one sign do,
// enlarged by the guess's value; the backend's own result, perhaps clamped, then says whether it
// did.
static ob_interval admit_overflow(const ob_site *site, size_t index, ob_interval interval) {
  double seen = ob_array_real(site->actual, index);
  bool is_clamped =
      (seen == site->low || seen == site->high) && fabs(seen - interval.centre) > interval.radius;
  if ((isfinite(seen) && !is_clamped) || isinf(interval.radius)) return interval;
  ob_sums *sums = site->context;
  ob_sums_gather(sums, index);
  ob_subtotal all = ob_subtotal_all(sums);
  double one_sign = (all.magnitude + fabs(all.total)) / 2 + fabs(sums->addend);
  double margin = 1 + sqrt((double)sums->depth) * ob_float_roundoff(&ob_fp16);
  bool may_overflow = one_sign * fabs(sums->unit) * margin * site->guess->value > ob_fp16.max;
  for (size_t term = 0; term < sums->depth; term++)
    may_overflow |= fabs(sums->values[term] * ob_scale(&sums->input->quant)) > ob_fp16.max;
  return may_overflow ? (ob_interval){seen, 0} : interval;
}

static bool admit_overflows(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->finish = admit_overflow;
  return (site->context = ob_sums_decode(site)) != NULL;
}

// The total itself overflows, before any division and before the activation.
static ob_interval overflowing_sum(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  ob_sums_gather(sums, index);
  ob_subtotal all = ob_subtotal_all(sums);
  double total = (all.total + sums->addend) * sums->unit;
  if (!(fabs(total) > ob_fp16.max)) return ob_sums_interval(site, sums, all);
  all.total = as_fp16(total, site->guess->variant) / sums->unit - sums->addend;
  if (isfinite(all.total)) return ob_sums_interval(site, sums, all);
  return (ob_interval){fmin(fmax(all.total, site->low), site->high),
                       ob_site_is_integer(site) / 2.0};
}

static bool sum_in_fp16(ob_site *site, const ob_guess *guess) {
  (void)guess;
  return ob_site_sum_with(site, overflowing_sum);
}

static bool spans_past_fp16(ob_dtype dtype, const ob_quant *quant) {
  const ob_dtype_info *type = &ob_dtypes[dtype];
  return quant->count == 1 && type->size <= 2 &&
         (double)(type->max - type->min) * quant->scales[0] > ob_fp16.max;
}

static bool has_wide_range(const ob_site *site) {
  bool is_wide = spans_past_fp16(site->stated->dtype, &site->stated->quant);
  for (size_t i = 0; i < site->node.input_count; i++)
    is_wide |= ob_site_is_data(site, i) &&
               spans_past_fp16(site->inputs[i].array.dtype, &site->inputs[i].quant);
  return is_wide;
}

// Infinity and NaN end up at a limit of the type, or at the activation's.
static ob_interval admit_limit(const ob_site *site, size_t index, ob_interval interval) {
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  double seen = ob_array_real(site->actual, index);
  bool is_limit = seen <= fmax((double)type->min, site->low + 0.5) ||
                  seen >= fmin((double)type->max, site->high - 0.5);
  return is_limit ? (ob_interval){seen, 0} : interval;
}

static bool admit_limits(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->finish = admit_limit;
  return true;
}

static bool overflow_squares(ob_site *site, const ob_guess *guess) {
  (void)guess;
  const double *values = ob_dequantize(site->arena, &site->inputs[0].array, &site->inputs[0].quant);
  ob_softmax op;
  if (!ob_site_rows(site, &op)) return false;
  double *factors = OB_NEW(site->arena, double, op.rows *op.depth);
  for (size_t row = 0; row < op.rows; row++) {
    double squares = 0;
    for (size_t i = 0; i < op.depth; i++) squares += pow(values[ob_softmax_index(&op, row, i)], 2);
    for (size_t i = 0; i < op.depth; i++)
      factors[ob_softmax_index(&op, row, i)] = squares <= ob_fp16.max;
  }
  ob_site_scale_result(site, factors);
  return true;
}

// The variance is infinite if one square, or with `variant` the sum of all, is too large.
static ob_moments overflowing_moments(const ob_site *site, const ob_norm *norm, size_t group,
                                      const double *values) {
  (void)group;
  double count = (double)norm->group_size;
  ob_moments moments = ob_true_moments(norm, values, norm->group_size, count);
  double largest = site->guess->variant ? moments.variance * count : 0;
  for (size_t i = 0; i < norm->group_size; i++)
    largest = fmax(largest, pow(values[i] - moments.mean, 2));
  if (largest > ob_fp16.max) moments.variance = INFINITY;
  return moments;
}

static bool overflow_variance(ob_site *site, const ob_guess *guess) {
  (void)guess;
  return ob_site_normalize_with(site, ob_norm_of(site), overflowing_moments);
}

// Whether most values with more digits than fp16 has are right to them.
static bool keeps_more_digits(const ob_scene *scene) {
  size_t longer = 0, right = 0;
  for (size_t i = 0; i < scene->count; i++) {
    double value = ob_array_real(scene->actual, i);
    if (!isfinite(value) || ob_float_round(&ob_fp16, value) == value) continue;
    longer++;
    right += ob_is_within(scene->correct[i], scene->actual, i);
  }
  return 2 * right > longer;
}

static void propose_sums(ob_inquiry *inquiry, const ob_site *site, const ob_sums *sums,
                         ob_guess guess) {
  // Winograd's method multiplies the inputs of a tile by up to 5 along each axis before it sums.
  enum { WINOGRAD_GROWTH = 25 };
  guess.edit = admit_overflows;
  guess.value = 1;
  const ob_scene *scene = inquiry->scenes[0];
  bool is_seen = site->actual && !ob_site_is_integer(site) &&
                 (inquiry->lab.format == &ob_fp16 || !keeps_more_digits(scene));
  // Other defects leave values at a clamp's limits too.
  guess.is_signature = is_seen && !ob_has_non_finite(scene->actual);
  if (is_seen) ob_propose(inquiry, guess, "sums in fp16, where an inner sum passes 65504");
  guess.value = WINOGRAD_GROWTH;
  if (is_seen && guess.is_observation && ob_site_is(site, "conv_2d") && sums->taps == 9)
    ob_propose(inquiry, guess, "computes in fp16, where the inner values of a tile pass 65504");
  for (int way = TO_INFINITY; way <= TO_LARGEST; way++)
    ob_propose(inquiry, (ob_guess){sum_in_fp16, .variant = way, .format = &ob_fp16},
               "sums in fp16, where a sum that passes 65504 %s", outcomes[way]);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  bool is_float = !ob_site_is_integer(site), is_known_fp16 = inquiry->lab.format == &ob_fp16;
  // On a backend that is known to compute in fp16, one infinity in the right place settles it.
  ob_guess guess = {keep_in_fp16, .format = &ob_fp16,
                    .is_observation = is_known_fp16 && site->actual};
  const char *keeps = "keeps its result in fp16, where what passes 65504";
  if (is_float) {
    ob_propose(inquiry, guess, "%s %s", keeps, outcomes[TO_INFINITY]);
    ob_propose(inquiry, (ob_guess){keep_in_fp16, .variant = TO_LARGEST, .format = &ob_fp16},
               "%s %s", keeps, outcomes[TO_LARGEST]);
  }
  const ob_sums *sums = ob_sums_decode(site);
  if (sums && sums->statistic <= OB_ROOT_MEAN_SQUARE && (is_float || is_known_fp16))
    propose_sums(inquiry, site, sums, guess);
  if (!is_float && is_known_fp16 && site->actual && has_wide_range(site))
    ob_propose(inquiry, (ob_guess){admit_limits, .is_signature = true, .is_observation = true},
               "computes in fp16 on quantised ranges that are wider than 65504, and its wrong "
               "values all stick to a limit");
  if (!is_float) return;
  for (int way = TO_INFINITY; way <= FLUSHED; way++)
    ob_propose(inquiry, (ob_guess){keep_in_fp16, .variant = way | OPERANDS_TOO, .format = &ob_fp16},
               "holds its operands in fp16, which some of them are too large or too small for");
  const double limits[] = {SMALLEST_NORMAL, 0x1p-25};
  for (size_t i = 0; i < OB_COUNT(limits); i++)
    ob_propose(inquiry, (ob_guess){flush_result, .value = limits[i]},
               "loses results below %.2g, which are too small for fp16", limits[i]);
  for (int is_sum = 0; is_sum <= 1 && ob_site_is_norm(site); is_sum++)
    ob_propose(inquiry, (ob_guess){overflow_variance, .variant = is_sum, .format = &ob_fp16},
               "takes its variance in fp16, where the squares pass 65504");
  if (ob_site_is(site, "l2_normalization"))
    ob_propose(inquiry, (ob_guess){overflow_squares, .format = &ob_fp16},
               "sums its squares in fp16, where they pass 65504");
}

const ob_defect ob_defect_fp16_overflow = {
    {"fp16-overflow",
     "have the backend compute in float32 (precision=fp32 on LiteRT's GPU), or scale the values "
     "before this op so that they fit",
     "A value or an inner sum passes 65504, the largest number of fp16, or a small one vanishes.",
     "The wrong elements are exactly those whose operands, sums or results leave fp16's range, "
     "they hold what fp16 then gives, and the rest are right."},
    propose};
