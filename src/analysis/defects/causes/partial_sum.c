#include "analysis/defects/causes/causes.h"

// The order in which a backend walks the terms, of which it takes only the first few.
enum {
  TAPS_OUTERMOST,
  CHANNELS_OF_EACH_TAP,
  CHANNELS_OUTERMOST,
  DOWN_THE_COLUMN, // a dense layer that does not flatten an image, and runs on into the next row
  ORDER_COUNT,
};

enum { WHOLE_DIVISOR, OWN_DIVISOR };

static size_t rank_of(const ob_sums *sums, int order, size_t tap, size_t channel) {
  return order == CHANNELS_OUTERMOST     ? channel * sums->taps + tap
         : order == CHANNELS_OF_EACH_TAP ? channel
                                         : tap * sums->channels + channel;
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

static bool flattens_image(const ob_site *site) {
  const ob_shape *input = &site->inputs[0].array.shape;
  return ob_site_is(site, "fully_connected") && input->rank == 4 && input->dims[1] > 1 &&
         input->dims[2] > 1 && input->dims[3] != site->inputs[OB_WEIGHTS].array.shape.dims[1];
}

static bool arrange_input(ob_site *site, int order) {
  if (order != DOWN_THE_COLUMN) return true;
  if (!flattens_image(site)) return false;
  ob_remap map = ob_remap_transpose(&site->inputs[0].array.shape, (int[]){0, 2, 1, 3});
  ob_site_move_operand(site, 0, &map, 0);
  return true;
}

static bool keep_prefix(ob_site *site, const ob_guess *guess) {
  if (!arrange_input(site, guess->variant)) return false;
  const ob_sums *sums = ob_sums_decode(site);
  if (!sums || !sums->weights) return ob_site_sum_with(site, sum_prefix);
  ob_array *weights = ob_site_own_values(site, OB_WEIGHTS);
  for (size_t i = 0, count = ob_array_count(weights); i < count; i++) {
    size_t rank =
        rank_of(sums, guess->variant, ob_sums_weight_tap(sums, i), ob_sums_weight_channel(sums, i));
    if ((double)rank >= guess->value) ob_sums_drop_weight(sums, weights, i);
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

typedef struct prefix {
  ob_guess guess;           // with the best length
  double miss;              // of that
  size_t shortest, longest; // of the lengths next to it that do as well
} prefix;

// The length is fitted on every other spot, and a small tensor also needs the other samples.
static prefix fit_length(ob_inquiry *inquiry, size_t length, ob_guess guess) {
  enum { MOST_TERMS = 1 << 19, FEWEST_SPOTS = 16, MOST_NEIGHBOURS = 4 };
  bool is_small = inquiry->spot_count <= 2 * FEWEST_SPOTS;
  ob_arena scratch = {0};
  double *misses = OB_NEW(&scratch, double, length);
  for (size_t i = 0; i < (is_small ? inquiry->scene_count : 1); i++) {
    const ob_scene *scene = ob_inquiry_scene(inquiry, i);
    if (!scene->correct || scene->count != inquiry->scenes[0]->count) continue;
    ob_site site = ob_lab_site(&inquiry->lab, scene, inquiry->member, &scratch);
    ob_sums *sums = arrange_input(&site, guess.variant) ? ob_sums_decode(&site) : NULL;
    if (!sums || length_of(sums, guess.variant) != length) continue;
    for (size_t s = i % 2;
         s < inquiry->spot_count && (s < FEWEST_SPOTS || s * sums->depth < MOST_TERMS); s += 2)
      add_misses(&site, sums, &guess, inquiry->spots[s], misses);
  }
  // Terms that are zero leave the length open, and tiles have round ones.
  size_t best = length - 1;
  for (size_t kept = 1; kept < length; kept++)
    if (misses[kept] < misses[best] ||
        (misses[kept] == misses[best] && (kept & -kept) > (best & -best)))
      best = kept;
  guess.value = (double)best;
  guess.is_fitted = true;
  prefix found = {guess, misses[best], best, best};
  for (int i = 0; i < MOST_NEIGHBOURS; i++) {
    found.shortest -= found.shortest > 1 && misses[found.shortest - 1] == found.miss;
    found.longest += found.longest + 1 < length && misses[found.longest + 1] == found.miss;
  }
  ob_arena_clear(&scratch);
  return found;
}

static bool propose_length(ob_inquiry *inquiry, ob_guess guess, size_t kept, size_t length,
                           const char *what) {
  guess.value = (double)kept;
  return kept && kept < length &&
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
  ob_softmax op;
  if (!ob_site_rows(site, &op)) return false;
  bool is_softmax = ob_site_is(site, "softmax");
  double beta = ob_node_real(&site->node, "beta", 1),
         *factors = OB_NEW(site->arena, double, op.rows *op.depth);
  for (size_t row = 0; row < op.rows; row++) {
    double all = 0, kept = 0, top = -INFINITY;
    for (size_t i = 0; i < op.depth; i++)
      top = fmax(top, beta * values[ob_softmax_index(&op, row, i)]);
    for (size_t i = 0; i < op.depth; i++) {
      double value = values[ob_softmax_index(&op, row, i)];
      all += is_softmax ? exp(beta * value - top) : value * value;
      if ((double)i < guess->value) kept = all;
    }
    for (size_t i = 0; i < op.depth; i++)
      factors[ob_softmax_index(&op, row, i)] = is_softmax ? all / kept : sqrt(all / kept);
  }
  ob_site_scale_result(site, factors);
  return true;
}

static ob_moments moments_of_prefix(const ob_site *site, const ob_norm *norm, size_t group,
                                    const double *values) {
  (void)group;
  double kept = fmin(site->guess->value, (double)norm->group_size);
  return ob_true_moments(norm, values, (size_t)kept,
                         site->guess->axis == OWN_DIVISOR ? kept : (double)norm->group_size);
}

static bool shorten_moments(ob_site *site, const ob_guess *guess) {
  (void)guess;
  return ob_site_normalize_with(site, ob_norm_of(site), moments_of_prefix);
}

// Row r of a dense layer's input is taken to be pixel r, and zeros after it.
static bool read_one_pixel_a_row(ob_site *site, const ob_guess *guess) {
  (void)guess;
  const ob_operand *input = &site->inputs[0];
  int64_t count = (int64_t)ob_array_count(&input->array),
          pixel = input->array.shape.dims[input->array.shape.rank - 1];
  int64_t depth = site->inputs[OB_WEIGHTS].array.shape.dims[1];
  if (pixel >= depth) return false;
  ob_remap map = ob_remap_identity(&(ob_shape){2, {count / pixel, pixel}});
  map.axes[0].count = count / depth;
  map.axes[1].count = depth;
  ob_site_move_operand(site, 0, &map, (double)ob_zero_point(&input->quant));
  return true;
}

static bool drop_operands(ob_site *site, const ob_guess *guess) {
  site->node.input_count = (size_t)guess->value;
  site->is_edited = true;
  return true;
}

// Terms that are zero on the spots blur the length, and a loop over taps ends with a whole one.
static void propose_fitted(ob_inquiry *inquiry, const ob_sums *sums, prefix found,
                           const char *what) {
  size_t best = (size_t)found.guess.value, length = length_of(sums, found.guess.variant);
  bool fits = propose_length(inquiry, found.guess, best, length, what);
  size_t whole_taps = (best + sums->channels / 2) / sums->channels * sums->channels;
  if (found.guess.variant == TAPS_OUTERMOST && whole_taps != best)
    fits |= propose_length(inquiry, found.guess, whole_taps, length, what);
  for (size_t kept = found.shortest; !fits && kept <= found.longest; kept++)
    fits = kept != best && propose_length(inquiry, found.guess, kept, length, what);
}

static void propose_prefixes(ob_inquiry *inquiry, const ob_site *site, const ob_sums *sums) {
  static const char *const what[ORDER_COUNT] = {
      "terms of each sum", "input channels", "terms of each sum, channel by channel",
      "terms of each sum, and reads them down the first column of an input that it should flatten"};
  bool divides = ob_sums_divide(sums);
  prefix fitted[2 * ORDER_COUNT];
  size_t count = 0;
  for (int order = 0; order < ORDER_COUNT; order++) {
    bool applies = order == DOWN_THE_COLUMN
                       ? flattens_image(site)
                       : order == TAPS_OUTERMOST || (sums->taps > 1 && sums->channels > 1);
    for (int divisor = 0; applies && divisor <= divides; divisor++) {
      ob_guess guess = {keep_prefix, .variant = order, .axis = divisor};
      if (!site->actual || !inquiry->lab.is_local)
        propose_lengths(inquiry, site, guess, length_of(sums, order), what[order]);
      if (site->actual) fitted[count++] = fit_length(inquiry, length_of(sums, order), guess);
    }
  }
  while (count) { // the closest first
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
      if (fitted[i].miss < fitted[best].miss) best = i;
    propose_fitted(inquiry, sums, fitted[best], what[fitted[best].guess.variant]);
    fitted[best] = fitted[--count];
  }
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  ob_softmax rows;
  if ((ob_site_is(site, "softmax") || ob_site_is(site, "l2_normalization")) &&
      ob_site_rows(site, &rows))
    propose_lengths(inquiry, site, (ob_guess){shorten_divisor}, rows.depth, "terms of its divisor");
  const ob_norm *norm = ob_norm_of(site);
  for (int divisor = WHOLE_DIVISOR; norm && divisor <= OWN_DIVISOR; divisor++)
    propose_lengths(inquiry, site, (ob_guess){shorten_moments, .axis = divisor}, norm->group_size,
                    "values of each group for its statistics");
  for (size_t kept = 2; ob_site_is(site, "add_n") && kept < site->node.input_count; kept++)
    propose_length(inquiry, (ob_guess){drop_operands}, kept, site->node.input_count, "operands");
  const ob_sums *sums = ob_sums_decode(site);
  if (!sums || sums->depth < 2) return;
  if (sums->weights)
    ob_propose(inquiry, (ob_guess){keep_prefix, .is_signature = true, .voids_proof = true},
               "seems to take none of its terms, only the bias");
  propose_prefixes(inquiry, site, sums);
  if (ob_site_is(site, "fully_connected") && site->inputs[0].array.shape.rank > 1)
    ob_propose(inquiry, (ob_guess){read_one_pixel_a_row},
               "does not flatten its input, and sums only one pixel for each row of its result");
}

const ob_defect ob_defect_partial_sum = {
    {"partial-sum",
     "reshape the input to what the op sums over, and pad that length to a multiple of the "
     "backend's tile" OB_OR_KEEP_OFF,
     "Only some of the terms enter a sum: the first pixel or tile, or all but the tail.",
     "The op reproduces the output with a prefix of its terms or of its input channels. The length "
     "is fitted on some elements and must predict all."},
    propose};
