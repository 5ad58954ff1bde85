#include "analysis/defects/evidence.h"

#include <string.h>

#include "oracle/simulated.h"

// A few hundred hypotheses are tried, which is 8 or 9 bits' worth of luck.
enum { BITS_FOR_LIKELY = 8, BITS_FOR_PROOF = 20, BITS_OF_A_FIT = 12, MOST_BITS_A_VALUE = 20 };
enum { VALUES_FOR_LIKELY = 2, VALUES_FOR_PROOF = 6 };

// Trying a rule on a group means computing all of it again.
enum { MOST_NODES_FOR_RULES = 8 };

double ob_miss(ob_interval interval, const ob_array *actual, size_t index) {
  return ob_interval_error(interval, actual, index);
}

static bool is_same(double a, double b) {
  return a == b || (isnan(a) && isnan(b));
}

// The value that more than half of the elements have (Boyer and Moore's vote).
static bool find_majority(const ob_array *array, size_t count, double *out_value) {
  size_t lead = 0, votes = 0;
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(array, i);
    if (!lead) *out_value = value;
    lead = is_same(value, *out_value) ? lead + 1 : lead - 1;
  }
  for (size_t i = 0; i < count; i++) votes += is_same(ob_array_real(array, i), *out_value);
  return votes > count / 2;
}

static void count_informative(const ob_site *head, const ob_interval *intervals, size_t count,
                              ob_evidence *evidence) {
  const ob_dtype_info *type = &ob_dtypes[head->actual->dtype];
  double usual = 0;
  bool has_usual = find_majority(head->actual, count, &usual);

  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(head->actual, i);
    bool is_saturated =
        head->stated->quant.count && (value == (double)type->min || value == (double)type->max);
    if (has_usual && is_same(value, usual)) {
      evidence->varied += !isfinite(value); // that it predicts NaN at all says something
      continue;
    }
    bool is_zero =
        head->actual->dtype != OB_BOOL && fabs(value - ob_site_zero(head)) <= intervals[i].radius;
    evidence->varied += !is_zero;
    evidence->informative += !is_zero && !is_saturated;
  }
}

// A vendor's unknown rounding has a bound of many deviations, which the right hypothesis stays well
// inside. That is worth more bits a witness; one that only just fits is worth fewer.
static double closeness_bits(const ob_scene *scene, const ob_interval *intervals) {
  static const double USUAL_SHARE = 0.5, MOST_BITS = 1.5;
  double squares = 0, count = 0;
  for (size_t i = 0; i < scene->count; i++) {
    if (!(intervals[i].radius > 1) || isinf(intervals[i].radius) ||
        ob_is_within(scene->correct[i], scene->actual, i))
      continue;
    squares += pow(ob_miss(intervals[i], scene->actual, i) / intervals[i].radius, 2);
    count++;
  }
  return count < VALUES_FOR_PROOF
             ? 0
             : count * fmin(log2(USUAL_SHARE / sqrt(squares / count)), MOST_BITS);
}

