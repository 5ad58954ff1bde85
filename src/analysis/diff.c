// Decides which samples run and which are judged, and in what order.
#include "analysis/diff.h"

#include "analysis/alternatives.h"
#include "analysis/attribution.h"
#include "analysis/bisect.h"
#include "analysis/capture.h"
#include "analysis/conclusions.h"
#include "analysis/input_mismatch.h"
#include "analysis/record/playback.h"
#include "analysis/screen.h"
#include "analysis/shares.h"
#include "analysis/views/classes.h"
#include "analysis/views/views.h"

enum { ALWAYS_JUDGED = 32 };

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

// State ties a run to the ones before it, so such a model is judged from the start, in step with
// the screen. So is a set small enough to be judged whole.
static size_t judged_in_step(const ob_comparison *comparison) {
  size_t count = comparison->sample_count, budget = comparison->options->max_judged;
  return comparison->has_state || count <= smaller(ALWAYS_JUDGED, budget) ? smaller(count, budget)
                                                                          : 0;
}

static ob_error *run_sample(ob_comparison *comparison, size_t index, ob_sample_step *then) {
  return ob_round_run(comparison, &(ob_round){&index, 1, 0, then});
}

static void screen(ob_comparison *comparison, ob_sample *sample) {
  ob_screen_sample(comparison, sample);
  // A passing glitch would not come back on a second run, so a new outlier is judged at once.
  bool is_outlier =
      comparison->screened[sample->index].distance > 2 * comparison->furthest_judged &&
      !comparison->has_state && ob_can_judge_more(comparison);
  if (sample->index < judged_in_step(comparison) || is_outlier)
    ob_capture_and_judge(comparison, sample);
}

// For a sample that the screen has run before: judges it if it never was, or if it came out anew.
static void judge_again(ob_comparison *comparison, ob_sample *sample) {
  ob_screened *screened = &comparison->screened[sample->index];
  bool is_news = !screened->is_judged;
  for (ob_role role = 0; role < OB_ROLES; role++)
    if (ob_screen_hash(comparison, sample->outputs[role]) != screened->hashes[role])
      is_news = screened->came_out_anew = comparison->sides[role].repeats_differ = true;
  if (is_news) ob_capture_and_judge(comparison, sample);
}

// A second sample shows whether a wrong result follows the input, and backs up its cause.
static void judge_if_suspect(ob_comparison *comparison, ob_sample *sample) {
  ob_screen_watch(comparison, sample);
  bool is_suspect = false;
  for (ob_role role = 0; role < OB_ROLES; role++) {
    const ob_side *side = &comparison->sides[role];
    is_suspect |= side->shared || (side->judge && ob_judge_status(side->judge) == OB_STATUS_FAULT);
    for (size_t i = 0; i < comparison->graph->output_count; i++)
      is_suspect |= ob_screen_is_frozen(comparison, role, i);
  }
  if (is_suspect) ob_capture_and_judge(comparison, sample);
}

// A, B, A: outputs must follow the input, and the same input must give the same outputs again.
static ob_error *check_repeats(ob_comparison *comparison) {
  const ob_side *sides = comparison->sides;
  if (comparison->has_state || comparison->failure) return NULL;
  bool is_live = !sides[OB_ROLE_TARGET].dump && !sides[OB_ROLE_REF].dump;
  if (comparison->sample_count == 1 && is_live && ob_sample_can_invent(comparison))
    OB_TRY(run_sample(comparison, 1, judge_if_suspect));
  size_t first_judged = 0;
  while (first_judged + 1 < comparison->sample_count &&
         !comparison->screened[first_judged].is_judged)
    first_judged++;
  return run_sample(comparison, first_judged, judge_again);
}

// Finds the ops that fail, and judges the others without them.
static ob_error *trace_failure(ob_comparison *comparison) {
  ob_side *side = &comparison->sides[comparison->failed_side];
  ob_sample sample;
  ob_error *error = ob_sample_read(
      comparison, comparison->failed_sample == SIZE_MAX ? 0 : comparison->failed_sample, &sample);
  if (!error) error = ob_sample_check(comparison, &sample);
  if (!error) error = ob_bisect_failure(comparison, side, &sample);
  if (!error && !side->is_prepared && side->culprit.node_count) {
    error = ob_sample_run(comparison, &sample);
    if (!error) ob_capture_and_judge(comparison, &sample);
  }
  ob_arena_clear(&sample.arena);
  return error;
}

static ob_error *judge_worst(ob_comparison *comparison, const size_t *ranking) {
  size_t most = smaller(comparison->record->samples, ALWAYS_JUDGED), count = 0;
  for (size_t judged = comparison->record->samples_judged;
       count < most && judged < comparison->options->max_judged; count++)
    judged += !comparison->screened[ranking[count]].is_judged;
  return ob_round_run(comparison, &(ob_round){ranking, count, count, judge_again});
}

static ob_error *investigate(ob_comparison *comparison) {
  ob_screen_begin(comparison);
  OB_TRY(ob_round_run(
      comparison, &(ob_round){NULL, comparison->sample_count, judged_in_step(comparison), screen}));
  const size_t *ranking = ob_screen_ranking(comparison);
  if (!judged_in_step(comparison)) OB_TRY(judge_worst(comparison, ranking));
  OB_TRY(check_repeats(comparison));

  OB_TRY(ob_attribute_samples(comparison, ranking, judge_again));

  if (comparison->failure) OB_TRY(trace_failure(comparison));
  OB_TRY(ob_find_input_mismatches(comparison));
  ob_conclude(comparison);
  OB_TRY(ob_measure_shares(comparison, ranking));
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++)
    if (side->playback) OB_TRY(ob_playback_finish(comparison, side));
  return comparison->record->verdict == OB_VERDICT_ROUNDING ? ob_weigh_alternatives(comparison)
                                                            : NULL;
}

// Cut models may fail without ending the diagnosis, but a lost link or a killed runner voids it.
static ob_error *check_interruptions(const ob_comparison *comparison, ob_error *error) {
  for (ob_role role = 0; role < OB_ROLES; role++) {
    ob_error *interruption = ob_backend_interruption(&comparison->sides[role].spec);
    if (!interruption) continue;
    ob_error_destroy(error);
    return interruption;
  }
  return error;
}

ob_error *ob_diff(const ob_diff_options *options, ob_arena *arena, ob_record *out_record) {
  *out_record = (ob_record){.model = options->model};
  ob_comparison comparison = {options, arena, out_record};
  ob_error *error = ob_comparison_open(&comparison);
  ob_classes *classes = NULL;
  if (!error) error = ob_classes_open(&comparison, &classes);
  if (!error) error = investigate(&comparison);
  if (!error) ob_classes_name_flips(classes, out_record);
  if (!error && options->views) error = ob_views_add_diff(options->views, &comparison);
  error = check_interruptions(&comparison, error);
  options->progress(NULL, 0, 0);
  ob_comparison_close(&comparison);
  return error;
}
