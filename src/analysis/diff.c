// Decides which samples run and which are judged, and in what order.
#include "analysis/diff.h"

#include <string.h>

#include "analysis/alternatives.h"
#include "analysis/bisect.h"
#include "analysis/capture.h"
#include "analysis/conclusions.h"
#include "analysis/input_mismatch.h"
#include "analysis/record/playback.h"
#include "analysis/replay.h"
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

static bool has_budget(const ob_comparison *comparison) {
  return comparison->record->samples_judged < comparison->options->max_judged;
}

typedef void ob_sample_step(ob_comparison *comparison, ob_sample *sample);

static ob_error *run_sample(ob_comparison *comparison, size_t index, ob_sample_step *then) {
  if (comparison->failure) return NULL;
  ob_sample sample;
  ob_error *error = ob_sample_read(comparison, index, &sample);
  if (!error) error = ob_sample_run(comparison, &sample);
  if (!error && !comparison->failure) then(comparison, &sample);
  ob_arena_clear(&sample.arena);
  return error;
}

static void screen(ob_comparison *comparison, ob_sample *sample) {
  ob_screen_sample(comparison, sample);
  // A passing glitch would not come back on a second run, so a new outlier is judged at once.
  bool is_outlier =
      comparison->screened[sample->index].distance > 2 * comparison->furthest_judged &&
      !comparison->has_state && has_budget(comparison);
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

// The rules found so far, and how many samples they reproduce.
typedef struct ob_attribution {
  ob_replay replays[OB_ROLES];
  ob_machine *machines[OB_ROLES]; // NULL for a side that has nothing to replay
  size_t reproduced[OB_ROLES], tried;
} ob_attribution;

static void stop_machines(ob_attribution *attribution) {
  for (ob_role role = 0; role < OB_ROLES; role++) {
    ob_machine_destroy(attribution->machines[role]);
    attribution->machines[role] = NULL;
  }
}

// Takes up the judges' latest rules. If they are new, every sample must be replayed again.
static bool update_rules(const ob_comparison *comparison, ob_attribution *attribution) {
  bool changed = false;
  for (ob_role role = 0; role < OB_ROLES; role++) {
    ob_replay replay = ob_replay_plan(comparison, &comparison->sides[role]),
              *old = &attribution->replays[role];
    if (old->choices && old->is_complete == replay.is_complete &&
        memcmp(old->choices, replay.choices,
               comparison->graph->node_count * sizeof *replay.choices) == 0)
      continue;
    *old = replay;
    changed = true;
  }
  if (!changed) return false;
  stop_machines(attribution);
  attribution->tried = 0;
  for (size_t i = 0; i < comparison->sample_count; i++)
    comparison->screened[i].is_unreproduced = false;
  for (ob_role role = 0; role < OB_ROLES; role++) {
    attribution->reproduced[role] = 0;
    if (attribution->replays[role].is_complete && comparison->sides[role].judge)
      attribution->machines[role] =
          ob_replay_machine(comparison, attribution->replays[role].choices);
  }
  return true;
}

static ob_error *replay_sample(ob_comparison *comparison, ob_attribution *attribution, size_t index,
                               bool *out_is_reproduced) {
  ob_sample sample;
  ob_error *error = ob_sample_read(comparison, index, &sample);
  *out_is_reproduced = true;
  for (ob_role role = 0; !error && role < OB_ROLES; role++) {
    if (!attribution->machines[role]) continue;
    bool reproduced = ob_replay_reproduces(comparison, attribution->machines[role], &sample, role);
    attribution->reproduced[role] += reproduced;
    *out_is_reproduced &= reproduced;
  }
  attribution->tried++;
  ob_arena_clear(&sample.arena);
  return error;
}

// Replays every sample, and judges those that the rules don't reproduce, while the budget lasts.
static ob_error *attribute(ob_comparison *comparison, const size_t *ranking,
                           ob_attribution *attribution) {
  ob_record *record = comparison->record;
  update_rules(comparison, attribution);
  for (size_t next = 0; next < record->samples && !comparison->failure;) {
    if (!attribution->machines[OB_ROLE_TARGET] && !attribution->machines[OB_ROLE_REF]) break;
    comparison->options->progress("replaying", next, record->samples);
    size_t index = comparison->has_state ? next : ranking[next];
    next++;
    bool is_reproduced;
    if (!comparison->screened[index].is_compared) continue;
    OB_TRY(replay_sample(comparison, attribution, index, &is_reproduced));
    comparison->screened[index].is_unreproduced = !is_reproduced;
    if (is_reproduced || comparison->screened[index].is_judged || comparison->has_state ||
        !has_budget(comparison))
      continue;
    OB_TRY(run_sample(comparison, index, judge_again));
    if (update_rules(comparison, attribution)) next = 0;
  }
  for (ob_role role = 0; role < OB_ROLES; role++) {
    record->sides[role].replayed = attribution->machines[role] ? attribution->tried : 0;
    record->sides[role].reproduced = attribution->reproduced[role];
  }
  return NULL;
}

static ob_error *judge_worst(ob_comparison *comparison, const size_t *ranking) {
  size_t count = smaller(comparison->record->samples, ALWAYS_JUDGED);
  for (size_t i = 0; i < count && has_budget(comparison); i++) {
    comparison->options->progress("judging", i, count);
    OB_TRY(run_sample(comparison, ranking[i], judge_again));
  }
  return NULL;
}

static ob_error *investigate(ob_comparison *comparison) {
  ob_screen_begin(comparison);
  for (size_t i = 0; i < comparison->sample_count && !comparison->failure; i++) {
    comparison->options->progress(i < judged_in_step(comparison) ? "judging" : "screening", i,
                                  comparison->sample_count);
    OB_TRY(run_sample(comparison, i, screen));
  }
  const size_t *ranking = ob_screen_ranking(comparison);
  if (!judged_in_step(comparison)) OB_TRY(judge_worst(comparison, ranking));
  OB_TRY(check_repeats(comparison));

  ob_attribution attribution = {0};
  ob_error *error = attribute(comparison, ranking, &attribution);
  stop_machines(&attribution);
  OB_TRY(error);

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