static ob_evidence weigh(const ob_supposal *supposal, const ob_interval *intervals) {
  const ob_scene *scene = supposal->scene;
  if (!intervals) return (ob_evidence){0};
  for (size_t i = 0; i < scene->count; i++)
    if (!isinf(scene->correct[i].radius) && !ob_is_within(intervals[i], scene->actual, i))
      return (ob_evidence){0};

  bool is_integer = ob_site_is_integer(&supposal->head);
  ob_evidence evidence = {.fits = true};
  size_t other_bytes = 0, mended_bytes = 0, left_open = 0;
  double byte_bits = 0;
  for (size_t i = 0; i < scene->count; i++) {
    if (isinf(scene->correct[i].radius)) continue;
    if (isinf(intervals[i].radius)) {
      left_open += !ob_is_within(scene->correct[i], scene->actual, i);
      continue;
    }
    evidence.values++;
    double miss = ob_miss(scene->correct[i], scene->actual, i);
    bool has_byte = is_integer && ob_miss(intervals[i], scene->actual, i) <= 0.5;
    other_bytes += !has_byte;
    if (supposal->guess->is_fitted && scene->repeats && scene->repeats[i]) continue;
    if (has_byte && miss > fmin(scene->correct[i].radius, OB_REQUANT_STEPS)) {
      mended_bytes++;
      byte_bits += fmin(log2(2 * miss + 1), MOST_BITS_A_VALUE);
    }
    // What a shorter format's rounding alone explains is no witness of a defect.
    if (miss <= scene->correct[i].radius ||
        (supposal->guess->format && miss <= intervals[i].radius))
      continue;
    evidence.witnesses++;
    evidence.bits +=
        fmin(log2(miss / fmax(intervals[i].radius, is_integer / 2.0)), MOST_BITS_A_VALUE);
  }
  if (left_open > evidence.witnesses && !supposal->guess->is_signature) return (ob_evidence){0};
  if (ob_node_is_simulated(&supposal->head.node)) evidence.bits += closeness_bits(scene, intervals);
  evidence.is_exact = is_integer && !other_bytes;
  // Nearly all bytes say more than a bound does.
  if (is_integer && other_bytes * 4 <= mended_bytes && evidence.witnesses)
    evidence.bits = fmax(evidence.bits, byte_bits);
  else if (is_integer && supposal->guess->needs_bytes)
    return (ob_evidence){0};
  // To say which few of many values are wrong is as hard as to say by how much.
  if (evidence.witnesses && !supposal->guess->is_fitted)
    evidence.place_bits =
        (double)evidence.witnesses * log2((double)evidence.values / (double)evidence.witnesses);
  count_informative(&supposal->head, intervals, scene->count, &evidence);
  return evidence;
}

static void keep_forecast(const ob_scene *scene, const ob_interval *intervals) {
  if (scene->best_forecast)
    memcpy(scene->best_forecast, intervals, scene->count * sizeof *intervals);
}

// Keeps the better of `best` and the head's forecast under one choice.
static void try_choice(ob_supposal *supposal, ob_choice choice, const char *phrase,
                       ob_evidence *best) {
  ob_arena scratch = {0};
  const ob_interval *intervals = ob_site_forecast(
      &supposal->head, choice, NULL, supposal->scene->count, &scratch, &supposal->lab->work);
  ob_evidence evidence = weigh(supposal, intervals);
  if (intervals && evidence.fits && (!best->fits || evidence.is_exact)) {
    *best = evidence;
    best->rule = evidence.is_exact ? phrase : NULL;
    keep_forecast(supposal->scene, intervals);
  }
  ob_arena_clear(&scratch);
}

static bool is_settled(const ob_supposal *supposal, const ob_evidence *best) {
  return best->is_exact || (best->fits && !ob_site_is_integer(&supposal->head));
}

static void try_head_rules(ob_supposal *supposal, ob_evidence *best) {
  ob_site *head = &supposal->head;
  if (head->is_unclamped && ob_site_is_integer(head)) return;
  if (!head->compute && (!head->call || head->usual.rule))
    try_choice(supposal, (ob_choice){&ob_rule_definition}, NULL, best);
  const ob_offer *offers = NULL;
  size_t count = ob_site_offers(head, &offers);
  if (!count) return;
  const ob_rule *usual =
      ob_call_choose(head->call, (ob_choice){NULL, supposal->lab->faulty->profile});
  if (usual != &ob_rule_definition) try_choice(supposal, (ob_choice){usual}, usual->phrase, best);
  for (size_t i = 0; i < count && !is_settled(supposal, best); i++)
    if (offers[i].rule != usual)
      try_choice(supposal, (ob_choice){offers[i].rule}, offers[i].rule->phrase, best);
  best->misses_bytes = ob_site_is_integer(head) && !best->is_exact;
}

