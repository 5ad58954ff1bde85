#include "analysis/trial.h"

#include <assert.h>
#include <math.h>

#include "analysis/trial_parts.h"
#include "analysis/values.h"

// A lean result undercounts the values that tell something, which matters only when they are few.
enum { FEWEST_LEAN_VALUES = 16 };

// Notes what a node of the unit offers. Returns whether it rounds at all.
static bool take_stock(ob_trial *trial, const ob_call *call) {
  for (size_t i = 0; i < call->offer_count; i++) {
    size_t at = 0;
    while (at < trial->rule_count && trial->rules[at] != call->offers[i].rule) at++;
    if (at == trial->rule_count && at < OB_MAX_TRIAL_RULES)
      trial->rules[trial->rule_count++] = call->offers[i].rule;
  }
  assert(ob_profile_count <= OB_MAX_PROFILES);
  for (size_t i = 0; i < ob_profile_count; i++) {
    const ob_rule *rule = ob_call_choose(call, (ob_choice){NULL, &ob_profiles[i]});
    trial->ways[i].is_special |= rule != &ob_rule_definition || call->node->callee_count;
    uint64_t own = call->node->callee_count ? i : (uintptr_t)rule;
    trial->ways[i].rules = (trial->ways[i].rules ^ own) * UINT64_C(0x9e3779b97f4a7c15) + 1;
  }
  for (size_t i = 0; i < call->input_count; i++)
    if (call->inputs[i].tensor) {
      bool is_wild = ob_has_non_finite(&call->inputs[i].array);
      trial->has_wild_inputs |= is_wild;
      trial->has_wild_samples |= is_wild && !call->inputs[i].tensor->data;
    }
  bool rounds = call->offer_count || (call->op->flags & OB_OP_COMPOSITE), quantised = false;
  for (size_t i = 0; i < call->output_count; i++) {
    rounds |= call->outputs[i].reals || call->outputs[i].lean;
    quantised |= call->outputs[i].tensor->quant.count > 0;
  }
  // Among several ops, sums and their requantisation are the usual source.
  bool is_settled = !trial->is_local &&
                    (trial->cause == OB_REQUANT_ROUNDING || trial->cause == OB_ACCUMULATION_ORDER);
  if ((rounds || trial->is_local) && !is_settled)
    trial->cause =
        quantised && call->cause == OB_ACCUMULATION_ORDER ? OB_REQUANT_ROUNDING : call->cause;
  return rounds;
}

static ob_error *define_unit(ob_rerun *rerun) {
  ob_trial *trial = rerun->trial;
  size_t head = trial->unit->node_count - 1;
  for (size_t member = 0; member < head; member++) {
    ob_arena scratch = {0};
    ob_call call = {.arena = &scratch, .may_be_lean = true};
    ob_result *results = NULL;
    ob_error *error = ob_rerun_compute(rerun, member, (ob_choice){0}, &call, &results);
    if (!error && take_stock(trial, &call)) trial->is_local = false;
    for (size_t i = 0; !error && i < call.output_count; i++)
      trial->values[call.node->outputs[i]] = ob_array_copy(&trial->arena, &results[i].array);
    ob_arena_clear(&scratch);
    OB_TRY(error);
  }
  trial->call = (ob_call){.arena = &trial->arena,
                          .wants_bounds = true,
                          .may_be_lean = trial->may_be_lean && trial->is_local};
  OB_TRY(ob_rerun_compute(rerun, head, (ob_choice){0}, &trial->call, &trial->expected));
  take_stock(trial, &trial->call);
  if (trial->call.op->flags & OB_OP_COMPOSITE) trial->is_local = false;
  return NULL;
}

ob_error *ob_trial_begin(ob_trial *trial) {
  trial->is_local = true;
  trial->fits_lean = false;
  ob_rerun rerun = ob_rerun_begin(trial);
  ob_error *error = define_unit(&rerun);
  ob_rerun_end(&rerun);
  trial->call.machine = NULL; // the rules of a local unit need none
  return error;
}

void ob_trial_end(ob_trial *trial) {
  ob_arena_clear(&trial->arena);
}

static bool accepts(const ob_trial *trial, const ob_call *call) {
  for (size_t i = 0; i < call->output_count; i++)
    if (!trial->actual[i].data) return false;
  return call->op->accepts && call->op->accepts(call, trial->actual);
}

