// From suspects to findings. One loss can hide another, so all cures are applied together and each
// is then left out in turn: what that costs is the suspect's own harm.
#include <math.h>

#include "analysis/quant/suspects.h"

enum { FEWEST_SUSPECTS = 4, MOST_SUSPECTS = 48, WANTED_SAMPLES = 4 };

// A fault doubles the outputs' noise, or quadruples it where they are good all the same. It is a
// fair share of the noise that they have now, or else it ruins its own layer.
static const double FAULT_DB = 3, GRAVE_DB = 6, GOOD_DB = 30, AMPLE_DB = 45;
static const double LEAST_SHARE = 0.1, RUINED_DB = 15;
static const double NOTE_DB = 1, FAINT_DB = 0.2;

enum { UNCHANGED, ALL_CURED, FIRST_LEFT_OUT };

typedef struct ob_harm {
  double gain;  // of the cure, with the others in place
  double share; // of the noise with no cure
  double spoilt_sqnr;
} ob_harm;

static ob_harm harm_of(const ob_study *study, const ob_plan *plans, size_t index, size_t layer) {
  // What comes after the scores shows only in the outputs themselves.
  bool is_final = true;
  for (size_t g = 0; g < study->score_count; g++)
    is_final &= study->layer_of[study->gauges[g].pair.tensor] < (int32_t)layer;
  double now = ob_plan_noise(study, &plans[UNCHANGED], is_final);
  double cured = ob_plan_noise(study, &plans[ALL_CURED], is_final);
  double spoilt = ob_plan_noise(study, &plans[FIRST_LEFT_OUT + index], is_final);
  return (ob_harm){ob_noise_gain(spoilt, cured), now > 0 ? (spoilt - cured) / now : 0,
                   ob_decibels(1, spoilt)};
}

static bool is_fault(const ob_suspect *suspect, const ob_harm *harm) {
  return harm->gain >= (harm->spoilt_sqnr < GOOD_DB ? FAULT_DB : GRAVE_DB) &&
         harm->spoilt_sqnr < AMPLE_DB && (harm->share >= LEAST_SHARE || suspect->sqnr < RUINED_DB);
}

static void report(ob_study *study, const ob_suspect *suspect, const ob_harm *harm, bool is_grave,
                   bool has_company) {
  const ob_layer *layer = &study->layers[suspect->cure.layer];
  // Ranges are calibrated for real data, so generated inputs can't show that one is wrong.
  bool is_unsure = suspect->loss != OB_LOSS_WEIGHTS && !study->options->samples.input_count;
  study->has_doubt |= is_grave && is_unsure;
  ob_quant_finding *found =
      ob_study_add_finding(study, is_grave && !is_unsure ? OB_SEVERITY_FAULT : OB_SEVERITY_NOTE,
                           &ob_loss_causes[suspect->loss]);
  ob_finding *finding = &found->finding;
  ob_study_place_finding(study, layer, finding);
  finding->confidence = harm->gain >= NOTE_DB && !is_unsure ? OB_PROVEN : OB_LIKELY;
  finding->remedy = is_unsure ? "run again with real inputs (-i)" : suspect->remedy;
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s%s. ", is_unsure ? "on generated inputs, " : "", suspect->sign);
  if (isnan(harm->gain))
    ob_buffer_printf(&text, "No cure was tried");
  else
    ob_buffer_printf(&text, "%s gains %.1f dB at the outputs%s", suspect->tried, harm->gain,
                     has_company ? ", with the other cures in place" : "");
  finding->message = ob_buffer_finish(&text, study->report);
  found->figures[0] = (ob_figure){"gain_db", harm->gain};
  found->figures[1] =
      (ob_figure){"local_sqnr_db", ob_decibels(layer->sums.local.signal, layer->sums.local.noise)};
  for (size_t i = 0; i < OB_COUNT(suspect->figures); i++)
    found->figures[i + 2] = suspect->figures[i];
}

static ob_plan *plan_cures(ob_study *study, const ob_suspect *suspects, size_t count) {
  ob_plan *plans = OB_NEW(&study->arena, ob_plan, FIRST_LEFT_OUT + count);
  ob_treatment *twice = OB_NEW(&study->arena, ob_treatment, 2 * count);
  for (size_t i = 0; i < 2 * count; i++) twice[i] = suspects[i % count].cure;
  plans[ALL_CURED] = (ob_plan){twice, count};
  for (size_t i = 0; i < count; i++)
    plans[FIRST_LEFT_OUT + i] = (ob_plan){twice + i + 1, count - 1};
  return plans;
}

ob_error *ob_study_diagnose(ob_study *study) {
  size_t found;
  const ob_suspect *suspects = ob_suspects_find(study, &found);
  if (!found) return NULL;
  double cost = ob_trial_cost(study, 0), budget = ob_trials_budget(study);
  double fitting = budget / fmax(1, cost * fmin(WANTED_SAMPLES, (double)study->record->samples));
  size_t count = (size_t)fmin((double)found, fmin(MOST_SUSPECTS, fmax(FEWEST_SUSPECTS, fitting)));
  ob_plan *plans = plan_cures(study, suspects, count);
  OB_TRY(ob_trials_run(study, plans, FIRST_LEFT_OUT + count,
                       ob_trials_samples(study, cost * (double)(count + 2), budget)));

  ob_harm *harms = OB_NEW(&study->arena, ob_harm, found);
  bool has_fault = false;
  for (size_t i = 0; i < found; i++) {
    harms[i] = i < count ? harm_of(study, plans, i, suspects[i].cure.layer) : (ob_harm){NAN};
    has_fault |= is_fault(&suspects[i], &harms[i]);
  }
  // Many small losses can add up to a large one.
  double now = ob_plan_noise(study, &plans[UNCHANGED], false);
  bool is_joint = !has_fault && ob_decibels(1, now) < GOOD_DB &&
                  ob_noise_gain(now, ob_plan_noise(study, &plans[ALL_CURED], false)) >= GRAVE_DB;
  for (size_t i = 0; i < found; i++) {
    bool is_felt = harms[i].gain >= NOTE_DB && harms[i].spoilt_sqnr < AMPLE_DB;
    bool is_grave = is_fault(&suspects[i], &harms[i]) || (is_joint && is_felt);
    if (is_grave || is_felt || (suspects[i].sqnr < RUINED_DB && !(harms[i].gain < FAINT_DB)))
      report(study, &suspects[i], &harms[i], is_grave, count > 1);
  }
  return NULL;
}
