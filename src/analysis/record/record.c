#include "analysis/record/record.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/capture.h"
#include "analysis/pieces.h"
#include "analysis/record/playback.h"
#include "analysis/record/session_json.h"
#include "base/file.h"

typedef struct recorder {
  const char *path;
  ob_comparison comparison;
  ob_recording recording;
  ob_npz_writer *writer;
  json_t *manifest;
  ob_npz_member *manifest_member;
  ob_npz_member **inputs, **outputs, **repeats;
  ob_npz_member **tensors; // per tensor, or NULL for one that is not captured
} recorder;

static ob_side *target_of(recorder *work) {
  return &work->comparison.sides[OB_ROLE_TARGET];
}

static ob_npz_member *add_array(recorder *work, const char *group, size_t number, int32_t tensor) {
  const ob_comparison *comparison = &work->comparison;
  const ob_tensor *own = &comparison->graph->tensors[tensor];
  const char *array = ob_arena_format(comparison->arena, "%s/%zu", group, number);
  json_t *entry = json_pack("{ss so ss}", "array", array, "name", ob_json_text(own->name), "dtype",
                            ob_dtypes[own->dtype].name);
  if (comparison->model->index_prefix) json_object_set_new(entry, "index", json_integer(tensor));
  json_array_append_new(json_object_get(work->manifest, group), entry);
  return ob_npz_stack(work->writer, array);
}

static ob_npz_member **add_ports(recorder *work, const char *group, const int32_t *ports,
                                 size_t count) {
  ob_npz_member **members = OB_NEW(work->comparison.arena, ob_npz_member *, count);
  for (size_t i = 0; i < count; i++) members[i] = add_array(work, group, i, ports[i]);
  return members;
}

static void add_tensors(recorder *work, const ob_array *values) {
  const ob_comparison *comparison = &work->comparison;
  const ob_graph *graph = comparison->graph;
  work->tensors = OB_NEW(comparison->arena, ob_npz_member *, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    const ob_tensor *tensor = &graph->tensors[t];
    bool is_input = comparison->ends[t] && comparison->producers[t] == OB_ABSENT,
         has_id = comparison->model->index_prefix || *tensor->name;
    if (target_of(work)->pieces->captured[t] && values[t].data && !tensor->data && has_id &&
        (!is_input || tensor->is_state) && ob_dtypes[tensor->dtype].size)
      work->tensors[t] = add_array(work, "tensors", t, (int32_t)t);
  }
}

static ob_error *append_all(recorder *work, ob_npz_member **members, const ob_array *rows,
                            size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!members[i]) continue;
    if (!rows[i].data) return ob_fail(OB_ERROR_BACKEND, "a tensor has no value on some samples");
    OB_TRY(ob_npz_append(work->writer, members[i], &rows[i]));
  }
  return NULL;
}

static ob_error *give_up(const ob_error *cause) {
  ob_error *error =
      ob_error_log(ob_fail(cause->code, "%s; no trace was written", cause->message), cause->log);
  if (ob_is_backend_failure(cause))
    return ob_error_hint(error, "opblame diff on this backend finds the op that it fails on");
  return cause->hint ? ob_error_hint(error, "%s", cause->hint) : error;
}

static ob_error *run_untouched(recorder *work, ob_npz_member **members, ob_sample *sample) {
  ob_comparison *comparison = &work->comparison;
  OB_TRY(ob_sample_run(comparison, sample));
  if (comparison->failure) return give_up(comparison->failure);
  return append_all(work, members, sample->outputs[OB_ROLE_TARGET],
                    comparison->graph->output_count);
}

static ob_error *take_first_runs(recorder *work, ob_sample *sample) {
  const ob_comparison *comparison = &work->comparison;
  ob_side *side = target_of(work);
  OB_TRY(append_all(work, work->inputs, sample->inputs, comparison->graph->input_count));
  OB_TRY(run_untouched(work, work->outputs, sample));
  const ob_array *values = ob_capture(comparison, side, sample);
  const ob_error *trouble = side->pieces ? side->pieces->first_error : NULL;
  OB_TRY(ob_backend_interruption(&side->spec));
  if (trouble && side->pieces->is_broken) return give_up(trouble);
  if (!side->is_exposed) return NULL;
  if (!work->tensors) add_tensors(work, values);
  return append_all(work, work->tensors, values, comparison->graph->tensor_count);
}

static ob_error *take_sample(recorder *work, size_t index, bool is_repeat) {
  ob_comparison *comparison = &work->comparison;
  comparison->options->progress(is_repeat ? "repeating" : "recording", index,
                                comparison->sample_count);
  ob_sample sample;
  ob_error *error = ob_sample_read(comparison, index, &sample);
  if (!error)
    error =
        is_repeat ? run_untouched(work, work->repeats, &sample) : take_first_runs(work, &sample);
  ob_arena_clear(&sample.arena);
  return error;
}

// The order of diff's runs: every sample, a generated one if there is just one, and all again.
static ob_error *take_samples(recorder *work) {
  ob_comparison *comparison = &work->comparison;
  const ob_graph *graph = comparison->graph;
  size_t count = comparison->sample_count;
  work->inputs = add_ports(work, "inputs", graph->inputs, graph->input_count);
  work->outputs = add_ports(work, "outputs", graph->outputs, graph->output_count);
  bool has_extra = count == 1 && !comparison->has_state && ob_sample_can_invent(comparison);
  json_object_set_new(work->manifest, "extra_sample", json_boolean(has_extra));
  for (size_t i = 0; i < count + has_extra; i++) OB_TRY(take_sample(work, i, false));
  if (comparison->has_state) return NULL;
  work->repeats = add_ports(work, "repeats", graph->outputs, graph->output_count);
  for (size_t i = 0; i < count; i++) OB_TRY(take_sample(work, i, true));
  return NULL;
}

