#include "analysis/ledger.h"

#include <math.h>

#include "analysis/error_shape.h"
#include "analysis/vendor/vendor.h"

// Trying a rule on a region means computing all of it again, so large ones get only the profiles.
enum { MOST_NODES_FOR_RULES = 8 };

// Each stage has wider bounds than the one before, and is only tried where that one fails.
typedef enum ob_stage { STAGE_RULES, STAGE_PRECISIONS, STAGE_ENVELOPES } ob_stage;

static ob_stage stage_of(const ob_hypothesis *hypothesis) {
  return hypothesis->precision     ? STAGE_PRECISIONS
         : hypothesis->is_envelope ? STAGE_ENVELOPES
                                   : STAGE_RULES;
}

static void draw_up_hypotheses(ob_ledger *ledger, const ob_trial *trial, ob_arena *arena) {
  ob_hypothesis *list =
      OB_NEW(arena, ob_hypothesis, 1 + trial->rule_count + ob_profile_count + ob_precision_count);
  size_t count = 0;
  list[count++] = (ob_hypothesis){ob_rule_definition.name,
                                  ob_rule_definition.phrase,
                                  trial->cause,
                                  {&ob_rule_definition},
                                  .profiles = OB_PLAIN_ORACLE};
  for (size_t i = 0; i < trial->rule_count; i++) {
    const ob_rule *rule = trial->rules[i];
    if (rule != &ob_rule_definition &&
        (trial->is_local || trial->unit->node_count <= MOST_NODES_FOR_RULES))
      list[count++] = (ob_hypothesis){
          rule->name, rule->phrase, rule->cause, {rule}, .is_envelope = rule->is_envelope};
  }
  bool is_one_op =
      trial->is_local || (trial->unit->node_count == 1 && !trial->call.node->callee_count);
  for (const ob_profile *profile = ob_profiles; profile < ob_profiles + ob_profile_count;
       profile++) {
    ob_choice choice = {NULL, profile};
    if (is_one_op) {
      const ob_rule *rule = ob_call_choose(&trial->call, choice);
      for (size_t i = 0; i < count; i++)
        if (list[i].choice.rule == rule) list[i].profiles |= profile->bit;
    } else if (!trial->ways[profile - ob_profiles].is_special) {
      list[0].profiles |= profile->bit;
    } else {
      const char *phrase = ob_arena_format(arena, "rounds like %s", profile->description);
      list[count++] =
          (ob_hypothesis){profile->name, phrase, trial->cause, choice, .profiles = profile->bit};
    }
  }
  for (const ob_precision *precision = ob_precisions;
       precision < ob_precisions + ob_precision_count; precision++)
    list[count++] = (ob_hypothesis){precision->name, precision->phrase, OB_REDUCED_PRECISION,
                                    .precision = precision};
  // The later stages skip samples, so they never claim the bytes.
  for (size_t i = 0; i < count; i++)
    list[i].fit = stage_of(&list[i]) == STAGE_RULES ? OB_FIT_BITS : OB_FIT_BOUND;
  ledger->hypotheses = list;
  ledger->hypothesis_count = count;
  ledger->cause = trial->cause;
}

static ob_fit test(ob_hypothesis *hypothesis, ob_trial *trial) {
  trial->used = 0;
  ob_fit fit = hypothesis->precision ? ob_trial_precision(trial, hypothesis->precision)
                                     : ob_trial_choice(trial, hypothesis->choice);
  hypothesis->was_tested = true;
  if (trial->used > hypothesis->used) hypothesis->used = trial->used;
  if (fit < hypothesis->fit) hypothesis->fit = fit;
  return fit;
}

static ob_fit better(ob_fit a, ob_fit b) {
  return a > b ? a : b;
}

// Tests the hypotheses of one stage that still stand, and then the fallen ones if none of
// those fits: a sample that some sound arithmetic explains is no evidence of a defect.
static ob_fit test_all(ob_ledger *ledger, ob_trial *trial, ob_stage stage, ob_fit best) {
  bool *tested = OB_NEW(&trial->arena, bool, ledger->hypothesis_count);
  for (int is_second_chance = 0; is_second_chance <= 1; is_second_chance++)
    for (size_t i = 1; i < ledger->hypothesis_count; i++) {
      ob_hypothesis *hypothesis = &ledger->hypotheses[i];
      if (tested[i] || stage_of(hypothesis) != stage) continue;
      if (is_second_chance ? best >= OB_FIT_BOUND : hypothesis->fit < OB_FIT_BOUND) continue;
      tested[i] = true;
      best = better(best, test(hypothesis, trial));
    }
  return best;
}

