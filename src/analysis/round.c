#include "analysis/round.h"

#include "analysis/pieces.h"
#include "base/parallel.h"
#include "base/worker.h"

// Past this, only one sample's inner tensors are in memory at a time.
enum { MOST_BYTES_CAPTURED_EARLY = 32 << 20 };

// A sample on its way to the step. On another thread, nothing but it and the sessions may change.
typedef struct ob_arrival {
  ob_comparison *comparison;
  size_t index;
  bool is_due;      // for judging
  bool captures;    // that is so, and the exposed models are built
  ob_worker *aside; // runs those beside the untouched ones, or is NULL
  ob_sample sample;
  ob_arena captured;
  ob_error *error; // of reading it
} ob_arrival;

// Only the main thread may build.
static bool can_run_early(const ob_side *side) {
  return side->is_exposed && !side->playback && !side->pieces->is_batched &&
         !side->pieces->has_open_shapes && side->pieces->size <= MOST_BYTES_CAPTURED_EARLY;
}

static void capture(void *context) {
  ob_arrival *arrival = context;
  const ob_comparison *comparison = arrival->comparison;
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (!can_run_early(side)) continue;
    ob_sample own = {.inputs = arrival->sample.inputs};
    ob_early_run *early = &arrival->sample.early[side->role];
    early->captured =
        ob_pieces_run(comparison, side->pieces, ob_sample_values(comparison, &own), &own.arena);
    early->is_captured = true;
    ob_arena_take(&arrival->captured, &own.arena);
  }
}

static bool run_untouched(const ob_comparison *comparison, ob_sample *sample) {
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (!side->session || side->playback || ob_side_is_standard(side)) continue;
    ob_early_run *early = &sample->early[side->role];
    early->has_run = true;
    early->error =
        ob_session_run(side->session, sample->inputs, &sample->arena, sample->outputs[side->role]);
    if (early->error) return false;
  }
  return true;
}

static void prepare(void *context) {
  ob_arrival *arrival = context;
  arrival->error = ob_sample_read(arrival->comparison, arrival->index, &arrival->sample);
  if (arrival->error) return;
  if (arrival->captures && arrival->aside) ob_worker_start(arrival->aside, capture, arrival);
  bool ran = run_untouched(arrival->comparison, &arrival->sample);
  if (arrival->captures && arrival->aside)
    ob_worker_wait(arrival->aside);
  else if (arrival->captures && ran)
    capture(arrival);
}

static bool can_capture(const ob_comparison *comparison) {
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++)
    if (!side->is_prepared && !ob_side_is_standard(side)) return false;
  return true;
}

static ob_arrival announce(ob_comparison *comparison, const ob_round *round, size_t place,
                           ob_worker *aside) {
  size_t index = round->indices ? round->indices[place] : place;
  bool is_due = place < round->judged && !comparison->screened[index].is_judged;
  return (ob_arrival){comparison, index, is_due, is_due && can_capture(comparison), aside};
}

static bool has_failed(const ob_arrival *arrival) {
  return arrival->error || arrival->sample.early[OB_ROLE_TARGET].error ||
         arrival->sample.early[OB_ROLE_REF].error;
}

// For the sample that ran while the exposed models were being built.
static void catch_up(ob_arrival *arrival) {
  if (!arrival->is_due || arrival->captures || has_failed(arrival)) return;
  arrival->captures = can_capture(arrival->comparison);
  if (arrival->captures) capture(arrival);
}

static void discard(ob_arrival *arrival) {
  ob_error_destroy(arrival->error);
  for (ob_role role = 0; role < OB_ROLES; role++)
    ob_error_destroy(arrival->sample.early[role].error);
  ob_arena_clear(&arrival->sample.arena);
  ob_arena_clear(&arrival->captured);
  *arrival = (ob_arrival){0};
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

static bool runs_alone(const ob_comparison *comparison) {
  return comparison->sides[OB_ROLE_TARGET].spec.runs_alone ||
         comparison->sides[OB_ROLE_REF].spec.runs_alone;
}

ob_error *ob_round_run(ob_comparison *comparison, const ob_round *round) {
  if (round->count > 1 && ob_parallel_threads() > 1 && is_live(comparison))
    comparison->worker = ob_worker_create();
  ob_worker *aside = comparison->worker && !runs_alone(comparison) ? ob_worker_create() : NULL;
  ob_arrival current = {0}, next = {0};
  ob_error *error = NULL;
  for (size_t place = 0; place < round->count && !error && !comparison->failure; place++) {
    if (round->count > 1)
      comparison->options->progress(place < round->judged ? "judging" : "screening", place,
                                    round->count);
    current = next;
    next = (ob_arrival){0};
    if (!current.comparison) {
      current = announce(comparison, round, place, aside);
      prepare(&current);
    }
    for (ob_role role = 0; !place && role < OB_ROLES; role++)
      ob_side_note_binding(comparison, &comparison->sides[role]);
    catch_up(&current);
    if (comparison->worker && place + 1 < round->count && !has_failed(&current)) {
      ob_arrival coming = announce(comparison, round, place + 1, aside);
      if (current.captures || !coming.captures) { // each session must see the samples in order
        next = coming;
        ob_worker_start(comparison->worker, prepare, &next);
      }
    }
    error = take_step(&current, round->step);
    discard(&current);
    ob_worker_wait(comparison->worker);
  }
  discard(&next);
  ob_worker_destroy(aside);
  ob_worker_destroy(comparison->worker);
  comparison->worker = NULL;
  return error;
}

void ob_round_make_way(const ob_comparison *comparison) {
  if (runs_alone(comparison)) ob_worker_wait(comparison->worker);
}
