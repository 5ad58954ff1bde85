#include "analysis/replay.h"

#include <pthread.h>

#include "analysis/screen.h"

enum { ELEMENTS_PER_EXPERIMENT = 120000000 }; // a second or so

// For a larger model the threads share each run, which takes less memory than a run each.
enum { MOST_ELEMENTS_AT_ONCE = 100000000 };

ob_replay ob_replay_plan(const ob_comparison *comparison, const ob_side *side) {
  size_t count = comparison->graph->node_count;
  ob_replay replay = {OB_NEW(comparison->arena, ob_choice, count)};
  const ob_profile *profile = ob_side_profile(side);
  if (side->judge) {
    replay.is_complete = ob_judge_choices(side->judge, profile, replay.choices);
  } else {
    for (size_t n = 0; n < count; n++) replay.choices[n] = (ob_choice){NULL, profile};
    replay.is_complete = ob_side_is_standard(side) && !side->gap;
  }
  return replay;
}

const ob_array *ob_replay_run(const ob_comparison *comparison, ob_machine *machine,
                              ob_sample *sample) {
  ob_array *outputs = OB_NEW(&sample->arena, ob_array, comparison->graph->output_count);
  ob_error *error = ob_machine_run(machine, comparison->graph_index, sample->inputs, NULL,
                                   &sample->arena, outputs);
  if (!error) return outputs;
  ob_error_destroy(error);
  return NULL;
}

void ob_replay_each(const ob_comparison *comparison, size_t count, ob_range_task *task,
                    void *context) {
  if (comparison->has_state || comparison->cost > MOST_ELEMENTS_AT_ONCE / ob_parallel_threads())
    task(context, 0, count);
  else
    ob_parallel_for(count, comparison->cost, task, context);
}

ob_replayer ob_replayer_open(const ob_comparison *comparison, const ob_choice *choices) {
  ob_replayer replayer = {choices, ob_machine_fork(comparison->machine)};
  ob_machine_set_choices(replayer.machine, comparison->graph_index, choices);
  return replayer;
}

void ob_replayer_close(ob_replayer *replayer) {
  ob_machine_destroy(replayer->machine);
  replayer->machine = NULL;
}

typedef struct ob_replay_job {
  ob_comparison *comparison;
  const ob_replayer *replayers;
  ob_replayed *samples;
  pthread_mutex_t reading; // also guards `error`
  ob_error *error;
} ob_replay_job;

static bool reproduces(const ob_comparison *comparison, const ob_replayer *replayer,
                       ob_sample *sample, ob_role role) {
  ob_replayer own =
      comparison->has_state ? *replayer : ob_replayer_open(comparison, replayer->choices);
  const ob_array *outputs = ob_replay_run(comparison, own.machine, sample);
  if (!comparison->has_state) ob_replayer_close(&own);
  return outputs &&
         ob_screen_hash(comparison, outputs) == comparison->screened[sample->index].hashes[role];
}

static void replay_range(void *context, size_t first, size_t count) {
  ob_replay_job *job = context;
  for (ob_replayed *each = job->samples + first; each < job->samples + first + count; each++) {
    ob_sample sample = {0};
    pthread_mutex_lock(&job->reading);
    if (!job->error) job->error = ob_sample_read(job->comparison, each->index, &sample);
    bool is_read = !job->error;
    pthread_mutex_unlock(&job->reading);
    for (ob_role role = 0; is_read && role < OB_ROLES; role++)
      each->reproduces[role] = job->replayers[role].machine &&
                               reproduces(job->comparison, &job->replayers[role], &sample, role);
    ob_arena_clear(&sample.arena);
  }
}

ob_error *ob_replay_samples(ob_comparison *comparison, const ob_replayer replayers[OB_ROLES],
                            ob_replayed *samples, size_t count) {
  ob_replay_job job = {comparison, replayers, samples, PTHREAD_MUTEX_INITIALIZER};
  ob_replay_each(comparison, count, replay_range, &job);
  return job.error;
}

size_t ob_replay_budget(const ob_comparison *comparison) {
  return ELEMENTS_PER_EXPERIMENT / comparison->cost + 1;
}