ob_outcome ob_trial_compare(ob_trial *trial, const ob_call *call, const ob_result *results,
                            ob_tolerance tolerance, double *const *spreads) {
  ob_outcome outcome = {0};
  double worst = -1;
  tolerance.has_wild_inputs = trial->has_wild_inputs;
  for (size_t i = 0; i < call->output_count; i++) {
    if (!trial->actual[i].data) continue;
    tolerance.spread = spreads ? spreads[i] : NULL;
    ob_match match = ob_result_match(&results[i], &tolerance, &trial->actual[i]);
    ob_match_add(&outcome.match, &match);
    double badness = match.wrong_shape ? INFINITY : (double)match.outside;
    if (badness <= worst) continue;
    worst = badness;
    outcome.worst_output = i;
    outcome.worst_tolerance = tolerance;
  }
  trial->used = outcome.match.used;
  if (outcome.match.wrong_shape) {
    // A tie can also change how many results a selection has.
    if (!(call->op->flags & OB_OP_DATA_SHAPED) || !accepts(trial, call)) return outcome;
    return (ob_outcome){OB_FIT_BOUND, {.checked = 1, .differing = 1}, .is_tie = true};
  }
  if (outcome.match.outside) {
    outcome.is_tie = accepts(trial, call);
    outcome.fit = outcome.is_tie ? OB_FIT_BOUND : OB_FIT_NONE;
  } else {
    // An op's own bound is what its operands allow, however wide. A widened one must earn it.
    bool is_empty = outcome.match.is_vacuous && (spreads || tolerance.arithmetic);
    outcome.fit = !outcome.match.differing ? OB_FIT_BITS : is_empty ? OB_FIT_VACUOUS : OB_FIT_BOUND;
  }
  return outcome;
}

// Only what plainly fits is taken on a lean result's word.
static bool fits_lean(const ob_trial *trial, ob_match *out_match) {
  const ob_lean *lean = trial->expected[0].lean;
  return trial->call.output_count == 1 && lean && trial->actual[0].data &&
         lean->match(lean, &trial->actual[0], out_match) && !out_match->wrong_shape &&
         !out_match->outside && out_match->informative >= FEWEST_LEAN_VALUES;
}

static bool is_lean(const ob_trial *trial) {
  for (size_t i = 0; i < trial->call.output_count; i++)
    if (trial->expected[i].lean) return true;
  return false;
}

ob_outcome ob_trial_definition(ob_trial *trial) {
  if (is_lean(trial)) {
    ob_match match;
    trial->fits_lean = fits_lean(trial, &match);
    if (trial->fits_lean) {
      trial->used = match.used;
      return (ob_outcome){match.differing ? OB_FIT_BOUND : OB_FIT_BITS, match};
    }
    trial->may_be_lean = false;
    ob_error *error = ob_trial_begin(trial);
    assert(!error); // it is the same computation
    ob_error_destroy(error);
  }
  return ob_trial_compare(trial, &trial->call, trial->expected, (ob_tolerance){0}, NULL);
}

// Most rules fail or fit on their bytes alone, which is much quicker to see than a bound.
static ob_fit fit_of(ob_trial *trial, const ob_rule *rule, const ob_call *call,
                     const ob_result *results) {
  bool equal = true, is_sharp = !call->op->accepts;
  for (size_t i = 0; i < call->output_count; i++) {
    if (!trial->actual[i].data) continue;
    equal &= ob_array_equal(&results[i].array, &trial->actual[i]);
    is_sharp &=
        !results[i].reals && !results[i].slack && !ob_dtype_is_float(results[i].array.dtype);
  }
  if (equal || is_sharp) return equal ? OB_FIT_BITS : OB_FIT_NONE;
  ob_outcome outcome = ob_trial_compare(trial, call, results, (ob_tolerance){0}, NULL);
  bool is_empty =
      rule && rule->is_envelope && outcome.fit == OB_FIT_BOUND && outcome.match.is_vacuous;
  return is_empty ? OB_FIT_VACUOUS : outcome.fit;
}

static ob_answer ask_lean(const ob_trial *trial, ob_choice choice) {
  if (!trial->fits_lean || !trial->is_local || trial->call.op->accepts) return OB_ANSWER_UNKNOWN;
  const ob_lean *lean = trial->expected[0].lean;
  return lean->is_given_by(lean, ob_call_choose(&trial->call, choice), &trial->actual[0]);
}

static ob_fit try_choice(ob_trial *trial, ob_choice choice) {
  ob_answer answer = ask_lean(trial, choice);
  if (answer != OB_ANSWER_UNKNOWN) return answer == OB_ANSWER_YES ? OB_FIT_BITS : OB_FIT_NONE;
  ob_rerun rerun = ob_rerun_begin(trial);
  ob_call call = {.arena = &rerun.arena, .wants_bounds = true};
  ob_result *results = NULL;
  ob_error *error;
  if (trial->is_local) {
    call = trial->call;
    error = ob_call_results(&call, ob_call_choose(&call, choice), &rerun.arena, &results);
  } else {
    size_t head = trial->unit->node_count - 1;
    error = ob_rerun_steps(&rerun, head, choice, NULL);
    if (!error) error = ob_rerun_compute(&rerun, head, choice, &call, &results);
  }
  ob_fit fit = error ? OB_FIT_NONE : fit_of(trial, choice.rule, &call, results);
  ob_error_destroy(error);
  ob_rerun_end(&rerun);
  return fit;
}

ob_fit ob_trial_choice(ob_trial *trial, ob_choice choice) {
  if (choice.rule || !choice.profile) return try_choice(trial, choice);
  ob_way *way = trial->ways;
  while (way->rules != trial->ways[choice.profile - ob_profiles].rules) way++;
  if (!way->is_tried) {
    way->fit = try_choice(trial, choice);
    way->used = trial->used;
    way->is_tried = true;
  }
  trial->used = way->used;
  return way->fit;
}
