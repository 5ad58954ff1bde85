#include "analysis/attribution.h"

#include <string.h>

#include "analysis/pieces.h"
#include "analysis/replay.h"

// Replayed together. New rules void what is left of a batch, so it grows only while they hold.
enum { SMALLEST_BATCH = 2, LARGEST_BATCH = 64 };

// The rules found so far, and how many samples they reproduce.
typedef struct ob_attribution {
  ob_replay replays[OB_ROLES];
  ob_replayer replayers[OB_ROLES]; // without a machine for a side that has nothing to replay
  size_t reproduced[OB_ROLES], tried;
  size_t next, batch; // the place in the order of samples, and how many to take from there
} ob_attribution;

static void close_replayers(ob_attribution *attribution) {
  for (ob_role role = 0; role < OB_ROLES; role++) ob_replayer_close(&attribution->replayers[role]);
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
  close_replayers(attribution);
  attribution->tried = attribution->next = 0;
  attribution->batch = SMALLEST_BATCH;
  for (size_t i = 0; i < comparison->sample_count; i++)
    comparison->screened[i].is_unreproduced = false;
  for (ob_role role = 0; role < OB_ROLES; role++) {
    attribution->reproduced[role] = 0;
    if (attribution->replays[role].is_complete && comparison->sides[role].judge)
      attribution->replayers[role] =
          ob_replayer_open(comparison, attribution->replays[role].choices);
  }
  return true;
}

// Whether a replay of a judged sample would only repeat what the judge has computed: each op has
// given its every byte from the side's own inputs, and looking has changed nothing.
static bool judge_has_replayed(const ob_comparison *comparison, const ob_side *side) {
  if (!side->is_exposed || side->playback || side->pieces->first_error ||
      side->changed_by_looking || side->repeats_differ || comparison->folds ||
      comparison->has_state)
    return false;
  for (const ob_ledger *ledger = side->judge->ledgers;
       ledger < side->judge->ledgers + side->judge->ledger_count; ledger++)
    if (ledger->total.checked != ledger->values) return false;
  return true;
}

// Real replays come first, and must bear that out.
static bool can_trust_judges(const ob_comparison *comparison, const ob_attribution *attribution) {
  for (ob_role role = 0; role < OB_ROLES; role++)
    if (attribution->replayers[role].machine &&
        (!attribution->tried || attribution->reproduced[role] < attribution->tried ||
         !judge_has_replayed(comparison, &comparison->sides[role])))
      return false;
  return true;
}

static ob_error *replay_batch(ob_comparison *comparison, const size_t *ranking,
                              ob_sample_step *judge, ob_attribution *attribution) {
  ob_replayed batch[LARGEST_BATCH];
  size_t count = 0;
  bool trusts_judges = can_trust_judges(comparison, attribution);
  for (; count < attribution->batch && attribution->next < comparison->record->samples;
       attribution->next++) {
    size_t index = comparison->has_state ? attribution->next : ranking[attribution->next];
    if (!comparison->screened[index].is_compared) continue;
    if (!trusts_judges || !comparison->screened[index].is_judged) {
      batch[count++] = (ob_replayed){index};
      continue;
    }
    attribution->tried++;
    for (ob_role role = 0; role < OB_ROLES; role++)
      attribution->reproduced[role] += attribution->replayers[role].machine != NULL;
  }
  if (attribution->batch < LARGEST_BATCH) attribution->batch *= 2;
  OB_TRY(ob_replay_samples(comparison, attribution->replayers, batch, count));
  for (const ob_replayed *replayed = batch; replayed < batch + count && !comparison->failure;
       replayed++) {
    ob_screened *screened = &comparison->screened[replayed->index];
    attribution->tried++;
    for (ob_role role = 0; role < OB_ROLES; role++) {
      attribution->reproduced[role] += replayed->reproduces[role];
      screened->is_unreproduced |=
          attribution->replayers[role].machine && !replayed->reproduces[role];
    }
    if (!screened->is_unreproduced || screened->is_judged || comparison->has_state ||
        !ob_can_judge_more(comparison))
      continue;
    OB_TRY(ob_round_run(comparison, &(ob_round){&replayed->index, 1, 0, judge}));
    if (update_rules(comparison, attribution)) break;
  }
  return NULL;
}

ob_error *ob_attribute_samples(ob_comparison *comparison, const size_t *ranking,
                               ob_sample_step *judge) {
  ob_record *record = comparison->record;
  ob_attribution attribution = {0};
  update_rules(comparison, &attribution);
  ob_error *error = NULL;
  while (!error && attribution.next < record->samples && !comparison->failure &&
         (attribution.replayers[OB_ROLE_TARGET].machine ||
          attribution.replayers[OB_ROLE_REF].machine)) {
    comparison->options->progress("replaying", attribution.next, record->samples);
    error = replay_batch(comparison, ranking, judge, &attribution);
  }
  for (ob_role role = 0; role < OB_ROLES; role++) {
    record->sides[role].replayed = attribution.replayers[role].machine ? attribution.tried : 0;
    record->sides[role].reproduced = attribution.reproduced[role];
  }
  close_replayers(&attribution);
  return error;
}