static void keep_evidence(ob_ledger *ledger, const ob_trial *trial, const ob_outcome *outcome,
                          size_t sample, ob_arena *arena) {
  bool is_worst = ledger->suspect_samples == 1 ||
                  (!ledger->keeps_worst && outcome->match.outside > ledger->worst.outside);
  if (!ledger->keeps_no_exhibits) ob_exhibits_add(&ledger->exhibits, trial, is_worst);
  if (!is_worst || ledger->has_wrong_shape) return;
  const ob_result *expected = &trial->expected[outcome->worst_output];
  const ob_array *actual = &trial->actual[outcome->worst_output];
  ob_tolerance tolerance = outcome->worst_tolerance;
  if (trial->is_local) tolerance.arithmetic = tolerance.storage = trial->declared;
  ledger->has_wrong_shape = outcome->match.wrong_shape;
  if (ledger->has_wrong_shape)
    ledger->worst.description = ob_arena_format(
        arena, "its result is %s %s, and should be %s %s", ob_dtypes[actual->dtype].name,
        ob_shape_text(arena, &actual->shape), ob_dtypes[expected->array.dtype].name,
        ob_shape_text(arena, &expected->array.shape));
  else
    ledger->worst = ob_error_shape_of(expected, &tolerance, actual, arena);
  ledger->worst.sample = sample;
  ledger->worst.tensor = trial->call.node->outputs[outcome->worst_output];
}

static void skip(ob_ledger *ledger, const char *reason, ob_arena *arena) {
  ledger->samples++;
  if (!ledger->unchecked_samples++) ledger->unchecked_reason = ob_arena_format(arena, "%s", reason);
}

static uint64_t hash_captured(const ob_array *actual, size_t count) {
  uint64_t hash = 0;
  for (size_t i = 0; i < count; i++)
    if (actual[i].data) hash = ob_hash_array(hash, &actual[i]);
  return hash;
}

bool ob_ledger_saw_last(const ob_ledger *ledger, const ob_array *actual, size_t count) {
  return ledger->samples && hash_captured(actual, count) == ledger->last_actual;
}

// Whether the backend gave the same bytes as on the run before, where it should have given others.
static bool repeats_itself(ob_ledger *ledger, const ob_trial *trial) {
  uint64_t actual = hash_captured(trial->actual, trial->call.output_count), expected = 0;
  for (size_t i = 0; i < trial->call.output_count; i++)
    expected = ob_hash_array(expected, &trial->expected[i].array);
  bool repeats = ledger->samples && actual == ledger->last_actual;
  bool is_due = expected != ledger->last_expected || ledger->stale_samples;
  ledger->last_actual = actual;
  ledger->last_expected = expected;
  return repeats && is_due;
}

static bool has_numbers(const ob_trial *trial) {
  for (size_t i = 0; i < trial->call.output_count; i++)
    for (size_t at = 0; trial->actual[i].data && at < ob_array_count(&trial->actual[i]); at++)
      if (isfinite(ob_array_real(&trial->actual[i], at))) return true;
  return false;
}

