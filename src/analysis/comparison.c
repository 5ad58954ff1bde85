#include "analysis/comparison.h"

#include <string.h>

#include "analysis/shapes.h"
#include "analysis/solo.h"

static ob_error *pick_graph(ob_comparison *comparison) {
  const ob_model *model = comparison->model;
  const char *wanted = comparison->options->signature;
  ob_buffer names = {0};
  const ob_signature *found = NULL;
  for (size_t i = 0; wanted && i < model->signature_count; i++) {
    if (strcmp(model->signatures[i].name, wanted) == 0) found = &model->signatures[i];
    ob_buffer_printf(&names, "%s%s", i ? ", " : "choose one of: ", model->signatures[i].name);
  }
  const char *choices = ob_buffer_finish(&names, comparison->arena);
  if (wanted && !found)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the model has no signature '%s'", wanted), "%s",
                         *choices ? choices : "it has none, so leave --signature out");
  comparison->graph_index = found ? found->graph : 0;
  comparison->graph = &model->graphs[comparison->graph_index];
  comparison->has_state = ob_model_has_state(model);
  comparison->decoders = ob_weight_decoders(comparison->graph, comparison->arena);
  return NULL;
}

static int32_t first_missing_input(const ob_comparison *comparison, const ob_dump *dump) {
  for (size_t i = 0; i < comparison->graph->input_count; i++)
    if (!ob_dump_has(dump, comparison->graph->inputs[i])) return comparison->graph->inputs[i];
  return OB_ABSENT;
}

static ob_error *open_dumps(ob_comparison *comparison) {
  size_t limit = comparison->options->samples.samples;
  for (ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (!side->spec.dump_path) continue;
    OB_TRY(ob_dump_open(side->spec.dump_path, comparison->model, comparison->graph_index,
                        &side->dump));
    size_t count = ob_dump_sample_count(side->dump);
    if (limit && limit < count) count = limit;
    if (comparison->sample_count && comparison->sample_count != count)
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "one dump has %zu samples and the other %zu",
                                   comparison->sample_count, count),
                           "compare the first ones with --samples");
    comparison->sample_count = count;
    if (first_missing_input(comparison, side->dump) == OB_ABSENT)
      comparison->input_dump = side->dump;
  }
  return NULL;
}

static ob_error *open_inputs(ob_comparison *comparison) {
  const ob_sample_options *options = &comparison->options->samples;
  OB_TRY(open_dumps(comparison));
  size_t recorded = comparison->sample_count;
  if (recorded && !options->input_count) {
    if (comparison->input_dump) return NULL;
    const ob_dump *dump = comparison->sides[OB_ROLE_TARGET].dump;
    int32_t missing =
        first_missing_input(comparison, dump ? dump : comparison->sides[OB_ROLE_REF].dump);
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the dump lacks the input %s",
                                 ob_tensor_label(comparison, missing)),
                         "give the inputs that it was made from with -i");
  }
  comparison->input_dump = NULL;
  OB_TRY(
      ob_samples_open(comparison->model, comparison->graph_index, options, &comparison->samples));
  comparison->sample_count = ob_samples_count(comparison->samples);
  if (recorded && recorded != comparison->sample_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the dump has %zu samples, and -i gives %zu",
                                 recorded, comparison->sample_count),
                         "give the inputs that it was made from");
  return NULL;
}

