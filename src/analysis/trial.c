#include "analysis/trial.h"

#include <assert.h>
#include <math.h>

#include "analysis/values.h"

// A first few runs settle most units; a unit is only blamed after all of them.
enum { FIRST_SPREAD_RUNS = 6, MOST_SPREAD_RUNS = 24 };

// A lean result undercounts the values that tell something, which matters only when they are few.
enum { FEWEST_LEAN_VALUES = 16 };

// The runs move values as far as any backend may, but a few of them don't reach the extremes.
static const double SPREAD_MARGIN = 3;

// One more computation of the unit, which leaves the trial's values and machine as they were.
typedef struct ob_rerun {
  ob_trial *trial;
  ob_machine *machine;
  ob_arena arena;
  ob_buffer replaced; // ob_replaced entries
} ob_rerun;

typedef struct ob_replaced {
  int32_t tensor;
  ob_array value;
} ob_replaced;

static const ob_node *node_at(const ob_trial *trial, size_t member) {
  return &ob_machine_model(trial->machine)->graphs[trial->graph].nodes[trial->unit->nodes[member]];
}

static void remember(ob_rerun *rerun, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tensors[i] == OB_ABSENT) continue;
    ob_replaced entry = {tensors[i], rerun->trial->values[tensors[i]]};
    ob_buffer_append(&rerun->replaced, &entry, sizeof entry);
  }
}

static ob_rerun rerun_begin(ob_trial *trial) {
  ob_rerun rerun = {trial, ob_machine_fork(trial->machine)};
  for (size_t i = 0; i < trial->unit->node_count; i++) {
    const ob_node *node = node_at(trial, i);
    remember(&rerun, node->inputs, node->input_count);
    remember(&rerun, node->outputs, node->output_count);
  }
  return rerun;
}

static void rerun_end(ob_rerun *rerun) {
  const ob_replaced *entries = (const ob_replaced *)rerun->replaced.data;
  for (size_t i = 0; i < rerun->replaced.size / sizeof *entries; i++)
    rerun->trial->values[entries[i].tensor] = entries[i].value;
  ob_buffer_clear(&rerun->replaced);
  ob_machine_destroy(rerun->machine);
  ob_arena_clear(&rerun->arena);
}

static ob_error *rerun_steps(ob_rerun *rerun, size_t count, ob_choice choice, ob_random *jitter) {
  const ob_trial *trial = rerun->trial;
  for (size_t i = 0; i < count; i++)
    OB_TRY(ob_machine_step(rerun->machine, trial->graph, (size_t)trial->unit->nodes[i], choice,
                           jitter, trial->values, &rerun->arena));
  return NULL;
}

static ob_error *compute_member(ob_rerun *rerun, size_t member, ob_choice choice, ob_call *call,
                                ob_result **out_results) {
  const ob_trial *trial = rerun->trial;
  OB_TRY(ob_machine_compute(rerun->machine, trial->graph, (size_t)trial->unit->nodes[member],
                            trial->values, choice.profile, call));
  return ob_call_results(call, ob_call_choose(call, choice), call->arena, out_results);
}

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
    ob_error *error = compute_member(rerun, member, (ob_choice){0}, &call, &results);
    if (!error && take_stock(trial, &call)) trial->is_local = false;
    for (size_t i = 0; !error && i < call.output_count; i++)
      trial->values[call.node->outputs[i]] = ob_array_copy(&trial->arena, &results[i].array);
    ob_arena_clear(&scratch);
    OB_TRY(error);
  }
  trial->call = (ob_call){.arena = &trial->arena,
                          .wants_bounds = true,
                          .may_be_lean = trial->may_be_lean && trial->is_local};
  OB_TRY(compute_member(rerun, head, (ob_choice){0}, &trial->call, &trial->expected));
  take_stock(trial, &trial->call);
  if (trial->call.op->flags & OB_OP_COMPOSITE) trial->is_local = false;
  return NULL;
}

ob_error *ob_trial_begin(ob_trial *trial) {
  trial->is_local = true;
  ob_rerun rerun = rerun_begin(trial);
  ob_error *error = define_unit(&rerun);
  rerun_end(&rerun);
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

// `spreads` is NULL, or has an array per output.
static ob_outcome compare(ob_trial *trial, const ob_call *call, const ob_result *results,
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
    if (fits_lean(trial, &match)) {
      trial->used = match.used;
      return (ob_outcome){match.differing ? OB_FIT_BOUND : OB_FIT_BITS, match};
    }
    trial->may_be_lean = false;
    ob_error *error = ob_trial_begin(trial);
    assert(!error); // it is the same computation
    ob_error_destroy(error);
  }
  return compare(trial, &trial->call, trial->expected, (ob_tolerance){0}, NULL);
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
  ob_outcome outcome = compare(trial, call, results, (ob_tolerance){0}, NULL);
  bool is_empty =
      rule && rule->is_envelope && outcome.fit == OB_FIT_BOUND && outcome.match.is_vacuous;
  return is_empty ? OB_FIT_VACUOUS : outcome.fit;
}

