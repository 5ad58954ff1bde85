#include "analysis/record/tape.h"

#include <stdlib.h>

#include "analysis/record/session_json.h"
#include "backend/interruption.h"

// One build of a cut model.
typedef struct track {
  ob_tape *tape;
  const ob_graph *graph;
  size_t index; // among the tape's cuts
  ob_session_info info;
  ob_session *live;        // while it is recorded
  ob_npz_member **members; // likewise, per output
  size_t next_run;         // while it is played
  ob_arena arena;
} track;

static json_t *tensor_ids(const ob_comparison *comparison, const int32_t *tensors, size_t count) {
  json_t *ids = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(
        ids, ob_trace_tensor_id(comparison->model, comparison->graph_index, tensors[i]));
  return ids;
}

static json_t *lane_json(const ob_comparison *comparison, const ob_rewrite *lane) {
  json_t *ops = lane->nodes ? json_array() : json_null();
  for (size_t i = 0; lane->nodes && i < lane->node_count; i++)
    json_array_append_new(ops, json_integer(lane->nodes[i]));
  return json_pack("{so so so so}", "ops", ops, "inputs",
                   tensor_ids(comparison, lane->inputs, lane->input_count), "outputs",
                   tensor_ids(comparison, lane->outputs, lane->output_count), "exposed",
                   tensor_ids(comparison, lane->exposed, lane->exposed_count));
}

// In terms of the user's model, so that it does not depend on how a release writes the cut.
static json_t *build_json(const ob_comparison *comparison, const ob_side *side,
                          const ob_rewrite *rewrite) {
  json_t *lanes = json_array();
  if (!rewrite->lane_count) json_array_append_new(lanes, lane_json(comparison, rewrite));
  for (size_t i = 0; i < rewrite->lane_count; i++)
    json_array_append_new(lanes, lane_json(comparison, &rewrite->lanes[i]));
  return json_pack("{so so}", "lanes", lanes, "option", ob_json_text(side->variation));
}

static json_t *inputs_digest(const ob_graph *graph, const ob_array *inputs) {
  ob_bytes *pieces = ob_alloc(graph->input_count + 1, sizeof *pieces);
  for (size_t i = 0; i < graph->input_count; i++)
    pieces[i] = (ob_bytes){inputs[i].data, ob_array_size(&inputs[i])};
  json_t *digest = ob_trace_digest(pieces, graph->input_count);
  free(pieces);
  return digest;
}

static json_t *cut_of(const track *build) {
  return json_array_get(build->tape->cuts, build->index);
}

static const char *array_name(size_t cut, size_t output, ob_arena *arena) {
  return ob_arena_format(arena, "cuts/%zu/%zu", cut, output);
}

static void close_track(void *context) {
  track *build = context;
  ob_session_close(build->live);
  ob_arena_clear(&build->arena);
  free(build);
}

// Returns `error`.
static ob_error *note_trouble(ob_tape *tape, ob_error *error) {
  if (error && !tape->error) tape->error = ob_copy_error(error);
  return error;
}

// A backend that ran the model a moment ago and is missing now has been lost as well.
static ob_error *note_if_lost(ob_tape *tape, ob_error *error) {
  bool is_lost = error && (error->code == OB_ERROR_IO || error->code == OB_ERROR_MISSING);
  return is_lost ? note_trouble(tape, error) : error;
}

static ob_error *record_run(void *context, const ob_array *inputs, ob_arena *arena,
                            ob_array *out_outputs) {
  track *build = context;
  ob_tape *tape = build->tape;
  ob_error *error = note_if_lost(tape, ob_session_run(build->live, inputs, arena, out_outputs));
  json_array_append_new(json_object_get(cut_of(build), "runs"),
                        json_pack("{so so}", "inputs", inputs_digest(build->graph, inputs), "error",
                                  ob_failure_json(error)));
  for (size_t i = 0; !error && i < build->graph->output_count; i++)
    error = note_trouble(tape, ob_npz_append(tape->writer, build->members[i], &out_outputs[i]));
  return error;
}

static ob_error *record_build(track *build, const ob_side *side, json_t *wanted,
                              const ob_model *model, const ob_session_options *options) {
  ob_tape *tape = build->tape;
  if (tape->error) return ob_copy_error(tape->error);
  ob_error *error = note_if_lost(tape, ob_session_open(&side->spec, model, options, &build->live));
  if (!error) build->info = *ob_session_describe(build->live);
  build->index = json_array_size(tape->cuts);
  json_array_append_new(tape->cuts, json_pack("{sO so so s[]}", "build", wanted, "error",
                                              ob_failure_json(error), "precision",
                                              ob_precision_json(build->info.precision), "runs"));
  build->members = OB_NEW(&build->arena, ob_npz_member *, build->graph->output_count);
  for (size_t i = 0; !error && i < build->graph->output_count; i++)
    build->members[i] = ob_npz_stack(tape->writer, array_name(build->index, i, &build->arena));
  return error;
}