static void weigh(ob_ledger *ledger, ob_trial *trial, size_t sample, bool is_doubtful,
                  ob_arena *arena) {
  if (!ledger->hypotheses) draw_up_hypotheses(ledger, trial, arena);
  ob_outcome outcome = ob_trial_definition(trial);
  ob_fit best =
      outcome.match.wrong_shape ? OB_FIT_NONE : test_all(ledger, trial, STAGE_RULES, outcome.fit);
  bool needs_spread = outcome.fit == OB_FIT_NONE && best != OB_FIT_BITS &&
                      (!trial->is_local || ob_is_printed(&trial->printing));
  if (needs_spread && !outcome.match.wrong_shape) {
    outcome = ob_trial_spread(trial, NULL);
    best = better(best, outcome.fit);
  }
  if (best == OB_FIT_NONE && !outcome.match.wrong_shape)
    best = test_all(ledger, trial, STAGE_PRECISIONS, best);
  bool is_suspect = best == OB_FIT_NONE;
  if (is_suspect && !outcome.match.wrong_shape)
    best = test_all(ledger, trial, STAGE_ENVELOPES, best);

  ob_hypothesis *definition = &ledger->hypotheses[0];
  if (outcome.fit < definition->fit) definition->fit = outcome.fit;
  ledger->has_ties |= outcome.is_tie;
  if (outcome.is_tie) outcome.match.used = outcome.match.max_error = 0;
  ob_match_add(&ledger->total, &outcome.match);
  for (size_t i = 0; i < trial->call.output_count; i++)
    if (trial->actual[i].data) ledger->values += ob_array_count(&trial->actual[i]);

  bool repeats = repeats_itself(ledger, trial);
  bool is_wild =
      trial->has_wild_samples &&
      (best == OB_FIT_NONE ? !trial->is_local : !outcome.match.checked && has_numbers(trial));
  if (best == OB_FIT_VACUOUS)
    skip(ledger, "rounding alone could move the result so far that a match proves nothing", arena);
  else if (best == OB_FIT_NONE && is_doubtful && !is_wild)
    skip(ledger,
         "the result depends on state that was not captured, and is not what a run from the start "
         "gives",
         arena);
  else
    ledger->samples++;
  ledger->wild_samples += is_wild;
  if (!is_suspect || is_doubtful || is_wild) return;
  ledger->suspect_samples++;
  ledger->faulty_samples += best == OB_FIT_NONE;
  ledger->stale_samples += repeats;
  keep_evidence(ledger, trial, &outcome, sample, arena);
}

// The head's result that did worst on this sample; NULL if the vendor's judge has none of them.
static const ob_layer *worst_layer(const ob_ledger *ledger, const ob_trial *trial) {
  const ob_layer *worst = NULL;
  for (size_t i = 0; i < trial->call.output_count; i++) {
    const ob_layer *layer = ledger->vendor->layers[trial->call.node->outputs[i]];
    if (layer && (!worst || layer->latest.status > worst->latest.status)) worst = layer;
  }
  return worst;
}

static void take_ruling(ob_ledger *ledger, const ob_trial *trial, const ob_layer *layer,
                        size_t sample, ob_arena *arena) {
  const ob_ruling *ruling = &layer->latest;
  if (!ledger->layer) {
    ledger->hypotheses = OB_NEW(arena, ob_hypothesis, ledger->hypothesis_count = 1);
    *ledger->hypotheses = (ob_hypothesis){ob_rule_definition.name, ob_rule_definition.phrase,
                                          .choice = {&ob_rule_definition},
                                          .profiles = OB_PLAIN_ORACLE, .fit = OB_FIT_BITS};
  }
  if (!ledger->layer || layer->closest.status > ledger->layer->closest.status)
    ledger->layer = layer;
  if (ruling->status != OB_STATUS_EXACT) ledger->hypotheses->fit = OB_FIT_BOUND;
  ob_match_add(&ledger->total, &(ob_match){.checked = ruling->tally.checked,
                                           .max_error = ruling->tally.error,
                                           .used = ruling->tally.used});
  ledger->values += ob_array_count(&trial->values[layer->tensor]);
  bool repeats = repeats_itself(ledger, trial), is_fault = ruling->status == OB_STATUS_FAULT;
  if (ruling->doubt)
    skip(ledger, ruling->doubt, arena);
  else
    ledger->samples++;
  if (!is_fault && (!ruling->is_rough || ledger->faulty_samples)) return;
  bool is_worst = !ledger->suspect_samples++ || (is_fault && !ledger->faulty_samples) ||
                  ruling->error.outside > ledger->worst.outside;
  ledger->faulty_samples += is_fault;
  ledger->stale_samples += repeats;
  if (!ledger->keeps_no_exhibits) ob_exhibits_add(&ledger->exhibits, trial, is_worst);
  if (!is_worst) return;
  ledger->worst = ruling->error;
  ledger->worst.description = ob_arena_format(arena, "%s", ruling->error.description);
  ledger->worst.sample = sample;
  ledger->worst.tensor = layer->tensor;
}

static bool has_right_shapes(const ob_trial *trial) {
  for (size_t i = 0; i < trial->call.output_count; i++)
    if (trial->actual[i].data &&
        !ob_shape_equal(&trial->actual[i].shape, &trial->expected[i].array.shape))
      return false;
  return true;
}