static ob_error *read_inputs(ob_comparison *comparison, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  if (sample->index >= comparison->sample_count) {
    ob_samples_invent(comparison->samples, sample->index, &sample->arena, sample->inputs);
    return NULL;
  }
  if (comparison->samples)
    OB_TRY(ob_samples_read(comparison->samples, sample->index, &sample->arena, sample->inputs));
  for (ob_role role = 0; role < OB_ROLES; role++) {
    ob_dump *dump = comparison->sides[role].dump;
    if (!dump) continue;
    ob_array *recorded = sample->recorded[role] =
        OB_NEW(&sample->arena, ob_array, graph->tensor_count);
    OB_TRY(ob_dump_read(dump, sample->index, &sample->arena, recorded));
    for (size_t i = 0; i < graph->input_count; i++) {
      const ob_array *own = &recorded[graph->inputs[i]];
      if (!own->data) continue;
      if (!sample->inputs[i].data) sample->inputs[i] = *own;
      size_t size = ob_array_size(own);
      if (size == ob_array_size(&sample->inputs[i]) &&
          memcmp(own->data, sample->inputs[i].data, size) == 0)
        continue;
      return ob_error_hint(
          ob_fail(OB_ERROR_USAGE, "%s was made from other values of the input %s, in %s",
                  comparison->sides[role].spec.text, ob_tensor_label(comparison, graph->inputs[i]),
                  ob_sample_label(comparison, sample->index)),
          "both sides need the same inputs; a dump that has its own needs no -i");
    }
  }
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
  return ob_dump_label(comparison->input_dump, index, comparison->arena);
}

static ob_error *learn_shapes(ob_comparison *comparison) {
  ob_sample first;
  ob_error *error = ob_sample_read(comparison, 0, &first);
  if (!error) {
    comparison->input_shapes = OB_NEW(comparison->arena, ob_shape, comparison->graph->input_count);
    for (size_t i = 0; i < comparison->graph->input_count; i++)
      comparison->input_shapes[i] = first.inputs[i].shape;
    comparison->shapes = ob_shapes_infer(comparison->model, comparison->graph_index, first.inputs,
                                         comparison->arena);
    comparison->cost = ob_shapes_cost(comparison->graph, comparison->shapes);
  }
  ob_arena_clear(&first.arena);
  return error;
}

static ob_error *open_session(const ob_comparison *comparison, ob_side *side, const ob_model *model,
                              const ob_shape *input_shapes, bool has_dynamic_outputs,
                              ob_session **out_session) {
  const ob_diff_options *given = comparison->options;
  ob_session_options options = {comparison->graph_index, input_shapes,   has_dynamic_outputs,
                                given->threads,          given->timeout, given->verbose};
  if (side->session) options.binding = ob_session_describe(side->session)->binding;
  ob_error *error = ob_session_open(&side->spec, model, &options, out_session);
  side->builds += error ? 1 : ob_session_describe(*out_session)->builds;
  return error;
}

static bool any_shape_changes(const ob_comparison *comparison, const int32_t *tensors,
                              size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!ob_shape_equal(&comparison->graph->tensors[tensors[i]].shape,
                        &comparison->shapes[tensors[i]]))
      return true;
  return false;
}

ob_error *ob_side_build(const ob_comparison *comparison, ob_side *side, const ob_rewrite *rewrite,
                        const ob_shape *input_shapes, ob_model **out_model,
                        ob_session **out_session) {
  *out_model = NULL;
  *out_session = NULL;
  OB_TRY(ob_model_rewrite(comparison->model, rewrite, out_model));
  const ob_graph *graph = comparison->graph;
  bool is_dynamic =
      any_shape_changes(comparison, rewrite->exposed, rewrite->exposed_count) ||
      (rewrite->nodes ? any_shape_changes(comparison, rewrite->outputs, rewrite->output_count)
                      : any_shape_changes(comparison, graph->outputs, graph->output_count));
  return open_session(comparison, side, *out_model, input_shapes, is_dynamic, out_session);
}

static void note_failure(ob_comparison *comparison, const ob_side *side, size_t sample,
                         ob_error *error) {
  comparison->failure = error;
  comparison->failed_side = side->role;
  comparison->failed_sample = sample;
}

static ob_error *open_sessions(ob_comparison *comparison) {
  bool is_dynamic =
      any_shape_changes(comparison, comparison->graph->outputs, comparison->graph->output_count);
  for (ob_side *side = comparison->sides;
       side < comparison->sides + OB_ROLES && !comparison->failure; side++) {
    if (side->dump) continue;
    ob_error *error = open_session(comparison, side, comparison->model, comparison->input_shapes,
                                   is_dynamic, &side->session);
    if (!error) continue;
    if (ob_side_is_standard(side))
      side->gap = error;
    else if (error->code == OB_ERROR_CRASH || error->code == OB_ERROR_HANG)
      note_failure(comparison, side, SIZE_MAX, error);
    else
      return error;
  }
  return NULL;
}

