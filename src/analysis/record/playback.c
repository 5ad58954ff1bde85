#include "analysis/record/playback.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/findings.h"
#include "analysis/pieces.h"
#include "analysis/record/session_json.h"
#include "base/text.h"

enum { MAX_SAMPLES = 1 << 24 };

struct ob_playback {
  const ob_graph *graph;
  ob_tape *tape, own_tape;
  json_t *manifest;
  ob_session_info info;
  size_t samples, rows;
  ob_trace_stack **tensors;            // per tensor: an input's, the exposed run's, or NULL
  ob_trace_stack **outputs, **repeats; // per output; `repeats` may be NULL
  bool is_exposed;
  bool *has_run; // per row
};

static ob_error *find_ports(ob_playback *playback, const char *group, const int32_t *ports,
                            size_t count, size_t rows, ob_arena *arena,
                            ob_trace_stack ***out_stacks) {
  *out_stacks = OB_NEW(arena, ob_trace_stack *, count);
  for (size_t i = 0; i < count; i++)
    OB_TRY(ob_trace_find(playback->tape->trace, ob_arena_format(arena, "%s/%zu", group, i),
                         playback->graph->tensors[ports[i]].dtype, rows, &(*out_stacks)[i]));
  return NULL;
}

// `names` has each name's index, for a format without indices.
static ob_error *find_tensor(ob_playback *playback, const json_t *entry, const json_t *names) {
  const ob_graph *graph = playback->graph;
  const json_t *index = names ? json_object_get(names, ob_json_text_or(entry, "name", ""))
                              : json_object_get(entry, "index");
  const char *array = ob_json_text_or(entry, "array", "?");
  size_t tensor = json_is_integer(index) ? (size_t)json_integer_value(index) : SIZE_MAX;
  if (tensor >= graph->tensor_count || !ob_dtypes[graph->tensors[tensor].dtype].size)
    return ob_trace_damaged(playback->tape->trace, "%s is no tensor of the model", array);
  if (graph->tensors[tensor].data || playback->tensors[tensor]) return NULL;
  playback->is_exposed = true;
  return ob_trace_find(playback->tape->trace, array, graph->tensors[tensor].dtype, playback->rows,
                       &playback->tensors[tensor]);
}

static ob_error *find_tensors(ob_playback *playback, const ob_comparison *comparison) {
  json_t *names = comparison->model->index_prefix ? NULL : json_object();
  for (int32_t t = 0; names && t < (int32_t)playback->graph->tensor_count; t++) {
    json_t *name = ob_trace_tensor_id(comparison->model, comparison->graph_index, t);
    if (json_string_length(name))
      json_object_set_new(names, json_string_value(name), json_integer(t));
    json_decref(name);
  }
  const json_t *entries = json_object_get(playback->manifest, "tensors");
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < json_array_size(entries); i++)
    error = find_tensor(playback, json_array_get(entries, i), names);
  json_decref(names);
  return error;
}

// Inputs that no run could have had would make sound ops look wrong.
static ob_error *check_input(const ob_playback *playback, size_t input,
                             const ob_trace_stack *stack) {
  const ob_tensor *tensor = &playback->graph->tensors[playback->graph->inputs[input]];
  const ob_shape *first = ob_trace_shape(stack, 0);
  bool fits = tensor->is_shapeless || !tensor->shape.rank || first->rank == tensor->shape.rank;
  for (size_t row = 1; fits && row < playback->rows; row++)
    fits = ob_shape_equal(first, ob_trace_shape(stack, row));
  if (fits) return NULL;
  return ob_trace_damaged(playback->tape->trace,
                          "the rows of inputs/%zu don't have one shape of the input's rank", input);
}

