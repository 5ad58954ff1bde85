// A bound for a unit that rounds more than once: how far runs with jitter move its result.
#include <math.h>

#include "analysis/trial_parts.h"

// A first few runs settle most units; a unit is only blamed after all of them.
enum { FIRST_SPREAD_RUNS = 6, MOST_SPREAD_RUNS = 24 };

// The runs move values as far as any backend may, but a few of them don't reach the extremes.
static const double SPREAD_MARGIN = 3;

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
  ob_rerun rerun = ob_rerun_begin(trial);
  ob_random jitter = {run};
  // Real rounding can lean one way, and then it does not average out as independent errors do.
  int lean = run == 0 ? 1 : run == 1 ? -1 : 0;
  ob_machine_set_jitter(rerun.machine, precision, lean);
  if (ob_is_printed(&trial->printing)) unprint_inputs(&rerun, lean, &jitter);
  ob_error *error = ob_rerun_steps(&rerun, trial->unit->node_count, (ob_choice){0}, &jitter);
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
  ob_rerun_end(&rerun);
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
    outcome = ob_trial_compare(trial, &trial->call, trial->expected,
                               (ob_tolerance){precision, precision}, spreads);
    // So gross a miss is the declared format's to explain, and its spread comes next.
    if (trial->declared && !precision && counted >= FIRST_SPREAD_RUNS &&
        outcome.match.outside > outcome.match.checked / 2)
      break;
  }
  // Rounding alone changes the shapes, so no run shows how far it can move the values.
  if (outcome.fit == OB_FIT_NONE && counted < FIRST_SPREAD_RUNS) outcome.fit = OB_FIT_VACUOUS;
  return outcome;
}
