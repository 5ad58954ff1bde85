#include <string.h>

#include "analysis/defects/causes/causes.h"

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
  size_t count = ob_shape_count(&site->shape),
         depth = (size_t)site->shape.dims[site->shape.rank - 1];
  double beta = ob_node_real(&site->node, "beta", 1);
  const ob_float_format *format = guess->format ? guess->format : &ob_fp32;
  double grain = ldexp(1, format->min_exponent);
  ob_interval *intervals = site->context = OB_NEW(site->arena, ob_interval, count);
  for (size_t row = 0; row < count; row += depth) {
    double sum = 0, size = 0;
    for (size_t i = row; i < row + depth; i++) {
      size = fmax(size, fabs(beta * powers[i]));
      sum += powers[i] = rounded(site, exp(beta * powers[i]));
    }
    sum = rounded(site, sum);
    for (size_t i = row; i < row + depth; i++) {
      double share = powers[i] / sum, terms = (double)depth + 18 + 4 * size;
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
  const int32_t *producers = ob_tensor_producers(graph, site->arena);
  int32_t tensor = site->node.inputs[0];
  for (int steps = 0; steps < 2 && producers[tensor] != OB_ABSENT; steps++) {
    const ob_node *node = &graph->nodes[producers[tensor]];
    if (!node->input_count || (tensor = node->inputs[0]) == OB_ABSENT) return NULL;
    if (strcmp(node->kind, steps ? "sub" : "squared_difference") == 0) {
      const ob_array *values = &site->values[tensor];
      return values->data && ob_shape_equal(&values->shape, &site->inputs[0].array.shape) ? values
                                                                                          : NULL;
    }
    if (strcmp(node->kind, "square") != 0 && strcmp(node->kind, "pow") != 0 &&
        (strcmp(node->kind, "mul") != 0 || node->inputs[node->input_count - 1] != tensor))
      return NULL;
  }
  return NULL;
}

// The digits that are left depend on the order of the sums.
enum { IN_ORDER, IN_EIGHT_LANES, ROUNDED_ONCE, ANY_ORDER, ORDER_COUNT };

static double mean_of(const ob_site *site, const ob_sums *sums, bool squares) {
  int order = site->guess->variant;
  size_t width = order == IN_EIGHT_LANES && sums->depth >= 8 ? 8 : 1,
         whole = sums->depth / width * width;
  double lanes[8] = {0};
  for (size_t term = 0; term < sums->depth; term++) {
    double value = sums->values[term], *lane = &lanes[term < whole ? term % width : 0];
    *lane += squares ? rounded(site, value * value) : value;
    if (order < ROUNDED_ONCE) *lane = rounded(site, *lane);
    for (size_t gap = 1; term + 1 == whole && gap < width; gap *= 2)
      for (size_t i = 0; i < width; i += 2 * gap)
        lanes[i] = rounded(site, lanes[i] + lanes[i + gap]);
  }
  return rounded(site, lanes[0] / (double)sums->depth);
}

static ob_interval unstable_variance(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  ob_sums_gather(sums, index);
  double mean = mean_of(site, sums, false), squares = mean_of(site, sums, true);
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
  for (int doubles = 0; doubles <= ob_site_is(site, "tanh"); doubles++)
    if (ob_site_is(site, "tanh") || ob_site_is(site, "logistic"))
      ob_propose(inquiry, (ob_guess){divide_powers, .variant = doubles, .format = format},
                 "divides exponentials, which overflow");
  for (int order = 0; order < ORDER_COUNT; order++) {
    ob_guess guess = {subtract_squared_mean, .variant = order, .format = format,
                      .is_signature = order == ANY_ORDER, .is_observation = order == ANY_ORDER};
    if (ob_site_is(site, "mean"))
      ob_propose(inquiry, guess,
                 "takes the variance as the mean of squares less the squared mean, which cancel");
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
     "variance "
     "as the mean of squares less the squared mean, or a softmax without its maximum.",
     "That formula, in float32 or fp16, reproduces the output, NaN included. If the output only "
     "lies within the formula's error, the cause is `likely`."},
    propose};
