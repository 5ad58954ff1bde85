#include "analysis/shares.h"

#include <string.h>

#include "analysis/replay.h"
#include "analysis/screen.h"

enum { MOST_SAMPLES = 64 };

// Findings that are swapped together have the same leader: the first of them.
static size_t *choose_leaders(const ob_record *record, size_t count, bool by_type, ob_arena *arena,
                              size_t *out_groups) {
  size_t *leaders = OB_NEW(arena, size_t, count);
  *out_groups = 0;
  for (size_t i = 0; i < count; i++) {
    leaders[i] = by_type ? 0 : i;
    while (strcmp(record->findings[leaders[i]].op, record->findings[i].op) != 0) leaders[i]++;
    *out_groups += leaders[i] == i;
  }
  return leaders;
}

typedef struct ob_swap {
  ob_comparison *comparison;
  ob_replay replays[OB_ROLES];
  const size_t *leaders;
  size_t finding_count;
} ob_swap;

static const ob_array *run_swapped(const ob_swap *swap, size_t leader, ob_sample *sample) {
  const ob_comparison *comparison = swap->comparison;
  ob_choice *choices = ob_arena_copy(&sample->arena, swap->replays[OB_ROLE_REF].choices,
                                     comparison->graph->node_count * sizeof *choices);
  for (size_t i = 0; i < swap->finding_count; i++) {
    const ob_finding *finding = &comparison->record->findings[i];
    for (size_t j = 0; swap->leaders[i] == leader && j < finding->op_count; j++)
      choices[finding->ops[j]] = swap->replays[OB_ROLE_TARGET].choices[finding->ops[j]];
  }
  ob_machine *machine = ob_replay_machine(comparison, choices);
  const ob_array *outputs = ob_replay_run(comparison, machine, sample);
  ob_machine_destroy(machine);
  return outputs;
}

static void try_sample(const ob_swap *swap, ob_sample *sample) {
  const ob_comparison *comparison = swap->comparison;
  const ob_array *base = run_swapped(swap, SIZE_MAX, sample);
  for (size_t i = 0; base && i < swap->finding_count; i++) {
    const ob_array *swapped = swap->leaders[i] == i ? run_swapped(swap, i, sample) : NULL;
    if (!swapped) continue;
    ob_effect *effect = &comparison->record->findings[i].effect;
    effect->samples_tried++;
    effect->samples_changed +=
        ob_screen_hash(comparison, swapped) != ob_screen_hash(comparison, base);
    effect->flips += ob_screen_flips(comparison, base, swapped);
  }
}

ob_error *ob_measure_shares(ob_comparison *comparison, const size_t *ranking) {
  ob_record *record = comparison->record;
  ob_swap swap = {comparison, .finding_count = ob_record_count(record, OB_SEVERITY_ROUNDING)};
  for (ob_role role = 0; role < OB_ROLES; role++) {
    swap.replays[role] = ob_replay_plan(comparison, &comparison->sides[role]);
    if (!swap.replays[role].is_complete || comparison->has_state) return NULL;
  }
  size_t budget = ob_replay_budget(comparison), groups;
  bool by_type = swap.finding_count >= budget;
  if (by_type && !record->samples_flipped) return NULL; // too dear, where no prediction is at stake
  swap.leaders = choose_leaders(record, swap.finding_count, by_type, comparison->arena, &groups);
  size_t affordable = budget / (groups + 1) + 1;
  for (size_t i = 0; i < record->samples_differing && i < affordable && i < MOST_SAMPLES; i++) {
    ob_sample sample;
    ob_error *error = ob_sample_read(comparison, ranking[i], &sample);
    if (!error) try_sample(&swap, &sample);
    ob_arena_clear(&sample.arena);
    OB_TRY(error);
  }
  for (size_t i = 0; i < swap.finding_count; i++) {
    record->findings[i].effect = record->findings[swap.leaders[i]].effect;
    record->findings[i].effect.is_shared = by_type;
  }
  return NULL;
}
