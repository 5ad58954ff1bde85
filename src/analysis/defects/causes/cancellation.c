#include <string.h>

#include "analysis/defects/causes/causes.h"
#include "oracle/fusion.h"

static double rounded(const ob_site *site, double value) {
  return ob_float_round(site->guess->format ? site->guess->format : &ob_fp32, value);
}

static ob_interval listed(ob_site *site, size_t index) {
  return ((const ob_interval *)site->context)[index];
}

static ob_interval sharp(const ob_site *site, double real, double error_scale, double terms) {
  if (isfinite(real)) return ob_site_interval(site, real, error_scale, terms);
  return (ob_interval){real, ob_site_is_integer(site) ? INFINITY : 0};
}

// exp(x) / sum of exp(x), with nothing subtracted first.
static bool softmax_without_maximum(ob_site *site, const ob_guess *guess) {
  (void)guess;
  double *powers = ob_dequantize(site->arena, &site->inputs[0].array, &site->inputs[0].quant);
  ob_softmax op;
  if (!ob_site_rows(site, &op)) return false;
  double beta = ob_node_real(&site->node, "beta", 1);
  const ob_float_format *format = guess->format ? guess->format : &ob_fp32;
  double grain = ldexp(1, format->min_exponent);
  ob_interval *intervals = site->context = OB_NEW(site->arena, ob_interval, op.rows * op.depth);
  for (size_t row = 0; row < op.rows; row++) {
    double sum = 0, size = 0;
    for (size_t place = 0; place < op.depth; place++) {
      size_t i = ob_softmax_index(&op, row, place);
      size = fmax(size, fabs(beta * powers[i]));
      sum += powers[i] = rounded(site, exp(beta * powers[i]));
    }
    sum = rounded(site, sum);
    for (size_t place = 0; place < op.depth; place++) {
      size_t i = ob_softmax_index(&op, row, place);
      double share = powers[i] / sum, terms = (double)op.depth + 18 + 4 * size;
      bool is_logarithm = ob_site_is(site, "log_softmax");
      intervals[i] = is_logarithm ? sharp(site, log(powers[i]) - log(sum), 1 + size, terms)
                                  : sharp(site, share, share, terms);
      // Subnormal powers may be flushed.
      if (powers[i] > 0 && powers[i] < grain)
        intervals[i].radius += is_logarithm || sum < grain ? INFINITY : grain / sum;
    }
  }
  site->compute = listed;
  return true;
}

static ob_interval quotient_of_powers(ob_site *site, size_t index) {
  double x = ob_array_real(&site->inputs[0].array, index);
  bool is_tanh = ob_site_is(site, "tanh");
  double power = rounded(site, exp(site->guess->variant ? 2 * x : x));
  double other = is_tanh && !site->guess->variant ? rounded(site, exp(-x)) : 1;
  return sharp(site, (power - (is_tanh ? other : 0)) / (power + other), 1, 16);
}

static bool divide_powers(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->compute = quotient_of_powers;
  return true;
}

// The tensor whose variance a `mean` takes, if it averages the square of a difference.
static const ob_array *varying_tensor(const ob_site *site) {
  const ob_graph *graph = &ob_machine_model(site->machine)->graphs[site->graph];
  if (site->inputs[0].quant.count) return NULL;
  const ob_node *difference = ob_squared_difference_behind(
      graph, ob_tensor_producers(graph, site->arena), site->values, &site->node);
  int32_t tensor = difference ? ob_operand_tensor(difference, 0) : OB_ABSENT;
  if (tensor == OB_ABSENT) return NULL;
  const ob_array *values = &site->values[tensor];
  return values->data && ob_shape_equal(&values->shape, &site->inputs[0].array.shape) ? values
                                                                                      : NULL;
}

// The digits that are left depend on the order of the sums.
enum { IN_ORDER, IN_EIGHT_LANES, ROUNDED_ONCE, ANY_ORDER, ORDER_COUNT };

