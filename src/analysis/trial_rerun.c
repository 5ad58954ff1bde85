// Computes a unit once more, and then puts back the values that this replaced.
#include "analysis/trial_parts.h"

static const ob_node *node_at(const ob_trial *trial, size_t member) {
  return &ob_machine_model(trial->machine)->graphs[trial->graph].nodes[trial->unit->nodes[member]];
}

static void remember(ob_rerun *rerun, const int32_t *tensors, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tensors[i] == OB_ABSENT) continue;
    ob_replaced entry = {tensors[i], rerun->trial->values[tensors[i]]};
    ob_buffer_append(&rerun->replaced, &entry, sizeof entry);
  }
}

ob_rerun ob_rerun_begin(ob_trial *trial) {
  ob_rerun rerun = {trial, ob_machine_fork(trial->machine)};
  for (size_t i = 0; i < trial->unit->node_count; i++) {
    const ob_node *node = node_at(trial, i);
    remember(&rerun, node->inputs, node->input_count);
    remember(&rerun, node->outputs, node->output_count);
  }
  return rerun;
}

void ob_rerun_end(ob_rerun *rerun) {
  const ob_replaced *entries = (const ob_replaced *)rerun->replaced.data;
  for (size_t i = 0; i < rerun->replaced.size / sizeof *entries; i++)
    rerun->trial->values[entries[i].tensor] = entries[i].value;
  ob_buffer_clear(&rerun->replaced);
  ob_machine_destroy(rerun->machine);
  ob_arena_clear(&rerun->arena);
}

ob_error *ob_rerun_steps(ob_rerun *rerun, size_t count, ob_choice choice, ob_random *jitter) {
  const ob_trial *trial = rerun->trial;
  for (size_t i = 0; i < count; i++)
    OB_TRY(ob_machine_step(rerun->machine, trial->graph, (size_t)trial->unit->nodes[i], choice,
                           jitter, trial->values, &rerun->arena));
  return NULL;
}

ob_error *ob_rerun_compute(ob_rerun *rerun, size_t member, ob_choice choice, ob_call *call,
                           ob_result **out_results) {
  const ob_trial *trial = rerun->trial;
  OB_TRY(ob_machine_compute(rerun->machine, trial->graph, (size_t)trial->unit->nodes[member],
                            trial->values, choice.profile, call));
  return ob_call_results(call, ob_call_choose(call, choice), call->arena, out_results);
}