static ob_fit try_choice(ob_trial *trial, ob_choice choice) {
  ob_rerun rerun = rerun_begin(trial);
  ob_call call = {.arena = &rerun.arena, .wants_bounds = true};
  ob_result *results = NULL;
  ob_error *error;
  if (trial->is_local) {
    call = trial->call;
    error = ob_call_results(&call, ob_call_choose(&call, choice), &rerun.arena, &results);
  } else {
    size_t head = trial->unit->node_count - 1;
    error = rerun_steps(&rerun, head, choice, NULL);
    if (!error) error = compute_member(&rerun, head, choice, &call, &results);
  }
  ob_fit fit = error ? OB_FIT_NONE : fit_of(trial, choice.rule, &call, results);
  ob_error_destroy(error);
  rerun_end(&rerun);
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

// Moves the floats that the unit reads as far as printing may have.
static void unprint_inputs(ob_rerun *rerun, int lean, ob_random *random) {
  ob_trial *trial = rerun->trial;
  const ob_graph *graph = &ob_machine_model(trial->machine)->graphs[trial->graph];
  const ob_replaced *entries = (const ob_replaced *)rerun->replaced.data;
  for (size_t e = 0; e < rerun->replaced.size / sizeof *entries; e++) {
    const ob_array *given = &entries[e].value;
    if (!given->data || given->dtype != OB_FLOAT32 || graph->tensors[entries[e].tensor].data)
      continue;
    ob_array *moved = &trial->values[entries[e].tensor];
    *moved = ob_array_copy(&rerun->arena, given);
    for (size_t i = 0, count = ob_array_count(given); i < count; i++) {
      double value = ob_array_real(given, i);
      double way = lean ? lean : ob_random_bits(random) & 1 ? 1 : -1;
      ob_array_set_real(
          moved, i, value + way * (trial->printing.error + trial->printing.share * fabs(value)));
    }
  }
}

// Widens `deviations` by one run with jitter. A run that fails or changes a shape adds nothing.
static bool add_jittered_run(ob_trial *trial, const ob_float_format *precision, unsigned run,
                             double *const *deviations) {
  ob_rerun rerun = rerun_begin(trial);
  ob_random jitter = {run};
  // Real rounding can lean one way, and then it does not average out as independent errors do.
  int lean = run == 0 ? 1 : run == 1 ? -1 : 0;
  ob_machine_set_jitter(rerun.machine, precision, lean);
  if (ob_is_printed(&trial->printing)) unprint_inputs(&rerun, lean, &jitter);
  ob_error *error = rerun_steps(&rerun, trial->unit->node_count, (ob_choice){0}, &jitter);
  bool counts = !error;
  for (size_t i = 0; !error && i < trial->call.output_count; i++) {
    const ob_array *moved = &trial->values[trial->call.node->outputs[i]],
                   *nominal = &trial->expected[i].array;
    bool has_its_shape = ob_shape_equal(&moved->shape, &nominal->shape);
    counts &= has_its_shape;
    if (!has_its_shape) continue;
    for (size_t at = 0, count = ob_array_count(moved); at < count; at++) {
      double deviation = fabs(ob_array_real(moved, at) - ob_array_real(nominal, at));
      if (isfinite(deviation) && deviation > deviations[i][at]) deviations[i][at] = deviation;
    }
  }
  ob_error_destroy(error);
  rerun_end(&rerun);
  return counts;
}

// An element that happened to move little is still allowed what the others typically do. Floats of
// very different sizes can share a tensor, so for them that is a share of their own size.
static void spread_from(const double *deviations, const ob_array *nominal,
                        const ob_printing *printing, double *spread) {
  size_t count = ob_array_count(nominal);
  double moved = 0, size = 0;
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(nominal, i);
    moved += deviations[i] * deviations[i];
    if (isfinite(value)) size += value * value;
  }
  double typical = sqrt(moved / (double)(count ? count : 1));
  for (size_t i = 0; i < count; i++) {
    bool is_relative = ob_dtype_is_float(nominal->dtype) && deviations[i] > 0 && size > 0;
    double least =
        is_relative ? fmin(typical, sqrt(moved / size) * fabs(ob_array_real(nominal, i))) : typical;
    spread[i] = SPREAD_MARGIN * fmax(deviations[i], least);
    if (nominal->dtype == OB_FLOAT32 && ob_is_printed(printing))
      spread[i] += printing->error + printing->share * fabs(ob_array_real(nominal, i));
  }
}