static double mean_of(const ob_site *site, const double *values, size_t count, bool squares) {
  int order = site->guess->variant;
  size_t width = order == IN_EIGHT_LANES && count >= 8 ? 8 : 1, whole = count / width * width;
  double lanes[8] = {0};
  for (size_t term = 0; term < count; term++) {
    double value = values[term], *lane = &lanes[term < whole ? term % width : 0];
    *lane += squares ? rounded(site, value * value) : value;
    if (order < ROUNDED_ONCE) *lane = rounded(site, *lane);
    for (size_t gap = 1; term + 1 == whole && gap < width; gap *= 2)
      for (size_t i = 0; i < width; i += 2 * gap)
        lanes[i] = rounded(site, lanes[i] + lanes[i + gap]);
  }
  return rounded(site, lanes[0] / (double)count);
}

static ob_interval unstable_variance(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  ob_sums_gather(sums, index);
  double mean = mean_of(site, sums->values, sums->depth, false),
         squares = mean_of(site, sums->values, sums->depth, true);
  double variance = squares - rounded(site, mean * mean);
  if (site->guess->variant != ANY_ORDER) return sharp(site, variance, 0, 1);
  return sharp(site, variance, squares, 4 + 2 * sqrt((double)sums->depth));
}

static bool subtract_squared_mean(ob_site *site, const ob_guess *guess) {
  (void)guess;
  const ob_array *values = varying_tensor(site);
  if (!values) return false;
  ob_site_edit(site, 0)->array = *values;
  return ob_site_sum_with(site, unstable_variance);
}

static ob_moments unstable_moments(const ob_site *site, const ob_norm *norm, size_t group,
                                   const double *values) {
  (void)group;
  double mean = mean_of(site, values, norm->group_size, false);
  double variance = mean_of(site, values, norm->group_size, true) - rounded(site, mean * mean);
  return (ob_moments){mean, site->guess->axis ? fmax(variance, 0) : variance, true};
}

static bool normalize_unstably(ob_site *site, const ob_guess *guess) {
  (void)guess;
  return ob_site_normalize_with(site, ob_norm_of(site), unstable_moments);
}

// The moments that the backend must have used, from a line through every other result of a group.
static ob_moments read_moments(const ob_site *site, const ob_norm *norm, size_t group,
                               double mean) {
  double weight = 0, x_sum = 0, y_sum = 0, xx_sum = 0, xy_sum = 0;
  for (size_t place = 0; place < norm->group_size; place += 2) {
    size_t i = ob_norm_member(norm, group, place);
    double gain = norm->gains ? norm->gains[i] : 1, x = norm->values[i] - mean;
    double y = gain * (ob_array_real(site->actual, i) - (norm->shifts ? norm->shifts[i] : 0));
    weight += gain * gain, x_sum += gain * gain * x, xx_sum += gain * gain * x * x;
    y_sum += y, xy_sum += x * y;
  }
  double slope = (weight * xy_sum - x_sum * y_sum) / (weight * xx_sum - x_sum * x_sum);
  return (ob_moments){mean + (x_sum - y_sum / slope) / weight, 1 / (slope * slope) - norm->epsilon,
                      true};
}

// Whatever the order of the sums, their difference is a whole number of their last places.
enum { OF_MEANS, WITH_EXACT_SQUARE, OF_SUMS, ANY_DIFFERENCE, DIFFERENCE_COUNT };

static ob_moments fitted_moments(const ob_site *site, const ob_norm *norm, size_t group,
                                 const double *values) {
  double count = (double)norm->group_size;
  ob_moments right = ob_true_moments(norm, values, norm->group_size, count);
  double roundoff = ob_float_roundoff(site->guess->format ? site->guess->format : &ob_fp32);
  double share = (4 + 2 * sqrt(count)) * roundoff, power = right.variance + right.mean * right.mean;
  double doubt = 3 * share * power;
  ob_moments seen = read_moments(site, norm, group, right.mean);
  if (isnan(seen.variance) && right.variance + norm->epsilon <= doubt) {
    bool is_nan = isnan(ob_array_real(site->actual, ob_norm_member(norm, group, 0)));
    return is_nan ? (ob_moments){right.mean, -INFINITY} : right;
  }
  if (!(fabs(seen.variance - right.variance) <= doubt &&
        fabs(seen.mean - right.mean) <= share * sqrt(power)))
    return right;
  double mean = rounded(site, seen.mean), square = mean * mean;
  switch (site->guess->variant) {
    case OF_MEANS: square = rounded(site, square); // fall through
    case WITH_EXACT_SQUARE: seen.variance = rounded(site, seen.variance + square) - square; break;
    case OF_SUMS:
      square = rounded(site, square * count);
      seen.variance = (rounded(site, seen.variance * count + square) - square) / count;
      break;
    default: break;
  }
  return seen;
}

