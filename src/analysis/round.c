#include "analysis/round.h"

#include <stdatomic.h>

#include "analysis/pieces.h"
#include "base/parallel.h"
#include "base/worker.h"

// Samples take unequal times, so the runtimes keep the cores busy only if they may get well ahead.
// One sample ahead is always allowed.
enum { MOST_AHEAD = 8, MOST_PORT_BYTES_AHEAD = 2 << 20, MOST_CAPTURED_BYTES_AHEAD = 16 << 20 };

// Past this, only one sample's inner tensors are in memory at a time.
enum { MOST_BYTES_CAPTURED_EARLY = 32 << 20 };

// A sample on its way to the step. On another thread, nothing but it and the sessions may change.
typedef struct ob_arrival {
  struct ob_line *line;
  size_t place, index;
  bool is_due; // for judging
  ob_errand reading, running, capturing;
  ob_sample sample;
  ob_arena captured;
  ob_error *error; // of reading it
} ob_arrival;

typedef struct ob_line {
  ob_comparison *comparison;
  const ob_round *round;
  ob_worker *aside;          // runs the exposed models; it may be the comparison's worker
  size_t sent, sent_exposed; // the next places to hand to the workers
  atomic_size_t end;         // errands from this place on are skipped
  ob_arrival arrivals[MOST_AHEAD + 1];
} ob_line;

static ob_arrival *arrival_at(ob_line *line, size_t place) {
  return &line->arrivals[place % OB_COUNT(line->arrivals)];
}

static bool is_wanted(const ob_arrival *arrival) {
  return arrival->place < arrival->line->end;
}

static void read_sample(void *context) {
  ob_arrival *arrival = context;
  if (!is_wanted(arrival)) return;
  arrival->error = ob_sample_read(arrival->line->comparison, arrival->index, &arrival->sample);
  if (arrival->error) arrival->line->end = arrival->place;
}

static void run_untouched(void *context) {
  ob_arrival *arrival = context;
  const ob_side *sides = arrival->line->comparison->sides;
  ob_sample *sample = &arrival->sample;
  for (const ob_side *side = sides; side < sides + OB_ROLES && is_wanted(arrival); side++) {
    if (!side->session || side->playback || ob_side_is_standard(side)) continue;
    ob_early_run *early = &sample->early[side->role];
    early->has_run = true;
    early->error =
        ob_session_run(side->session, sample->inputs, &sample->arena, sample->outputs[side->role]);
    if (early->error) arrival->line->end = arrival->place;
  }
}

// Its pieces are all built, and stay so.
static bool can_run_early(const ob_side *side) {
  return side->is_exposed && !side->playback && !side->pieces->is_batched &&
         !side->pieces->has_open_shapes && side->pieces->size <= MOST_BYTES_CAPTURED_EARLY;
}

static void capture(void *context) {
  ob_arrival *arrival = context;
  const ob_comparison *comparison = arrival->line->comparison;
  ob_errand_wait(&arrival->reading);
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (!is_wanted(arrival) || !can_run_early(side)) continue;
    ob_sample own = {.inputs = arrival->sample.inputs};
    ob_early_run *early = &arrival->sample.early[side->role];
    early->captured =
        ob_pieces_run(comparison, side->pieces, ob_sample_values(comparison, &own), &own.arena);
    early->is_captured = true;
    ob_arena_take(&arrival->captured, &own.arena);
  }
}

static size_t as_many_as_fit(size_t budget, size_t size) {
  return size >= budget ? 1 : size <= budget / MOST_AHEAD ? MOST_AHEAD : budget / size;
}

static size_t samples_ahead(const ob_comparison *comparison, const ob_sample *sample) {
  size_t size = 0;
  for (size_t i = 0; i < comparison->graph->input_count; i++)
    size += ob_array_size(&sample->inputs[i]);
  for (ob_role role = 0; role < OB_ROLES; role++)
    for (size_t i = 0; i < comparison->graph->output_count; i++)
      if (sample->outputs[role][i].data) size += ob_array_size(&sample->outputs[role][i]);
  return as_many_as_fit(MOST_PORT_BYTES_AHEAD, size);
}

