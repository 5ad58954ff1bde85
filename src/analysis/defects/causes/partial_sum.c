#include "analysis/defects/causes/causes.h"

// The order in which a backend walks the terms, of which it takes only the first few.
enum { TAPS_OUTERMOST, CHANNELS_OF_EACH_TAP, CHANNELS_OUTERMOST, ORDER_COUNT };

enum { WHOLE_DIVISOR, OWN_DIVISOR };

static size_t rank_of(const ob_sums *sums, int order, size_t tap, size_t channel) {
  return order == TAPS_OUTERMOST         ? tap * sums->channels + channel
         : order == CHANNELS_OF_EACH_TAP ? channel
                                         : channel * sums->taps + tap;
}

static size_t length_of(const ob_sums *sums, int order) {
  return order == CHANNELS_OF_EACH_TAP ? sums->channels : sums->depth;
}

static ob_interval finish_subtotal(const ob_site *site, const ob_sums *sums, int divisor,
                                   ob_subtotal subtotal) {
  if (divisor == WHOLE_DIVISOR) subtotal.count = sums->inside_count;
  return ob_sums_interval(site, sums, subtotal);
}

static ob_interval sum_prefix(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  ob_sums_gather(sums, index);
  ob_subtotal subtotal = {0};
  for (size_t term = 0; term < sums->depth && (double)term < site->guess->value; term++)
    ob_subtotal_add(sums, term, &subtotal);
  return finish_subtotal(site, sums, site->guess->axis, subtotal);
}

static bool keep_prefix(ob_site *site, const ob_guess *guess) {
  const ob_sums *sums = ob_sums_decode(site);
  if (!sums || !sums->weights) return ob_site_sum_with(site, sum_prefix);
  ob_array *weights = ob_site_own_values(site, OB_WEIGHTS);
  const ob_quant *quant = &sums->weights->quant;
  for (size_t i = 0, count = ob_array_count(weights); i < count; i++) {
    size_t tap = sums->taps > 1 ? i / sums->weight_strides.tap % sums->taps : 0;
    size_t channel = i / sums->weight_strides.channel % sums->channels;
    if ((double)rank_of(sums, guess->variant, tap, channel) < guess->value) continue;
    int64_t zero =
        quant->count ? quant->zero_points[ob_quant_channel(quant, &weights->shape, i)] : 0;
    ob_array_set_real(weights, i, (double)zero);
  }
  return true;
}

// Adds to each length's total how far the prefix of that length is from one element.
static void add_misses(const ob_site *site, ob_sums *sums, const ob_guess *guess, size_t index,
                       double *misses) {
  ob_sums_gather(sums, index);
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  ob_subtotal subtotal = {0};
  for (size_t rank = 0; rank + 1 < length_of(sums, guess->variant); rank++) {
    if (guess->variant == CHANNELS_OF_EACH_TAP)
      for (size_t tap = 0; tap < sums->taps; tap++)
        ob_subtotal_add(sums, tap * sums->channels + rank, &subtotal);
    else if (guess->variant == CHANNELS_OUTERMOST)
      ob_subtotal_add(sums, rank % sums->taps * sums->channels + rank / sums->taps, &subtotal);
    else
      ob_subtotal_add(sums, rank, &subtotal);
    ob_interval interval = finish_subtotal(site, sums, guess->axis, subtotal);
    if (!type->format)
      interval = ob_site_clamped(site, interval, (double)type->min, (double)type->max);
    double miss = ob_miss(interval, site->actual, index);
    misses[rank + 1] += miss * miss;
  }
}

// The length is fitted on every other spot, and then has to predict the whole tensor.
static size_t fit_length(const ob_inquiry *inquiry, const ob_site *site, ob_sums *sums,
                         const ob_guess *guess) {
  enum { MOST_TERMS = 1 << 20, FEWEST_SPOTS = 8 };
  size_t length = length_of(sums, guess->variant), best = length - 1;
  size_t stride = inquiry->spot_count > 2 * FEWEST_SPOTS ? 2 : 1;
  double *misses = OB_NEW(site->arena, double, length);
  for (size_t s = 0; s < inquiry->spot_count && (s < FEWEST_SPOTS || s * sums->depth < MOST_TERMS);
       s += stride)
    add_misses(site, sums, guess, inquiry->spots[s], misses);
  for (size_t kept = length - 1; kept > 0; kept--)
    if (misses[kept] <= misses[best]) best = kept;
  return best;
}