static bool normalize_as_seen(ob_site *site, const ob_guess *guess) {
  (void)guess;
  return ob_site_normalize_with(site, ob_norm_of(site), fitted_moments);
}

static const char cancels[] =
    "takes the variance as the mean of squares less the squared mean, which cancel";

static void propose_norms(ob_inquiry *inquiry, const ob_site *site, const ob_float_format *format) {
  enum { FEWEST_FOR_A_FIT = 6 };
  const ob_norm *norm = ob_norm_of(site);
  if (!norm || !norm->is_centred) return;
  for (int order = 0; order < ANY_ORDER; order++)
    for (int stays_positive = 0; stays_positive <= 1; stays_positive++)
      ob_propose(inquiry,
                 (ob_guess){normalize_unstably, .variant = order, stays_positive, .format = format},
                 "%s", cancels);
  if (!site->actual || norm->has_swish || norm->group_size < FEWEST_FOR_A_FIT) return;
  for (int way = 0; way < DIFFERENCE_COUNT; way++)
    ob_propose(inquiry,
               (ob_guess){normalize_as_seen, .variant = way, .format = format, .is_fitted = true,
                          .is_signature = way == ANY_DIFFERENCE},
               "%s", cancels);
}

static ob_interval expanded_square(ob_site *site, size_t index) {
  double a = ob_array_real(&site->inputs[0].array, index),
         b = ob_array_real(&site->inputs[1].array, index);
  double first = rounded(site, a * a), cross = rounded(site, 2 * a * b),
         last = rounded(site, b * b);
  if (site->guess->variant == ANY_ORDER) return sharp(site, (a - b) * (a - b), first + last, 4);
  return sharp(site,
               site->guess->variant ? rounded(site, first + last) - cross
                                    : rounded(site, first - cross) + last,
               0, 1);
}

static bool expand_square(ob_site *site, const ob_guess *guess) {
  (void)guess;
  for (size_t i = 0; i < 2; i++) {
    ob_remap map = ob_remap_broadcast(&site->inputs[i].array.shape, &site->shape);
    ob_site_move_operand(site, i, &map, 0);
  }
  site->compute = expanded_square;
  return true;
}

static void propose_in(ob_inquiry *inquiry, const ob_site *site, const ob_float_format *format) {
  if (ob_site_is(site, "softmax") || ob_site_is(site, "log_softmax"))
    ob_propose(inquiry, (ob_guess){softmax_without_maximum, .format = format},
               "takes exponentials without subtracting the maximum, and they leave the range");
  if (ob_site_is_integer(site)) return;
  propose_norms(inquiry, site, format);
  for (int doubles = 0; doubles <= ob_site_is(site, "tanh"); doubles++)
    if (ob_site_is(site, "tanh") || ob_site_is(site, "logistic"))
      ob_propose(inquiry, (ob_guess){divide_powers, .variant = doubles, .format = format},
                 "divides exponentials, which overflow");
  for (int order = 0; order < ORDER_COUNT; order++) {
    ob_guess guess = {subtract_squared_mean, .variant = order, .format = format,
                      .is_signature = order == ANY_ORDER, .is_observation = order == ANY_ORDER};
    if (ob_site_is(site, "mean")) ob_propose(inquiry, guess, "%s", cancels);
    guess.edit = expand_square;
    if (ob_site_is(site, "squared_difference"))
      ob_propose(inquiry, guess, "computes a^2 - 2ab + b^2, whose terms cancel");
  }
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  propose_in(inquiry, site, NULL);
  propose_in(inquiry, site, &ob_fp16);
}

const ob_defect ob_defect_cancellation = {
    {"cancellation", "subtract the mean or the maximum with an op of its own first" OB_OR_KEEP_OFF,
     "The backend uses a formula that is right on paper and loses every digit in floats: a "
     "variance as the mean of squares less the squared mean, or a softmax without its maximum.",
     "That formula, in float32 or fp16, reproduces the output, NaN included. If the output only "
     "lies within the formula's error, the cause is `likely`."},
    propose};
