#include "analysis/defects/causes/causes.h"
#include "oracle/fixed_point.h"

// What the register holds when it wraps.
enum { WITH_BIAS, WITHOUT_BIAS, STORED_VALUES, CONTENT_COUNT };

static double wrap(double value, int bits, bool is_signed) {
  return ob_interval_wrapped((ob_interval){value, 0}, bits, is_signed).centre;
}

static ob_interval wrapped_sum(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  const ob_guess *guess = site->guess;
  ob_sums_gather(sums, index);
  ob_subtotal subtotal = ob_subtotal_all(sums);
  double extra = guess->variant == WITH_BIAS ? sums->addend : 0;
  bool is_signed = true;
  if (guess->variant == STORED_VALUES) {
    for (size_t term = 0; term < sums->depth; term++)
      if (sums->weights || sums->is_inside[term]) extra += sums->factors[term];
    extra *= (double)ob_zero_point(&sums->input->quant);
    is_signed = sums->weights || ob_dtypes[sums->input->array.dtype].min < 0;
  }
  subtotal.total = wrap(subtotal.total + extra, guess->axis, is_signed) - extra;
  subtotal.magnitude = fabs(subtotal.total); // integers add up exactly
  return ob_sums_interval(site, sums, subtotal);
}

static bool wrap_sums(ob_site *site, const ob_guess *guess) {
  (void)guess;
  return ob_site_sum_with(site, wrapped_sum);
}

// An activation's bound that lies past the type's range is the saturation that was forgotten.
static ob_interval wrap_element(const ob_site *site, size_t index, ob_interval interval) {
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  if (site->guess->variant == 0) interval = ob_site_activated(site, interval);
  if (site->guess->variant == 1)
    interval =
        ob_site_clamped(site, interval, site->low > (double)type->min + 1 ? site->low : -INFINITY,
                        site->high < (double)type->max - 1 ? site->high : INFINITY);
  ob_interval wrapped = ob_interval_wrapped(interval, site->guess->axis, type->min < 0);
  double span = ldexp(1, site->guess->axis);
  if (isinf(wrapped.radius) && site->actual && interval.radius < span / 8) {
    // At the seam the backend's rounding decides.
    double turns = round((interval.centre - ob_array_real(site->actual, index)) / span);
    wrapped = (ob_interval){interval.centre - turns * span, interval.radius};
  }
  interval = wrapped;
  return site->guess->variant == 2 ? ob_site_activated(site, interval) : interval;
}

static bool wrap_result(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->is_unclamped = true;
  site->finish = wrap_element;
  return true;
}

// An SVDF's sum is the product of its state and its time weights, which are operands 4 and 2.
static ob_interval wrap_in_sum_units(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  double step = (double)ob_scale(&site->inputs[4].quant) * ob_scale(&site->inputs[2].quant) /
                ob_scale(&site->output.quant);
  if (!(step > 0)) return interval;
  ob_interval sum = {(interval.centre - ob_site_zero(site)) / step, interval.radius / step};
  sum = ob_interval_wrapped(sum, site->guess->axis, true);
  return ob_site_activated(
      site, (ob_interval){sum.centre * step + ob_site_zero(site), sum.radius * step});
}

static bool wrap_filter_sums(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->is_unclamped = true;
  site->finish = wrap_in_sum_units;
  return true;
}

static bool compute_narrower(ob_site *site, const ob_guess *guess) {
  ob_dtype wide = site->output.dtype;
  for (size_t i = 0; i < site->node.input_count; i++) {
    if (!ob_site_is_data(site, i) || site->inputs[i].array.dtype != wide) continue;
    ob_array *array = &ob_site_edit(site, i)->array;
    ob_array narrow = ob_array_create(site->arena, guess->variant, &array->shape);
    for (size_t at = 0, count = ob_array_count(array); at < count; at++)
      ob_array_set_integer(&narrow, at, ob_array_integer(array, at));
    *array = narrow;
  }
  site->output.dtype = guess->variant;
  site->is_edited = true;
  return true;
}

// On their way into the backend, 64-bit values wrap or, with `variant`, stop at the limits.
static bool pass_through_int32(ob_site *site, const ob_guess *guess) {
  bool is_changed = false;
  for (size_t i = 0; i < site->node.input_count; i++) {
    if (!ob_site_is_data(site, i) || site->inputs[i].array.dtype != OB_INT64) continue;
    ob_array *array = ob_site_own_values(site, i);
    int64_t *values = array->data;
    for (size_t at = 0, count = ob_array_count(array); at < count; at++) {
      int64_t kept = guess->variant ? ob_clamp(values[at], INT32_MIN, INT32_MAX)
                                    : ((values[at] & UINT32_MAX) ^ 0x80000000LL) - 0x80000000LL;
      is_changed |= kept != values[at];
      values[at] = kept;
    }
  }
  return is_changed;
}

static ob_interval clamp_to_int32(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  return ob_site_clamped(site, interval, INT32_MIN, INT32_MAX);
}

static bool clamp_result(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->finish = clamp_to_int32;
  return site->stated->dtype == OB_INT64;
}

static void propose_narrower(ob_inquiry *inquiry, const ob_site *site) {
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  static const ob_dtype narrower[] = {OB_INT32, OB_INT16, OB_INT8};
  bool is_plain = ob_dtype_is_integer(site->stated->dtype) && !site->stated->quant.count;
  for (size_t i = 0; is_plain && i < OB_COUNT(narrower); i++)
    if (ob_dtypes[narrower[i]].size < type->size)
      ob_propose(inquiry, (ob_guess){compute_narrower, .variant = narrower[i]},
                 "computes its %s values in %s, where they wrap", type->name,
                 ob_dtypes[narrower[i]].name);
  for (int clamps = 0; clamps <= 1; clamps++)
    ob_propose(inquiry, (ob_guess){pass_through_int32, .variant = clamps},
               "holds its int64 operands in int32, where they %s",
               clamps ? "stop at the limits" : "wrap");
  ob_propose(inquiry, (ob_guess){clamp_result},
             "holds its int64 result in int32, where it stops at the limits");
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  propose_narrower(inquiry, site);
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  if (!ob_dtype_is_integer(site->stated->dtype)) return;
  for (int bits = type->size < 8 ? 8 * (int)type->size : 32; bits >= 8; bits /= 2)
    for (int order = 0; order < (isfinite(site->low) ? 3 : 1); order++)
      ob_propose(inquiry, (ob_guess){wrap_result, .variant = order, .axis = bits},
                 "lets its result wrap at %d bits", bits);
  if (ob_site_is(site, "svdf") && site->node.input_count > 4 && site->target == 0)
    ob_propose(inquiry, (ob_guess){wrap_filter_sums, .axis = 32},
               "sums its memory in 32 bits, where the sum wraps");
  const ob_sums *sums = ob_sums_decode(site);
  if (!sums || sums->statistic > OB_AVERAGE || !ob_dtype_is_integer(sums->input->array.dtype))
    return;
  for (int bits = 32; bits >= 8; bits -= 8)
    for (int content = 0; content < CONTENT_COUNT; content++)
      ob_propose(inquiry, (ob_guess){wrap_sums, .variant = content, .axis = bits},
                 "sums in %d bits, where the sum wraps", bits);
}

const ob_defect ob_defect_integer_overflow = {
    {"integer-overflow",
     "keep the values small enough for the narrower type, or split the sum" OB_OR_KEEP_OFF,
     "An accumulator or the result wraps around, because it has fewer bits than it needs.",
     "The op reproduces the output when its sum or its result keeps only 32, 24, 16 or 8 bits, or "
     "when it is computed in a narrower integer type."},
    propose};