static json_t *begin_manifest(const ob_comparison *comparison) {
  const ob_backend_spec *spec = &comparison->sides[OB_ROLE_TARGET].spec;
  json_t *labels = json_array();
  for (size_t i = 0; i < comparison->sample_count; i++) {
    ob_arena scratch = {0};
    json_array_append_new(labels, ob_json_text(ob_samples_label(comparison->samples, i, &scratch)));
    ob_arena_clear(&scratch);
  }
  json_t *backend =
      json_pack("{so so so sb sb si}", "spec", ob_json_text(spec->text), "name",
                ob_json_text(spec->label), "profile", ob_json_text(spec->profile), "accelerator",
                spec->is_accelerator, "has_optimiser", spec->has_optimiser, "threads",
                comparison->options->threads ? comparison->options->threads : 1);
  return json_pack("{si ss so so sI so s[] s[] s[] s[] s[]}", "format", OB_TRACE_FORMAT, "opblame",
                   OB_VERSION, "model",
                   ob_trace_describe_model(comparison->model, comparison->graph_index,
                                           comparison->options->model),
                   "backend", backend, "samples", (json_int_t)comparison->sample_count, "labels",
                   labels, "inputs", "outputs", "repeats", "tensors", "cuts");
}

static void describe_side(recorder *work) {
  const ob_side *side = target_of(work);
  ob_manifest_put_session(work->manifest, ob_session_describe(side->session));
  json_object_set_new(work->manifest, "precision", ob_precision_json(side->declared));
  json_t *not_run = json_array();
  for (size_t n = 0; side->is_exposed && n < work->comparison.graph->node_count; n++)
    if (!side->pieces->included[n]) json_array_append_new(not_run, json_integer((json_int_t)n));
  json_object_set_new(work->manifest, "capture",
                      json_pack("{so so}", "ops_not_run", not_run, "error",
                                ob_failure_json(side->pieces ? side->pieces->first_error : NULL)));
}

static ob_error *spare_sidecars(const ob_model *model, const char *path, ob_arena *arena) {
  for (size_t i = 0; i < model->sidecar_count; i++)
    if (ob_file_is_same(path,
                        ob_arena_format(arena, "%s/%s", model->folder, model->sidecars[i].name)))
      return ob_fail(OB_ERROR_USAGE, "--output would overwrite %s, which has the model's weights",
                     path);
  return NULL;
}

static ob_error *capture(recorder *work) {
  ob_comparison *comparison = &work->comparison;
  OB_TRY(ob_comparison_open(comparison));
  OB_TRY(spare_sidecars(comparison->model, work->path, comparison->arena));
  if (comparison->failure) return give_up(comparison->failure);
  ob_side *ref = &comparison->sides[OB_ROLE_REF];
  ob_session_close(ref->session); // nothing is compared yet
  ref->session = NULL;
  ob_side *target = target_of(work);
  target->spec.profile = ob_session_describe(target->session)->profile;
  work->manifest = begin_manifest(comparison);
  work->recording.spec = target->spec;
  OB_TRY(take_samples(work));
  describe_side(work);
  return ob_backend_interruption(&target->spec);
}

static ob_error *put_manifest(recorder *work) {
  char *text = json_dumps(work->manifest, JSON_COMPACT);
  ob_array bytes = {OB_UINT8, {1, {(int64_t)strlen(text)}}, text};
  ob_error *error = ob_npz_put(work->writer, OB_TRACE_MANIFEST, &bytes, &work->manifest_member);
  free(text);
  return error;
}

static ob_error *open_draft(const char *path, void *context) {
  recorder *work = context;
  return ob_trace_open(path, work->path, &work->recording.tape.trace);
}

// The analysis runs on the trace, as it will later, so it asks for the very same cut models.
static ob_error *tape_cuts(recorder *work, ob_record *out_record) {
  OB_TRY(put_manifest(work));
  OB_TRY(ob_npz_lend(work->writer, open_draft, work));
  work->recording.tape.cuts = json_object_get(work->manifest, "cuts");
  work->recording.tape.writer = work->writer;
  ob_diff_options options = *work->comparison.options;
  options.samples = (ob_sample_options){0};
  options.recording = &work->recording;
  OB_TRY(ob_diff(&options, work->comparison.arena, out_record));
  return ob_backend_interruption(&work->recording.spec);
}

ob_error *ob_record_trace(const ob_diff_options *options, const char *path, ob_arena *arena,
                          ob_record *out_record, json_t **out_manifest) {
  recorder work = {path, {options, arena, out_record}};
  ob_error *error = ob_npz_begin(path, &work.writer);
  if (!error) error = capture(&work);
  options->progress(NULL, 0, 0);
  ob_comparison_close(&work.comparison);
  if (!error) error = tape_cuts(&work, out_record);
  ob_trace_close(work.recording.tape.trace);
  ob_error_destroy(work.recording.tape.error);
  if (!error) error = put_manifest(&work);
  if (!error) error = ob_npz_save(work.writer);
  ob_npz_end(work.writer);
  if (error) json_decref(work.manifest);
  *out_manifest = error ? NULL : work.manifest;
  return error;
}