ob_error *ob_comparison_open(ob_comparison *comparison) {
  for (ob_role role = 0; role < OB_ROLES; role++) {
    comparison->sides[role].role = role;
    OB_TRY(ob_backend_parse(comparison->arena, comparison->options->backends[role],
                            &comparison->sides[role].spec));
  }
  OB_TRY(ob_model_open(comparison->options->model, &comparison->model));
  OB_TRY(pick_graph(comparison));
  OB_TRY(open_inputs(comparison));
  OB_TRY(learn_shapes(comparison));
  return open_sessions(comparison);
}

void ob_comparison_close(ob_comparison *comparison) {
  for (ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (side->solos) ob_solos_close(comparison, side);
    for (size_t i = 0; i < side->window_count; i++) ob_judge_destroy(side->windows[i]);
    ob_judge_destroy(side->whole);
    ob_judge_destroy(side->judge);
    ob_session_close(side->exposed_session);
    ob_model_close(side->exposed_model);
    ob_session_close(side->session);
    ob_dump_close(side->dump);
    ob_error_destroy(side->capture_failure);
    ob_error_destroy(side->gap);
  }
  ob_error_destroy(comparison->failure);
  ob_samples_close(comparison->samples);
  ob_model_close(comparison->model);
}

// A runtime may fail on inputs that the model does not allow, such as an index out of range.
static ob_error *check_validity(const ob_comparison *comparison, ob_sample *sample) {
  ob_machine *machine = ob_machine_create(comparison->model, NULL);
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

static ob_error *run_side(ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  ob_array *outputs = sample->outputs[side->role];
  for (size_t i = 0; side->dump && i < graph->output_count; i++)
    outputs[i] = sample->recorded[side->role][graph->outputs[i]];
  ob_error *error =
      side->session ? ob_session_run(side->session, sample->inputs, &sample->arena, outputs) : NULL;
  if (!error) return NULL;
  memset(outputs, 0, graph->output_count * sizeof *outputs);
  if (ob_side_is_standard(side)) { // the ops that it does have can still be judged
    ob_error_destroy(side->gap);
    side->gap = error;
    return NULL;
  }
  if (error->code != OB_ERROR_CRASH && error->code != OB_ERROR_HANG &&
      error->code != OB_ERROR_BACKEND)
    return error;
  note_failure(comparison, side, sample->index, error);
  return check_validity(comparison, sample);
}

ob_error *ob_sample_run(ob_comparison *comparison, ob_sample *sample) {
  for (ob_role role = 0; role < OB_ROLES && !comparison->failure; role++)
    OB_TRY(run_side(comparison, &comparison->sides[role], sample));
  return NULL;
}

const ob_profile *ob_side_profile(const ob_side *side) {
  const ob_profile *expected = ob_profile_find(side->spec.profile);
  return side->judge ? ob_judge_best_profile(side->judge, expected) : expected;
}

ob_judge *ob_side_judge(const ob_comparison *comparison, const ob_side *side, const bool *captured,
                        const bool *included) {
  return ob_judge_create(&(ob_judge_options){
      .model = comparison->model,
      .graph = comparison->graph_index,
      .captured = captured,
      .included = included,
      .declared = side->session ? ob_session_describe(side->session)->precision : NULL,
      .profile = ob_profile_find(side->spec.profile),
      .state_is_assumed = side->dump || side->judge, // only the first judge sees every run
  });
}

const char *ob_tensor_label(const ob_comparison *comparison, int32_t tensor) {
  if (tensor == OB_ABSENT) return NULL;
  const char *name = comparison->graph->tensors[tensor].name,
             *prefix = comparison->model->index_prefix;
  if (*name || !prefix) return ob_arena_format(comparison->arena, "%s", name);
  return ob_arena_format(comparison->arena, "%s%d", prefix, tensor);
}