static void propose_length(ob_inquiry *inquiry, ob_guess guess, size_t kept, size_t length,
                           const char *what) {
  guess.value = (double)kept;
  if (kept && kept < length)
    ob_propose(inquiry, guess, "takes only the first %zu of the %zu %s", kept, length, what);
}

// For a sum that can't be seen directly: every length if that is cheap, else those that tiles
// leave.
static void propose_lengths(ob_inquiry *inquiry, const ob_site *site, ob_guess guess, size_t length,
                            const char *what) {
  const ob_shape *input = &site->inputs[0].array.shape;
  propose_length(inquiry, guess, length - 1, length, what);
  propose_length(inquiry, guess, length / 2, length, what);
  if (input->rank)
    propose_length(inquiry, guess, (size_t)input->dims[input->rank - 1], length, what);
  guess.is_fitted = true;
  if (ob_inquiry_affords(inquiry, site, length)) {
    for (size_t kept = 1; kept < length; kept++) propose_length(inquiry, guess, kept, length, what);
    return;
  }
  for (size_t tile = 4; tile < length; tile *= 2) {
    propose_length(inquiry, guess, tile, length, what);
    if ((length - 1) & tile)
      propose_length(inquiry, guess, (length - 1) / tile * tile, length, what);
  }
}

// The sum is the divisor of every element of a row.
static bool shorten_divisor(ob_site *site, const ob_guess *guess) {
  const double *values = ob_dequantize(site->arena, &site->inputs[0].array, &site->inputs[0].quant);
  size_t count = ob_shape_count(&site->shape),
         depth = (size_t)site->shape.dims[site->shape.rank - 1];
  bool is_softmax = ob_site_is(site, "softmax");
  double beta = ob_node_real(&site->node, "beta", 1), *factors = OB_NEW(site->arena, double, count);
  for (size_t row = 0; row < count; row += depth) {
    double all = 0, kept = 0, top = -INFINITY;
    for (size_t i = row; i < row + depth; i++) top = fmax(top, beta * values[i]);
    for (size_t i = row; i < row + depth; i++) {
      all += is_softmax ? exp(beta * values[i] - top) : values[i] * values[i];
      if ((double)(i - row) < guess->value) kept = all;
    }
    for (size_t i = row; i < row + depth; i++)
      factors[i] = is_softmax ? all / kept : sqrt(all / kept);
  }
  ob_site_scale_result(site, factors);
  return true;
}

static bool drop_operands(ob_site *site, const ob_guess *guess) {
  site->node.input_count = (size_t)guess->value;
  site->is_edited = true;
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  if (ob_site_is(site, "softmax") || ob_site_is(site, "l2_normalization"))
    propose_lengths(inquiry, site, (ob_guess){shorten_divisor},
                    (size_t)site->shape.dims[site->shape.rank - 1], "terms of its divisor");
  for (size_t kept = 2; ob_site_is(site, "add_n") && kept < site->node.input_count; kept++)
    propose_length(inquiry, (ob_guess){drop_operands}, kept, site->node.input_count, "operands");
  ob_sums *sums = ob_sums_decode(site);
  if (!sums || sums->depth < 2) return;
  int orders = sums->taps > 1 && sums->channels > 1 ? ORDER_COUNT : 1;
  bool divides = sums->statistic == OB_AVERAGE || sums->statistic == OB_ROOT_MEAN_SQUARE;
  for (int order = 0; order < orders; order++)
    for (int divisor = 0; divisor <= divides && !ob_inquiry_is_done(inquiry); divisor++) {
      ob_guess guess = {keep_prefix, .variant = order, .axis = divisor};
      const char *what = order == CHANNELS_OF_EACH_TAP ? "input channels" : "terms of each sum";
      size_t length = length_of(sums, order);
      if (!site->actual || !inquiry->lab.is_local)
        propose_lengths(inquiry, site, guess, length, what);
      if (!site->actual) continue;
      guess.is_fitted = true;
      propose_length(inquiry, guess, fit_length(inquiry, site, sums, &guess), length, what);
    }
}

const ob_defect ob_defect_partial_sum = {
    {"partial-sum",
     "reshape the input to what the op sums over, and pad that length to a multiple of the "
     "backend's tile" OB_OR_KEEP_OFF,
     "Only some of the terms enter a sum: the first pixel or tile, or all but the tail.",
     "The op reproduces the output with a prefix of its terms or of its input channels. The length "
     "is fitted on some elements and must predict all."},
    propose};
