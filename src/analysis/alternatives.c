#include "analysis/alternatives.h"

#include <string.h>

#include "analysis/replay.h"
#include "base/text.h"

enum { MOST_ADVICE = 2 * OB_ROLES + 1, FEWEST_SAMPLES = 8 };

// A prediction is only worth giving for a side that the oracle has shown it can imitate.
static const ob_profile *proven_profile(const ob_comparison *comparison, ob_role role) {
  const ob_side_record *side = &comparison->record->sides[role];
  return side->reproduced == side->replayed ? ob_profile_find(side->profile) : NULL;
}

static ob_error *count_differences(ob_comparison *comparison, const ob_profile *profile,
                                   ob_alternative *alternative) {
  size_t count = ob_replay_budget(comparison) + FEWEST_SAMPLES;
  if (count > comparison->record->samples) count = comparison->record->samples;
  comparison->options->progress(profile->name, 0, 0);
  ob_arena scratch = {0};
  ob_choice *choices = OB_NEW(&scratch, ob_choice, comparison->graph->node_count);
  for (size_t n = 0; n < comparison->graph->node_count; n++) choices[n].profile = profile;
  ob_replayed *samples = OB_NEW(&scratch, ob_replayed, count);
  for (size_t i = 0; i < count; i++) samples[i].index = i;
  ob_role other = ob_other_role(alternative->side);
  ob_replayer replayers[OB_ROLES] = {0};
  replayers[other] = ob_replayer_open(comparison, choices);
  ob_error *error = ob_replay_samples(comparison, replayers, samples, count);
  alternative->samples = count;
  for (size_t i = 0; i < count; i++)
    alternative->samples_differing += !samples[i].reproduces[other];
  ob_replayer_close(&replayers[other]);
  ob_arena_clear(&scratch);
  return error;
}

static size_t differing_now(const ob_comparison *comparison, size_t samples) {
  size_t count = 0;
  for (size_t i = 0; i < samples; i++) count += comparison->screened[i].differs;
  return count;
}

static void advise(ob_comparison *comparison, const char *line) {
  comparison->record->advice[comparison->record->advice_count++] = line;
}

static ob_error *weigh_side(ob_comparison *comparison, ob_role role, const ob_profile *current) {
  ob_record *record = comparison->record;
  const ob_alternative *best = NULL;
  for (const ob_profile *profile = ob_profiles; profile < ob_profiles + ob_profile_count;
       profile++) {
    if (profile == current || strcmp(profile->runtime, current->runtime) != 0) continue;
    ob_alternative *alternative = &record->alternatives[record->alternative_count++];
    *alternative = (ob_alternative){role, profile->name, profile->description, profile->selection};
    OB_TRY(count_differences(comparison, profile, alternative));
    if (!best || alternative->samples_differing < best->samples_differing) best = alternative;
  }
  if (!best) return NULL;
  const char *label = record->sides[role].label;
  if (best->samples_differing < differing_now(comparison, best->samples))
    advise(comparison,
           ob_arena_format(comparison->arena,
                           "in place of %s, %s (%s) would leave %zu of %s%zu sample%s differing",
                           label, best->description, best->selection, best->samples_differing,
                           best->samples < record->samples ? "the first " : "", best->samples,
                           ob_plural(best->samples)));
  else if (differing_now(comparison, best->samples))
    advise(comparison,
           ob_arena_format(comparison->arena,
                           "no other kernel choice or build flag of %s comes closer than %s",
                           current->runtime, label));
  return NULL;
}

static void extend_remedies(ob_comparison *comparison) {
  ob_record *record = comparison->record;
  ob_buffer joined = {0};
  for (size_t i = 0; i < record->advice_count; i++)
    ob_buffer_printf(&joined, "; %s", record->advice[i]);
  const char *advice = ob_buffer_finish(&joined, comparison->arena);
  for (size_t i = 0; i < record->finding_count; i++) {
    ob_finding *finding = &record->findings[i];
    if (finding->severity != OB_SEVERITY_ROUNDING) continue;
    if (!record->advice_count) advise(comparison, finding->remedy);
    finding->remedy = ob_arena_format(comparison->arena, "%s%s", finding->remedy, advice);
  }
}

ob_error *ob_weigh_alternatives(ob_comparison *comparison) {
  ob_record *record = comparison->record;
  record->advice = OB_NEW(comparison->arena, const char *, MOST_ADVICE);
  record->alternatives = OB_NEW(comparison->arena, ob_alternative, OB_ROLES * ob_profile_count);
  for (ob_role role = 0; role < OB_ROLES && record->samples_differing; role++) {
    const ob_profile *profile = proven_profile(comparison, role);
    const ob_side *other = &comparison->sides[ob_other_role(role)];
    // No runtime aims at the plain oracle's bytes.
    if (profile && (!other->spec.is_oracle || other->spec.profile))
      OB_TRY(weigh_side(comparison, role, profile));
  }
  for (int role = OB_ROLES; role-- > 0;) {
    const ob_profile *profile = proven_profile(comparison, role);
    if (!profile || comparison->sides[role].spec.is_oracle) continue;
    advise(comparison,
           ob_arena_format(comparison->arena, "to get %s's bytes on any PC: --on oracle:%s",
                           record->sides[role].label, profile->name));
    break;
  }
  extend_remedies(comparison);
  return NULL;
}