static ob_error *find_arrays(ob_playback *playback, const ob_comparison *comparison) {
  const ob_graph *graph = playback->graph;
  ob_arena *arena = comparison->arena;
  ob_trace *trace = playback->tape->trace;
  json_int_t samples = json_integer_value(json_object_get(playback->manifest, "samples"));
  if (samples < 1 || samples > MAX_SAMPLES)
    return ob_trace_damaged(trace, "its number of samples is not from 1 to %d", MAX_SAMPLES);
  playback->samples = (size_t)samples;
  playback->rows =
      playback->samples + json_is_true(json_object_get(playback->manifest, "extra_sample"));
  ob_trace_stack **inputs;
  OB_TRY(find_ports(playback, "inputs", graph->inputs, graph->input_count, playback->rows, arena,
                    &inputs));
  OB_TRY(find_ports(playback, "outputs", graph->outputs, graph->output_count, playback->rows, arena,
                    &playback->outputs));
  if (ob_trace_has(trace, "repeats/0"))
    OB_TRY(find_ports(playback, "repeats", graph->outputs, graph->output_count, playback->samples,
                      arena, &playback->repeats));
  playback->has_run = OB_NEW(arena, bool, playback->rows);
  playback->tensors = OB_NEW(arena, ob_trace_stack *, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++) {
    OB_TRY(check_input(playback, i, inputs[i]));
    playback->tensors[graph->inputs[i]] = inputs[i];
  }
  OB_TRY(find_tensors(playback, comparison));
  for (size_t i = 0; playback->is_exposed && i < graph->output_count; i++) {
    const ob_tensor *output = &graph->tensors[graph->outputs[i]];
    if (!playback->tensors[graph->outputs[i]] && !output->data)
      return ob_trace_damaged(trace, "its tensors lack the output %s", output->name);
  }
  return NULL;
}

// The manifest's word counts, since a later release may read the backend's name otherwise, or not
// at all. Parsing it adds only the options that are worth a try.
static void adopt_spec(const json_t *backend, ob_arena *arena, ob_backend_spec *spec) {
  ob_backend_spec recorded;
  ob_error *error = ob_backend_parse(arena, ob_json_text_or(backend, "spec", ""), &recorded);
  if (error || recorded.dump_path) recorded = *spec;
  ob_error_destroy(error);
  recorded.is_oracle = false; // it is judged like any other, also as the reference
  recorded.text = spec->text;
  recorded.dump_path = spec->dump_path;
  recorded.label = ob_arena_format(arena, "%s", ob_json_text_or(backend, "name", spec->label));
  const ob_profile *profile = ob_profile_find(ob_json_text_or(backend, "profile", NULL));
  recorded.profile = profile ? profile->name : NULL;
  recorded.is_accelerator = json_is_true(json_object_get(backend, "accelerator"));
  recorded.has_optimiser = json_is_true(json_object_get(backend, "has_optimiser"));
  *spec = recorded;
}

static ob_error *refuse_run(void *context, const ob_array *inputs, ob_arena *arena,
                            ob_array *out_outputs) {
  (void)context, (void)inputs, (void)arena, (void)out_outputs;
  return ob_fail(OB_ERROR_UNSUPPORTED, "a trace can't run other inputs than its own");
}

ob_error *ob_playback_open(ob_comparison *comparison, ob_side *side) {
  ob_recording *recording = side->role == OB_ROLE_TARGET ? comparison->options->recording : NULL;
  const char *path = side->spec.dump_path;
  if (!recording && !(path && ob_trace_is(path))) return NULL;
  ob_playback *playback = side->playback = OB_NEW(comparison->arena, ob_playback, 1);
  playback->graph = comparison->graph;
  ob_tape *tape = playback->tape = recording ? &recording->tape : &playback->own_tape;
  if (!recording) OB_TRY(ob_trace_open(path, path, &tape->trace));
  playback->manifest = ob_trace_manifest(tape->trace);
  if (recording) {
    side->spec = recording->spec;
  } else {
    OB_TRY(ob_trace_check_model(tape->trace, comparison->model, comparison->graph_index));
    adopt_spec(json_object_get(playback->manifest, "backend"), comparison->arena, &side->spec);
    tape->cuts = json_object_get(playback->manifest, "cuts");
    tape->is_played = OB_NEW(comparison->arena, bool, json_array_size(tape->cuts));
  }
  playback->info = ob_manifest_session(playback->manifest, comparison->model, comparison->arena);
  playback->info.profile = side->spec.profile;
  side->session = ob_session_from_proxy(&(ob_session_proxy){NULL, &playback->info, refuse_run});
  side->declared = playback->info.precision;
  return find_arrays(playback, comparison);
}