static void try_group_rules(const ob_supposal *like, ob_evidence *best) {
  const ob_lab *lab = like->lab;
  size_t rules = lab->faulty->unit.node_count <= MOST_NODES_FOR_RULES ? lab->rule_count : 0;
  for (size_t i = 0; i <= ob_profile_count + rules && !best->is_exact; i++) {
    ob_choice choice = i < ob_profile_count    ? (ob_choice){NULL, &ob_profiles[i]}
                       : i == ob_profile_count ? (ob_choice){&ob_rule_definition}
                                               : (ob_choice){lab->rules[i - ob_profile_count - 1]};
    ob_supposal other = {like->lab, like->scene, like->member, like->guess, choice};
    if (ob_supposal_run(&other)) try_choice(&other, choice, NULL, best);
    ob_arena_clear(&other.arena);
  }
}

static void try_spread(ob_supposal *supposal, ob_evidence *best) {
  ob_interval *intervals =
      ob_site_forecast(&supposal->head, (ob_choice){0}, NULL, supposal->scene->count,
                       &supposal->arena, &supposal->lab->work);
  if (!intervals) return;
  ob_supposal_widen(supposal, intervals);
  *best = weigh(supposal, intervals);
  best->used_spread = true;
  keep_forecast(supposal->scene, intervals);
}

ob_evidence ob_evidence_for(ob_lab *lab, ob_scene *scene, size_t member, const ob_guess *guess) {
  ob_evidence best = {0};
  ob_supposal supposal = {lab, scene, member, guess};
  if (scene->correct && ob_supposal_run(&supposal)) {
    bool is_group = !lab->is_local || member + 1 < lab->faulty->unit.node_count;
    try_choice(&supposal, (ob_choice){0}, NULL, &best);
    if (!is_settled(&supposal, &best)) try_head_rules(&supposal, &best);
    if (!lab->is_local && ob_site_is_integer(&supposal.head)) try_group_rules(&supposal, &best);
    if (is_group && !best.fits) try_spread(&supposal, &best);
  }
  ob_arena_clear(&supposal.arena);
  return best;
}

void ob_evidence_add(ob_evidence *total, const ob_evidence *more) {
  total->fits &= more->fits;
  total->is_exact &= more->is_exact;
  total->misses_bytes |= more->misses_bytes;
  total->used_spread |= more->used_spread;
  if (more->rule) total->rule = more->rule;
  total->values += more->values;
  total->varied += more->varied;
  total->informative += more->informative;
  total->witnesses += more->witnesses;
  total->bits += more->bits;
  total->place_bits += more->place_bits;
}

ob_confidence ob_evidence_confidence(const ob_evidence *evidence, const ob_guess *guess) {
  if (!evidence->fits) return OB_UNKNOWN;
  if (guess->is_observation) return guess->is_signature ? OB_LIKELY : OB_PROVEN;
  double bits = evidence->bits + (evidence->is_exact ? evidence->place_bits : 0) -
                (guess->is_fitted ? BITS_OF_A_FIT : 0);
  // A bound that is about as wide as the error explains nothing, on however many values.
  double margin = evidence->witnesses ? evidence->bits / (double)evidence->witnesses : 0;
  // Which end of the range each value sticks to is one bit, if nothing was fitted to it.
  bool has_values = evidence->informative >= VALUES_FOR_LIKELY ||
                    (!guess->is_fitted && evidence->varied >= BITS_FOR_PROOF);
  if (bits < BITS_FOR_LIKELY || !has_values || margin < 0.5) return OB_UNKNOWN;
  bool is_strong = bits >= BITS_FOR_PROOF && evidence->informative >= VALUES_FOR_PROOF &&
                   evidence->witnesses >= (guess->is_fitted ? 3U : 2U) &&
                   margin >= (evidence->used_spread ? 2 : 1);
  return is_strong && !guess->is_signature ? OB_PROVEN : OB_LIKELY;
}
