#include "analysis/round.h"

#include "analysis/pieces.h"
#include "base/parallel.h"
#include "base/worker.h"

// Past this, only one sample's inner tensors are in memory at a time.
enum { MOST_BYTES_CAPTURED_EARLY = 64 << 20 };

// A sample on its way to the step.
typedef struct ob_arrival {
  ob_comparison *comparison;
  size_t index;
  bool captures;
  ob_sample sample;
  ob_error *error; // of reading it
} ob_arrival;

// On the worker's thread it may change nothing but the arrival, and the sessions that it runs.
static void prepare(void *context) {
  ob_arrival *arrival = context;
  ob_comparison *comparison = arrival->comparison;
  ob_sample *sample = &arrival->sample;
  arrival->error = ob_sample_read(comparison, arrival->index, sample);
  for (ob_role role = 0; !arrival->error && role < OB_ROLES; role++) {
    ob_side *side = &comparison->sides[role];
    ob_early_run *early = &sample->early[role];
    if (!side->session || side->playback || ob_side_is_standard(side)) continue;
    early->has_run = true;
    early->error =
        ob_session_run(side->session, sample->inputs, &sample->arena, sample->outputs[role]);
    if (early->error) return;
    early->is_captured = arrival->captures && side->is_exposed && !side->pieces->is_batched &&
                         side->pieces->size <= MOST_BYTES_CAPTURED_EARLY;
    if (early->is_captured)
      early->captured = ob_pieces_run(comparison, side->pieces,
                                      ob_sample_values(comparison, sample), &sample->arena);
  }
}

static ob_arrival announce(ob_comparison *comparison, const ob_round *round, size_t place) {
  size_t index = round->indices ? round->indices[place] : place;
  return (ob_arrival){comparison, index,
                      place < round->judged && !comparison->screened[index].is_judged};
}

static void discard(ob_arrival *arrival) {
  ob_error_destroy(arrival->error);
  for (ob_role role = 0; role < OB_ROLES; role++)
    ob_error_destroy(arrival->sample.early[role].error);
  ob_arena_clear(&arrival->sample.arena);
  *arrival = (ob_arrival){0};
}

// Each session must see the samples in order, and a side that has failed must be left alone.
static bool can_overlap(const ob_arrival *current, const ob_arrival *next) {
  const ob_comparison *comparison = current->comparison;
  bool can = comparison->worker && !current->error && (current->captures || !next->captures);
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++)
    can &= !current->sample.early[side->role].error &&
           (side->is_prepared || !next->captures || ob_side_is_standard(side));
  return can;
}

static ob_error *take_step(ob_arrival *arrival, ob_sample_step *step) {
  ob_error *error = arrival->error;
  arrival->error = NULL;
  if (!error) error = ob_sample_run(arrival->comparison, &arrival->sample);
  if (!error && !arrival->comparison->failure) step(arrival->comparison, &arrival->sample);
  return error;
}

// A step reads from a recorded side too, and those can't be shared between threads.
static bool is_live(const ob_comparison *comparison) {
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++)
    if (side->dump || side->playback) return false;
  return true;
}

ob_error *ob_round_run(ob_comparison *comparison, const ob_round *round) {
  if (round->count > 1 && ob_parallel_threads() > 1 && is_live(comparison))
    comparison->worker = ob_worker_create();
  ob_arrival current = {0}, next = {0};
  ob_error *error = NULL;
  for (size_t place = 0; place < round->count && !error && !comparison->failure; place++) {
    if (round->count > 1)
      comparison->options->progress(place < round->judged ? "judging" : "screening", place,
                                    round->count);
    current = next;
    next = (ob_arrival){0};
    if (!current.comparison) {
      current = announce(comparison, round, place);
      prepare(&current);
    }
    if (place + 1 < round->count) {
      ob_arrival coming = announce(comparison, round, place + 1);
      if (can_overlap(&current, &coming)) {
        next = coming;
        ob_worker_start(comparison->worker, prepare, &next);
      }
    }
    error = take_step(&current, round->step);
    discard(&current);
    ob_worker_wait(comparison->worker);
  }
  discard(&next);
  ob_worker_destroy(comparison->worker);
  comparison->worker = NULL;
  return error;
}

void ob_round_make_way(const ob_comparison *comparison) {
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++)
    if (side->spec.runs_alone) ob_worker_wait(comparison->worker);
}