ob_outcome ob_trial_spread(ob_trial *trial, const ob_float_format *precision) {
  size_t outputs = trial->call.output_count;
  double **deviations = OB_NEW(&trial->arena, double *, outputs),
         **spreads = OB_NEW(&trial->arena, double *, outputs);
  for (size_t i = 0; i < outputs; i++) {
    deviations[i] = OB_NEW(&trial->arena, double, ob_array_count(&trial->expected[i].array));
    spreads[i] = OB_NEW(&trial->arena, double, ob_array_count(&trial->expected[i].array));
  }
  ob_outcome outcome = {0};
  unsigned counted = 0;
  for (unsigned run = 0; outcome.fit == OB_FIT_NONE && run < MOST_SPREAD_RUNS;) {
    for (unsigned end = run ? MOST_SPREAD_RUNS : FIRST_SPREAD_RUNS; run < end; run++)
      counted += add_jittered_run(trial, precision, run, deviations);
    for (size_t i = 0; i < outputs; i++)
      spread_from(deviations[i], &trial->expected[i].array, &trial->printing, spreads[i]);
    outcome = compare(trial, &trial->call, trial->expected, (ob_tolerance){precision, precision},
                      spreads);
    // So gross a miss is the declared format's to explain, and its spread comes next.
    if (trial->declared && !precision && counted >= FIRST_SPREAD_RUNS &&
        outcome.match.outside > outcome.match.checked / 2)
      break;
  }
  // Rounding alone changes the shapes, so no run shows how far it can move the values.
  if (outcome.fit == OB_FIT_NONE && counted < FIRST_SPREAD_RUNS) outcome.fit = OB_FIT_VACUOUS;
  return outcome;
}

static ob_fit fit_with_rounded_operands(ob_trial *trial, const ob_precision *precision) {
  ob_rerun rerun = rerun_begin(trial);
  size_t head = trial->unit->node_count - 1;
  const ob_node *node = trial->call.node;
  bool in_range = true, has_floats = false;
  for (size_t i = 0; i < trial->call.input_count; i++) {
    int32_t tensor = ob_operand_tensor(node, i);
    if (tensor == OB_ABSENT) continue;
    ob_array *value = &trial->values[tensor];
    *value = trial->call.inputs[i].array;
    has_floats |= value->dtype == OB_FLOAT32;
    in_range &= ob_precision_round(precision->operands, &rerun.arena, value);
  }
  ob_fit fit = OB_FIT_NONE;
  if (in_range && has_floats) {
    ob_call call = {.arena = &rerun.arena, .wants_bounds = true};
    ob_result *results = NULL;
    ob_error *error = compute_member(&rerun, head, (ob_choice){0}, &call, &results);
    if (!error)
      fit = compare(trial, &call, results, (ob_tolerance){NULL, precision->result}, NULL).fit;
    ob_error_destroy(error);
  }
  rerun_end(&rerun);
  return fit;
}

// A file that keeps an op's result or a varying operand in a short format declares that format: a
// backend may compute in it, or hand the op more digits than the captured tensor has.
static bool file_declares(const ob_call *call, const ob_float_format *format) {
  bool found = false;
  for (size_t i = 0; i < call->output_count; i++)
    found |= ob_dtypes[call->outputs[i].tensor->dtype].format == format;
  for (size_t i = 0; i < call->input_count; i++) {
    const ob_tensor *tensor = call->inputs[i].tensor;
    found |= tensor && !tensor->data && ob_dtypes[tensor->dtype].format == format;
  }
  return found;
}

ob_fit ob_trial_precision(ob_trial *trial, const ob_precision *precision) {
  if (precision->needs_short_tensors && !file_declares(&trial->call, precision->arithmetic))
    return OB_FIT_NONE;
  const ob_float_format *declared =
      precision->needs_short_tensors ? precision->arithmetic : trial->declared;
  for (size_t i = 0; i < trial->call.output_count; i++)
    if (trial->actual[i].data &&
        !ob_precision_is_shown(precision, declared, &trial->expected[i].array, &trial->actual[i]))
      return OB_FIT_NONE;
  if (!trial->is_local)
    return precision->arithmetic ? ob_trial_spread(trial, precision->arithmetic).fit : OB_FIT_NONE;
  if (precision->operands) return fit_with_rounded_operands(trial, precision);
  ob_tolerance tolerance = {precision->arithmetic, precision->result};
  return compare(trial, &trial->call, trial->expected, tolerance, NULL).fit;
}
