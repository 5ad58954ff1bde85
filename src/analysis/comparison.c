#include "analysis/comparison.h"

#include <pthread.h>

#include "analysis/groups.h"
#include "analysis/pieces.h"
#include "analysis/record/playback.h"
#include "analysis/shapes.h"
#include "analysis/solo.h"
#include "oracle/limits.h"

static void index_graph(ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  ob_arena *arena = comparison->arena;
  int32_t *indices = OB_NEW(arena, int32_t, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++) indices[n] = (int32_t)n;
  bool *ends = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++) ends[graph->inputs[i]] = true;
  for (size_t i = 0; i < graph->output_count; i++) ends[graph->outputs[i]] = true;
  comparison->node_indices = indices;
  comparison->ends = ends;
  comparison->decoders = ob_weight_decoders(graph, arena);
  comparison->constants = ob_constant_nodes(graph, arena);
  comparison->producers = ob_tensor_producers(graph, arena);
  comparison->readers = ob_tensor_readers(graph, arena);
}

static int32_t first_missing_input(const ob_comparison *comparison, const ob_dump *dump) {
  for (size_t i = 0; i < comparison->graph->input_count; i++)
    if (!ob_dump_has(dump, comparison->graph->inputs[i])) return comparison->graph->inputs[i];
  return OB_ABSENT;
}

static ob_error *open_dumps(ob_comparison *comparison) {
  size_t limit = comparison->options->samples.samples;
  for (ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    OB_TRY(ob_playback_open(comparison, side));
    if (!side->playback && !side->spec.dump_path) continue;
    if (!side->playback)
      OB_TRY(ob_dump_open(
          side->spec.dump_path, comparison->model, comparison->graph_index,
          &(ob_dump_options){side->spec.dump_map, side->spec.dump_format, comparison->samples},
          &side->dump));
    size_t count =
        side->dump ? ob_dump_sample_count(side->dump) : ob_playback_sample_count(side->playback);
    if (limit && limit < count) count = limit;
    if (comparison->sample_count && comparison->sample_count != count)
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "one dump has %zu samples and the other %zu",
                                   comparison->sample_count, count),
                           "compare the first ones with --samples");
    comparison->sample_count = count;
    if (side->playback)
      comparison->input_trace = side->playback;
    else if (first_missing_input(comparison, side->dump) == OB_ABSENT)
      comparison->input_dump = side->dump;
  }
  return NULL;
}

// An array of as many rows as a dump has samples is a stack of those, even if the model could take
// it as one batch.
static ob_error *reopen_as_stack(ob_comparison *comparison, ob_sample_options options) {
  if (!comparison->samples || comparison->sample_count < 2 ||
      ob_samples_count(comparison->samples) != 1 || comparison->input_trace || options.shape_count)
    return NULL;
  const ob_graph *graph = comparison->graph;
  const char **shapes = OB_NEW(comparison->arena, const char *, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) {
    ob_shape shape = ob_samples_shapes(comparison->samples)[i];
    if (!shape.rank || (size_t)shape.dims[0] != comparison->sample_count) continue;
    shape.dims[0] = 1;
    shapes[options.shape_count++] =
        ob_arena_format(comparison->arena, "%s=%s", ob_tensor_label(comparison, graph->inputs[i]),
                        ob_shape_text(comparison->arena, &shape));
  }
  options.shapes = shapes;
  ob_samples *stack = NULL;
  ob_error_destroy(ob_samples_open(comparison->model, comparison->graph_index, &options, &stack));
  if (!stack || ob_samples_count(stack) != comparison->sample_count) {
    ob_samples_close(stack);
    return NULL;
  }
  for (ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    ob_dump_close(side->dump);
    side->dump = NULL;
  }
  ob_samples_close(comparison->samples);
  comparison->samples = stack;
  return open_dumps(comparison);
}

static ob_error *open_inputs(ob_comparison *comparison) {
  ob_sample_options options = comparison->options->samples;
  for (ob_role role = 0; role < OB_ROLES; role++)
    options.keeps_stored_shapes |= comparison->sides[role].spec.has_fixed_shapes;
  if (options.input_count) // a dump may need them to align its layers
    OB_TRY(ob_samples_open(comparison->model, comparison->graph_index, &options,
                           &comparison->samples));
  OB_TRY(open_dumps(comparison));
  OB_TRY(reopen_as_stack(comparison, options));
  size_t recorded = comparison->sample_count;
  if (recorded && !options.input_count) {
    if (comparison->input_dump || comparison->input_trace) return NULL;
    const ob_dump *dump = comparison->sides[OB_ROLE_TARGET].dump;
    int32_t missing =
        first_missing_input(comparison, dump ? dump : comparison->sides[OB_ROLE_REF].dump);
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the dump lacks the input %s",
                                 ob_tensor_label(comparison, missing)),
                         "give the inputs that it was made from with -i");
  }
  comparison->input_dump = NULL;
  if (!comparison->samples)
    OB_TRY(ob_samples_open(comparison->model, comparison->graph_index, &options,
                           &comparison->samples));
  comparison->sample_count = ob_samples_count(comparison->samples);
  if (recorded && recorded != comparison->sample_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the dump has %zu samples, and -i gives %zu",
                                 recorded, comparison->sample_count),
                         "give the inputs that it was made from");
  return NULL;
}