void ob_playback_close(ob_playback *playback) {
  if (!playback) return;
  ob_trace_close(playback->own_tape.trace);
  ob_error_destroy(playback->own_tape.error);
}

size_t ob_playback_sample_count(const ob_playback *playback) {
  return playback->samples;
}

const char *ob_playback_label(const ob_playback *playback, size_t sample, ob_arena *arena) {
  const char *label =
      json_string_value(json_array_get(json_object_get(playback->manifest, "labels"), sample));
  return label ? ob_arena_format(arena, "%s", label) : ob_arena_format(arena, "sample %zu", sample);
}

ob_tape *ob_playback_tape(ob_playback *playback) {
  return playback->tape;
}

ob_error *ob_playback_read(ob_playback *playback, size_t sample, ob_arena *arena,
                           ob_array *out_values) {
  if (sample >= playback->rows) return refuse_run(NULL, NULL, NULL, NULL);
  for (size_t t = 0; t < playback->graph->tensor_count; t++)
    if (playback->tensors[t])
      OB_TRY(ob_trace_read(playback->tape->trace, playback->tensors[t], sample, arena,
                           &out_values[t]));
  return NULL;
}

ob_error *ob_playback_run(ob_playback *playback, size_t sample, ob_arena *arena,
                          ob_array *out_outputs) {
  bool is_repeat = playback->has_run[sample] && playback->repeats && sample < playback->samples;
  playback->has_run[sample] = true;
  ob_trace_stack **stacks = is_repeat ? playback->repeats : playback->outputs;
  for (size_t i = 0; i < playback->graph->output_count; i++)
    OB_TRY(ob_trace_read(playback->tape->trace, stacks[i], sample, arena, &out_outputs[i]));
  return NULL;
}

void ob_playback_prepare(const ob_comparison *comparison, ob_side *side) {
  const ob_playback *playback = side->playback;
  const ob_graph *graph = comparison->graph;
  const json_t *capture = json_object_get(playback->manifest, "capture"),
               *not_run = json_object_get(capture, "ops_not_run");
  ob_pieces *pieces = side->pieces = OB_NEW(comparison->arena, ob_pieces, 1);
  pieces->first_error = ob_failure_from_json(json_object_get(capture, "error"));
  pieces->captured = OB_NEW(comparison->arena, bool, graph->tensor_count);
  pieces->included = OB_NEW(comparison->arena, bool, graph->node_count);
  for (size_t t = 0; t < graph->tensor_count; t++) pieces->captured[t] = playback->tensors[t];
  memset(pieces->included, true, graph->node_count);
  for (size_t i = 0; i < json_array_size(not_run); i++) {
    size_t node = (size_t)json_integer_value(json_array_get(not_run, i));
    if (node < graph->node_count) pieces->included[node] = false;
  }
  side->is_exposed = playback->is_exposed;
}

ob_error *ob_playback_finish(ob_comparison *comparison, const ob_side *side) {
  ob_tape *tape = side->playback->tape;
  ob_error *error = tape->error;
  tape->error = NULL;
  OB_TRY(error);
  if (tape->misses)
    ob_add_note(comparison, side->role,
                OB_SAY(comparison, "the trace lacks %zu run%s of cut models that could tell more",
                       tape->misses, ob_plural(tape->misses)),
                "run diff on the backend itself, or record with these options and this release");
  return NULL;
}