static ob_error *miss(ob_tape *tape) {
  tape->misses++;
  return ob_fail(OB_ERROR_UNSUPPORTED, "the trace has no such run");
}

static bool is_build(const ob_tape *tape, size_t cut, const json_t *wanted) {
  return json_equal(json_object_get(json_array_get(tape->cuts, cut), "build"), wanted);
}

// The first run on these inputs from `start` on, and then from the top; SIZE_MAX if there is none.
static size_t find_run(const json_t *cut, const json_t *digest, size_t start) {
  const json_t *runs = json_object_get(cut, "runs");
  size_t count = json_array_size(runs);
  for (size_t step = 0; step < count; step++) {
    size_t run = (start + step) % count;
    if (json_equal(json_object_get(json_array_get(runs, run), "inputs"), digest)) return run;
  }
  return SIZE_MAX;
}

static ob_error *read_run(const track *build, size_t cut, size_t run, ob_arena *arena,
                          ob_array *out_outputs) {
  ob_tape *tape = build->tape;
  const json_t *runs = json_object_get(json_array_get(tape->cuts, cut), "runs");
  OB_TRY(ob_failure_from_json(json_object_get(json_array_get(runs, run), "error")));
  size_t row = 0;
  for (size_t i = 0; i < run; i++)
    row += !json_is_object(json_object_get(json_array_get(runs, i), "error"));
  for (size_t i = 0; i < build->graph->output_count; i++) {
    ob_trace_stack *stack;
    ob_dtype dtype = build->graph->tensors[build->graph->outputs[i]].dtype;
    OB_TRY(note_trouble(
        tape, ob_trace_find(tape->trace, array_name(cut, i, arena), dtype, row + 1, &stack)));
    OB_TRY(note_trouble(tape, ob_trace_read(tape->trace, stack, row, arena, &out_outputs[i])));
  }
  return NULL;
}

// An analysis with other options may ask in another order, so any build of the same cut will do.
static ob_error *play_run(void *context, const ob_array *inputs, ob_arena *arena,
                          ob_array *out_outputs) {
  track *build = context;
  ob_tape *tape = build->tape;
  json_t *digest = inputs_digest(build->graph, inputs);
  size_t cut = build->index, run = find_run(cut_of(build), digest, build->next_run);
  if (run != SIZE_MAX) build->next_run = run + 1;
  for (size_t other = 0; run == SIZE_MAX && other < json_array_size(tape->cuts); other++) {
    cut = other;
    if (is_build(tape, cut, json_object_get(cut_of(build), "build")))
      run = find_run(json_array_get(tape->cuts, cut), digest, 0);
  }
  json_decref(digest);
  return run == SIZE_MAX ? miss(tape) : read_run(build, cut, run, arena, out_outputs);
}

static ob_error *play_build(track *build, const ob_side *side, const json_t *wanted) {
  ob_tape *tape = build->tape;
  build->index = SIZE_MAX;
  for (size_t cut = 0; cut < json_array_size(tape->cuts); cut++) {
    if (!is_build(tape, cut, wanted)) continue;
    build->index = cut;
    if (!tape->is_played[cut]) break;
  }
  if (build->index == SIZE_MAX) return miss(tape);
  tape->is_played[build->index] = true;
  build->info = *ob_session_describe(side->session);
  build->info.precision = ob_precision_from_json(json_object_get(cut_of(build), "precision"));
  return ob_failure_from_json(json_object_get(cut_of(build), "error"));
}

ob_error *ob_tape_open_session(ob_tape *tape, const ob_comparison *comparison, const ob_side *side,
                               const ob_rewrite *rewrite, const ob_model *model,
                               const ob_session_options *options, ob_session **out_session) {
  track *build = ob_alloc(1, sizeof *build);
  *build = (track){tape, &model->graphs[options->graph]};
  json_t *wanted = build_json(comparison, side, rewrite);
  ob_error *error = tape->writer ? record_build(build, side, wanted, model, options)
                                 : play_build(build, side, wanted);
  json_decref(wanted);
  ob_session_proxy proxy = {build, &build->info, tape->writer ? record_run : play_run, close_track};
  *out_session = error ? NULL : ob_session_from_proxy(&proxy);
  if (error) close_track(build);
  return error;
}