static ob_error *learn_shapes(ob_comparison *comparison) {
  ob_sample first;
  ob_error *error = ob_sample_read(comparison, 0, &first);
  if (!error) {
    comparison->input_shapes = OB_NEW(comparison->arena, ob_shape, comparison->graph->input_count);
    for (size_t i = 0; i < comparison->graph->input_count; i++)
      comparison->input_shapes[i] = first.inputs[i].shape;
    comparison->shapes = ob_shapes_infer(comparison->model, comparison->graph_index, first.inputs,
                                         comparison->arena, &comparison->foldable);
    comparison->cost = ob_shapes_cost(comparison->graph, comparison->shapes);
    comparison->folds =
        ob_folds_find(comparison->model, comparison->graph_index, first.inputs, comparison->arena);
  }
  ob_arena_clear(&first.arena);
  return error;
}

void ob_side_note_binding(const ob_comparison *comparison, ob_side *side) {
  if (!side->session) return;
  side->binding =
      ob_arena_format(comparison->arena, "%s", ob_session_describe(side->session)->binding);
}

static void note_build(ob_side *side, const ob_session *session) {
  side->builds += session ? ob_session_describe(session)->builds : 1;
  if (!session) return;
  const ob_session_info *opened = ob_session_describe(session);
  side->declared = opened->precision;
  if (opened->profile && opened->profile != side->spec.profile) // a running session reads the spec
    side->spec.profile = opened->profile;
}

// `rewrite` made the model, or is NULL.
static ob_error *open_session(const ob_comparison *comparison, ob_side *side,
                              const ob_rewrite *rewrite, const ob_model *model,
                              const ob_shape *input_shapes, bool has_dynamic_outputs,
                              ob_session **out_session) {
  const ob_diff_options *given = comparison->options;
  ob_session_options options = {
      comparison->graph_index, input_shapes,   has_dynamic_outputs,           given->threads,
      given->timeout,          given->verbose, .machine = comparison->machine};
  static pthread_mutex_t notes = PTHREAD_MUTEX_INITIALIZER; // see drafts.h
  pthread_mutex_lock(&notes);
  if (!comparison->worker) ob_side_note_binding(comparison, side); // or the round has done so
  options.binding = side->binding;
  pthread_mutex_unlock(&notes);
  ob_error *error = side->playback
                        ? ob_tape_open_session(ob_playback_tape(side->playback), comparison, side,
                                               rewrite, model, &options, out_session)
                        : ob_session_open(&side->spec, model, &options, out_session);
  pthread_mutex_lock(&notes);
  note_build(side, error ? NULL : *out_session);
  pthread_mutex_unlock(&notes);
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
      rewrite->lane_count ||
      any_shape_changes(comparison, rewrite->exposed, rewrite->exposed_count) ||
      (rewrite->nodes ? any_shape_changes(comparison, rewrite->outputs, rewrite->output_count)
                      : any_shape_changes(comparison, graph->outputs, graph->output_count));
  return open_session(comparison, side, rewrite, *out_model, input_shapes, is_dynamic, out_session);
}

void ob_note_failure(ob_comparison *comparison, ob_side *side, size_t sample, ob_error *error) {
  side->failure = error;
  if (comparison->failure) return;
  comparison->failure = error;
  comparison->failed_side = side->role;
  comparison->failed_sample = sample;
}

static ob_error *open_sessions(ob_comparison *comparison) {
  bool is_dynamic =
      any_shape_changes(comparison, comparison->graph->outputs, comparison->graph->output_count);
  for (ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (side->dump || side->playback) continue;
    ob_error *error = open_session(comparison, side, NULL, comparison->model,
                                   comparison->input_shapes, is_dynamic, &side->session);
    if (!error) continue;
    if (ob_side_is_standard(side))
      side->gap = error;
    else if (ob_is_backend_failure(error))
      ob_note_failure(comparison, side, SIZE_MAX, error);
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
  for (ob_role role = 0; role < OB_ROLES; role++)
    OB_TRY(ob_backend_check_format(&comparison->sides[role].spec, comparison->model));
  OB_TRY(ob_model_pick_graph(comparison->model, comparison->options->signature,
                             &comparison->graph_index));
  comparison->graph = &comparison->model->graphs[comparison->graph_index];
  OB_TRY(ob_limit_stated(comparison->graph));
  comparison->has_state = ob_model_has_state(comparison->model);
  comparison->machine = ob_machine_create(comparison->model, NULL);
  index_graph(comparison);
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
    ob_judge_destroy(side->shared);
    if (side->groups) ob_groups_close(side->groups);
    if (side->pieces) ob_pieces_close(side->pieces);
    ob_session_close(side->failed_session);
    ob_session_close(side->session);
    ob_dump_close(side->dump);
    ob_playback_close(side->playback);
    ob_error_destroy(side->gap);
    ob_error_destroy(side->failure);
  }
  ob_samples_close(comparison->samples);
  ob_machine_destroy(comparison->machine);
  ob_model_close(comparison->model);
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
      .folds = comparison->folds,
      .declared = side->declared,
      .dump = side->judge ? NULL : side->dump,
      .profile = ob_profile_find(side->spec.profile),
      .sample_count = comparison->sample_count,
      .state_is_assumed = side->dump || side->judge, // only the first judge sees every run
      .machine = comparison->machine,
  });
}

const char *ob_tensor_label(const ob_comparison *comparison, int32_t tensor) {
  if (tensor == OB_ABSENT) return NULL;
  const char *name = comparison->graph->tensors[tensor].name,
             *prefix = comparison->model->index_prefix;
  if (*name || !prefix) return ob_arena_format(comparison->arena, "%s", name);
  return ob_arena_format(comparison->arena, "%s%d", prefix, tensor);
}