// A layer that the tool left in float is judged as floats are, if that passes its first sample.
static bool stays_float(const ob_ledger *ledger, ob_trial *trial, const ob_layer *layer) {
  if (ledger->samples || !ledger->vendor->lattices[layer->tensor].is_float)
    return ledger->hypotheses && !ledger->layer;
  ob_ledger floats = *ledger;
  floats.keeps_no_exhibits = true;
  weigh(&floats, trial, 0, false, &trial->arena);
  return ob_ledger_status(&floats) <= OB_STATUS_ROUNDING;
}

static void weigh_quantized(ob_ledger *ledger, ob_trial *trial, size_t sample, bool is_doubtful,
                            ob_arena *arena) {
  const ob_layer *layer = worst_layer(ledger, trial);
  if (!layer) {
    bool is_first = !ledger->unchecked_samples;
    bool may_round = !trial->is_local || trial->expected[0].reals;
    weigh(ledger, trial, sample, is_doubtful || may_round, arena);
    if (is_first && ledger->unchecked_samples && !is_doubtful)
      ledger->unchecked_reason = "the result is not the float model's, and the dump does not show "
                                 "how the vendor's tool has quantised these ops";
  } else if (!has_right_shapes(trial) || stays_float(ledger, trial, layer)) {
    weigh(ledger, trial, sample, is_doubtful, arena);
  } else {
    take_ruling(ledger, trial, layer, sample, arena);
  }
}

void ob_ledger_try(ob_ledger *ledger, ob_trial *trial, ob_array *actual, size_t sample,
                   bool is_doubtful, ob_arena *arena) {
  trial->may_be_lean = !ledger->vendor && !ledger->suspect_samples;
  ob_error *error = ob_trial_begin(trial);
  if (error) {
    ledger->is_refused |= !ledger->unchecked_samples;
    ledger->lacks_op |= error->code == OB_ERROR_UNSUPPORTED;
    skip(ledger, error->message, arena);
    ob_error_destroy(error);
  } else {
    for (size_t i = 0; i < trial->call.output_count; i++)
      if (actual[i].data) ob_adopt_shape(&actual[i], &trial->expected[i].array.shape);
    trial->actual = actual;
    (ledger->vendor ? weigh_quantized : weigh)(ledger, trial, sample, is_doubtful, arena);
  }
  ob_trial_end(trial);
}

ob_status ob_ledger_status(const ob_ledger *ledger) {
  if (ledger->faulty_samples) return OB_STATUS_FAULT;
  if (ledger->unchecked_samples || ledger->wild_samples == ledger->samples ||
      (ledger->values && !ledger->total.checked))
    return OB_STATUS_UNCHECKED;
  return ledger->hypotheses[0].fit == OB_FIT_BITS ? OB_STATUS_EXACT : OB_STATUS_ROUNDING;
}

unsigned ob_ledger_profiles(const ob_ledger *ledger) {
  unsigned profiles = 0;
  for (size_t i = 0; i < ledger->hypothesis_count; i++)
    if (ledger->hypotheses[i].fit == OB_FIT_BITS) profiles |= ledger->hypotheses[i].profiles;
  return profiles;
}

const ob_hypothesis *ob_ledger_way_of(const ob_ledger *ledger, const ob_profile *profile) {
  for (size_t i = 0; i < ledger->hypothesis_count; i++)
    if (ledger->hypotheses[i].profiles & ob_profile_bit(profile)) return &ledger->hypotheses[i];
  return NULL;
}

const ob_hypothesis *ob_ledger_explain(const ob_ledger *ledger, const ob_profile *preferred) {
  const ob_hypothesis *usual = ob_ledger_way_of(ledger, preferred);
  if (!usual || usual->fit == OB_FIT_BITS) return usual;
  for (size_t i = 0; i < ledger->hypothesis_count; i++)
    if (ledger->hypotheses[i].fit == OB_FIT_BITS) return &ledger->hypotheses[i];
  if (usual->fit == OB_FIT_BOUND) return usual;
  if (ledger->hypotheses[0].fit == OB_FIT_BOUND) return &ledger->hypotheses[0];
  for (size_t i = 0; i < ledger->hypothesis_count; i++) {
    const ob_hypothesis *hypothesis = &ledger->hypotheses[i];
    if (hypothesis->fit == OB_FIT_BOUND && hypothesis->was_tested) return hypothesis;
  }
  return NULL;
}
