// One sample of a comparison: read it, and run it on the untouched model.
#include <string.h>

#include "analysis/comparison.h"
#include "analysis/record/playback.h"

// A trace only replays what it ran. A dump's other inputs are a finding (input_mismatch.h), and the
// target's are then the sample's.
static ob_error *settle_input(const ob_comparison *comparison, ob_sample *sample, size_t input) {
  int32_t tensor = comparison->graph->inputs[input];
  ob_array *chosen = &sample->inputs[input];
  bool is_given = comparison->samples && ob_samples_is_given(comparison->samples, input);
  bool is_recorded = false, has_dump = false;
  for (ob_role role = OB_ROLES; role-- > 0;) {
    has_dump |= comparison->sides[role].dump != NULL;
    if (!sample->recorded[role] || !sample->recorded[role][tensor].data) continue;
    if (comparison->sides[role].dump || !chosen->data) *chosen = sample->recorded[role][tensor];
    is_recorded = true;
  }
  if (has_dump && !is_recorded && !is_given)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "the dump lacks the input %s", ob_tensor_label(comparison, tensor)),
        "give every input that it was made from, with -i NAME=PATH");
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    const ob_array *own = side->playback ? &sample->recorded[side->role][tensor] : NULL;
    if (!own || !own->data || ob_same_bytes(own, chosen)) continue;
    return ob_error_hint(ob_fail(OB_ERROR_USAGE,
                                 "%s was made from other values of the input %s, in %s",
                                 side->spec.text, ob_tensor_label(comparison, tensor),
                                 ob_sample_label(comparison, sample->index)),
                         "both sides need the same inputs; a dump that has its own needs no -i");
  }
  return NULL;
}

static ob_error *read_inputs(ob_comparison *comparison, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  bool is_invented = sample->index >= comparison->sample_count;
  if (is_invented && !comparison->input_trace) {
    ob_samples_invent(comparison->samples, sample->index, &sample->arena, sample->inputs);
    return NULL;
  }
  if (comparison->samples && !is_invented)
    OB_TRY(ob_samples_read(comparison->samples, sample->index, &sample->arena, sample->inputs));
  for (ob_role role = 0; role < OB_ROLES; role++) {
    const ob_side *side = &comparison->sides[role];
    if (!side->dump && !side->playback) continue;
    ob_array *recorded = sample->recorded[role] =
        OB_NEW(&sample->arena, ob_array, graph->tensor_count);
    OB_TRY(side->dump ? ob_dump_read(side->dump, sample->index, &sample->arena, recorded)
                      : ob_playback_read(side->playback, sample->index, &sample->arena, recorded));
  }
  for (size_t i = 0; i < graph->input_count; i++) OB_TRY(settle_input(comparison, sample, i));
  return NULL;
}

ob_error *ob_sample_read(ob_comparison *comparison, size_t index, ob_sample *out_sample) {
  *out_sample = (ob_sample){index};
  out_sample->inputs = OB_NEW(&out_sample->arena, ob_array, comparison->graph->input_count);
  for (ob_role role = 0; role < OB_ROLES; role++)
    out_sample->outputs[role] =
        OB_NEW(&out_sample->arena, ob_array, comparison->graph->output_count);
  return read_inputs(comparison, out_sample);
}

const char *ob_sample_label(const ob_comparison *comparison, size_t index) {
  if (index >= comparison->sample_count) return "a second, generated sample";
  if (comparison->samples) return ob_samples_label(comparison->samples, index, comparison->arena);
  if (comparison->sides[OB_ROLE_TARGET].dump &&
      comparison->sides[OB_ROLE_REF].dump) // each has its own name for it
    return ob_arena_format(comparison->arena, "sample %zu", index);
  if (comparison->input_trace)
    return ob_playback_label(comparison->input_trace, index, comparison->arena);
  return ob_dump_label(comparison->input_dump, index, comparison->arena);
}

ob_error *ob_sample_check(const ob_comparison *comparison, ob_sample *sample) {
  ob_machine *machine = ob_machine_fork(comparison->machine);
  ob_array *outputs = OB_NEW(&sample->arena, ob_array, comparison->graph->output_count);
  ob_error *error = ob_machine_run(machine, comparison->graph_index, sample->inputs, NULL,
                                   &sample->arena, outputs);
  ob_machine_destroy(machine);
  if (error && error->code == OB_ERROR_DATA)
    return ob_error_hint(ob_error_context(error, "the model is not valid on %s",
                                          ob_sample_label(comparison, sample->index)),
                         "give inputs that it accepts, with -i or --shape");
  ob_error_destroy(error);
  return NULL;
}

// The sample is ours, so a model that does not allow it is not the user's error.
bool ob_sample_can_invent(ob_comparison *comparison) {
  ob_sample sample;
  ob_error *error = ob_sample_read(comparison, comparison->sample_count, &sample);
  if (!error) error = ob_sample_check(comparison, &sample);
  bool allows = !error;
  ob_error_destroy(error);
  ob_arena_clear(&sample.arena);
  return allows;
}

static ob_error *run_side(ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  ob_array *outputs = sample->outputs[side->role];
  if (side->playback)
    return ob_playback_run(side->playback, sample->index, &sample->arena, outputs);
  for (size_t i = 0; side->dump && i < graph->output_count; i++)
    outputs[i] = sample->recorded[side->role][graph->outputs[i]];
  ob_early_run *early = &sample->early[side->role];
  ob_error *error = early->error;
  early->error = NULL;
  if (side->session && !early->has_run)
    error = ob_session_run(side->session, sample->inputs, &sample->arena, outputs);
  if (!error) return NULL;
  memset(outputs, 0, graph->output_count * sizeof *outputs);
  if (ob_side_is_standard(side)) { // the ops that it does have can still be judged
    ob_error_destroy(side->gap);
    side->gap = error;
    return NULL;
  }
  if (!ob_is_backend_failure(error)) return error;
  ob_note_failure(comparison, side, sample->index, error);
  ob_side_note_binding(comparison, side);
  side->failed_session = side->session;
  side->session = NULL;
  return NULL;
}

ob_error *ob_sample_run(ob_comparison *comparison, ob_sample *sample) {
  for (ob_role role = 0; role < OB_ROLES; role++)
    OB_TRY(run_side(comparison, &comparison->sides[role], sample));
  return NULL;
}

ob_array *ob_sample_values(const ob_comparison *comparison, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  ob_array *values = OB_NEW(&sample->arena, ob_array, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) values[t] = ob_tensor_array(&graph->tensors[t]);
  for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = sample->inputs[i];
  return values;
}

ob_array *ob_sample_ends(const ob_comparison *comparison, ob_sample *sample, ob_role role) {
  ob_array *values = ob_sample_values(comparison, sample);
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (!values[comparison->graph->outputs[i]].data)
      values[comparison->graph->outputs[i]] = sample->outputs[role][i];
  return values;
}