static void send_untouched(ob_line *line, size_t last_place) {
  const ob_round *round = line->round;
  ob_worker *worker = line->comparison->worker;
  for (; line->sent <= last_place && line->sent < round->count; line->sent++) {
    size_t place = line->sent, index = round->indices ? round->indices[place] : place;
    bool is_due = place < round->judged && !line->comparison->screened[index].is_judged;
    ob_arrival *arrival = arrival_at(line, place);
    *arrival =
        (ob_arrival){line, place, index, is_due, {read_sample, arrival}, {run_untouched, arrival}};
    ob_worker_give(worker, &arrival->reading);
    ob_worker_give(worker, &arrival->running);
  }
}

// A session must see the samples in order, and a step may itself capture one that is not due. So
// this stops there until that step is over.
static void send_exposed(ob_line *line, size_t place) {
  const ob_side *sides = line->comparison->sides;
  size_t size = 0;
  for (const ob_side *side = sides; side < sides + OB_ROLES; side++) {
    if (!side->is_prepared && !ob_side_is_standard(side)) return;
    if (can_run_early(side)) size += side->pieces->size;
  }
  size_t last_place = place + as_many_as_fit(MOST_CAPTURED_BYTES_AHEAD, size);
  if (line->sent_exposed < place) line->sent_exposed = place;
  for (; line->sent_exposed <= last_place && line->sent_exposed < line->sent;
       line->sent_exposed++) {
    ob_arrival *arrival = arrival_at(line, line->sent_exposed);
    if (!arrival->is_due) break;
    arrival->capturing = (ob_errand){capture, arrival};
    ob_worker_give(line->aside, &arrival->capturing);
  }
}

static void await(ob_arrival *arrival) {
  ob_errand_wait(&arrival->running);
  ob_errand_wait(&arrival->capturing);
}

static void discard(ob_arrival *arrival) {
  await(arrival);
  ob_error_destroy(arrival->error);
  for (ob_role role = 0; role < OB_ROLES; role++)
    ob_error_destroy(arrival->sample.early[role].error);
  ob_arena_clear(&arrival->sample.arena);
  ob_arena_clear(&arrival->captured);
  *arrival = (ob_arrival){0};
}

// The first sample goes alone: a session settles on its binding then. Returns how far ahead the
// others may go.
static size_t send_first(ob_line *line) {
  ob_comparison *comparison = line->comparison;
  send_untouched(line, 0);
  send_exposed(line, 0);
  ob_arrival *first = arrival_at(line, 0);
  ob_errand_wait(&first->running);
  for (ob_role role = 0; role < OB_ROLES; role++)
    ob_side_note_binding(comparison, &comparison->sides[role]);
  return comparison->worker && !first->error ? samples_ahead(comparison, &first->sample) : 0;
}

static ob_error *take_step(ob_line *line, ob_arrival *arrival) {
  ob_comparison *comparison = line->comparison;
  await(arrival);
  ob_error *error = arrival->error;
  arrival->error = NULL;
  if (!error) error = ob_sample_run(comparison, &arrival->sample);
  if (!error && !comparison->failure) line->round->step(comparison, &arrival->sample);
  return error;
}

static ob_error *take_steps(ob_line *line) {
  ob_comparison *comparison = line->comparison;
  const ob_round *round = line->round;
  size_t ahead = 0;
  for (size_t place = 0; place < round->count && !comparison->failure; place++) {
    if (round->count > 1)
      comparison->options->progress(place < round->judged ? "judging" : "screening", place,
                                    round->count);
    if (!place) ahead = send_first(line);
    send_untouched(line, place + ahead);
    send_exposed(line, place);
    OB_TRY(take_step(line, arrival_at(line, place)));
    discard(arrival_at(line, place));
  }
  return NULL;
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
  ob_worker *second = comparison->worker && !runs_alone(comparison) ? ob_worker_create() : NULL;
  ob_line line = {comparison, round, second ? second : comparison->worker, .end = round->count};
  ob_error *error = take_steps(&line);
  line.end = 0;
  for (size_t i = 0; i < OB_COUNT(line.arrivals); i++) discard(&line.arrivals[i]);
  ob_worker_destroy(second);
  ob_worker_destroy(comparison->worker);
  comparison->worker = NULL;
  return error;
}

void ob_round_make_way(const ob_comparison *comparison) {
  if (runs_alone(comparison)) ob_worker_wait(comparison->worker);
}
