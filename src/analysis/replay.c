#include "analysis/replay.h"

#include "analysis/screen.h"

enum { ELEMENTS_PER_EXPERIMENT = 120000000 }; // a few seconds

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

ob_machine *ob_replay_machine(const ob_comparison *comparison, const ob_choice *choices) {
  ob_machine *machine = ob_machine_create(comparison->model, NULL);
  ob_machine_set_choices(machine, comparison->graph_index, choices);
  return machine;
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

bool ob_replay_reproduces(const ob_comparison *comparison, ob_machine *machine, ob_sample *sample,
                          ob_role role) {
  const ob_array *outputs = ob_replay_run(comparison, machine, sample);
  return outputs &&
         ob_screen_hash(comparison, outputs) == comparison->screened[sample->index].hashes[role];
}

size_t ob_replay_budget(const ob_comparison *comparison) {
  return ELEMENTS_PER_EXPERIMENT / comparison->cost + 1;
}
