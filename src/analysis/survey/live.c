// Times and checks each model on each backend.
#include <string.h>

#include "analysis/comparison.h"
#include "analysis/survey/pick.h"
#include "analysis/survey/survey.h"
#include "analysis/survey/timing.h"
#include "base/text.h"
#include "data/trace.h"

// One row while it is made.
typedef struct trial {
  const ob_survey_options *survey;
  ob_diff_options diff;
  ob_survey_row *row;
  ob_arena *arena; // the survey's
  ob_arena scratch;
} trial;

static const char *kept(const trial *work, const char *text) {
  return ob_arena_format(work->arena, "%s", text ? text : "");
}

static void take_error(const trial *work, const ob_error *error) {
  ob_survey_row *row = work->row;
  const char *hint = error->hint;
  if (ob_is_backend_failure(error)) {
    row->verdict = OB_SURVEY_FAULT;
    hint = "opblame diff finds the op that it fails on";
  } else {
    row->verdict = error->code == OB_ERROR_UNSUPPORTED ? OB_SURVEY_UNSUPPORTED
                   : error->code == OB_ERROR_MISSING   ? OB_SURVEY_UNAVAILABLE
                                                       : OB_SURVEY_ERROR;
  }
  row->objection =
      ob_arena_format(work->arena, "%s%s%s", error->message, hint ? "; " : "", hint ? hint : "");
}

static ob_error *check_pairing(trial *work) {
  ob_survey_row *row = work->row;
  ob_backend_spec spec;
  OB_TRY(ob_backend_parse(&work->scratch, row->source, &spec));
  if (spec.dump_path)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "a dump can't be timed"), "use opblame diff");
  row->device.place = kept(work, spec.place);
  const char *at = strstr(row->source, ob_arena_format(&work->scratch, "@%s", row->device.place));
  if (spec.place && at)
    row->backend = ob_arena_format(work->arena, "%.*s%s", (int)(at - row->source), row->source,
                                   at + 1 + strlen(spec.place));
  ob_model *model;
  OB_TRY(ob_model_open(row->model, &model));
  json_t *hash = ob_trace_digest(&model->bytes, 1);
  row->model_hash = kept(work, json_string_value(hash));
  json_decref(hash);
  ob_error *error = ob_backend_check_format(&spec, model);
  if (error) error->code = OB_ERROR_UNSUPPORTED;
  ob_model_close(model);
  return error;
}

static void take_session(const trial *work, const ob_side *side) {
  const ob_session_info *info = ob_session_describe(side->session);
  ob_survey_row *row = work->row;
  row->device.name = kept(work, info->device.name);
  row->device.architecture = kept(work, info->device.architecture);
  row->device.system = kept(work, info->device.system);
  row->version = kept(work, info->version);
  row->nodes = info->nodes;
  row->delegated = info->delegated;
  row->partitions = info->partitions;
  if (side->spec.is_accelerator && info->delegated < 0)
    row->remark = "it does not tell which ops it ran, so they may have run on the CPU";
  else if (row->timed_by && strcmp(row->timed_by, "host") == 0)
    row->remark = "it tells no times, so these include the way there and back";
}

static ob_error *time_runs(trial *work, ob_comparison *comparison) {
  const ob_side *side = &comparison->sides[OB_ROLE_TARGET];
  ob_sample sample;
  ob_error *error = ob_sample_read(comparison, 0, &sample);
  if (!error)
    error = ob_time_session(side->session, sample.inputs, comparison->graph->output_count,
                            work->survey->warmup, work->survey->runs, work->row);
  take_session(work, side);
  // A backend is right to refuse inputs that the model does not allow.
  ob_error *invalid =
      error && ob_is_backend_failure(error) ? ob_sample_check(comparison, &sample) : NULL;
  ob_arena_clear(&sample.arena);
  if (invalid) ob_error_destroy(error);
  return invalid ? invalid : error;
}

// A comparison builds the model just as diff will. Its other side is the oracle, which stays idle.
static ob_error *measure(trial *work) {
  ob_diff_options options = work->diff;
  options.backends[OB_ROLE_REF] = "oracle";
  ob_comparison comparison = {&options, &work->scratch, &(ob_record){0}};
  ob_error *error = ob_comparison_open(&comparison);
  if (!error && comparison.failure) take_error(work, comparison.failure);
  if (!error && !comparison.failure) error = time_runs(work, &comparison);
  ob_comparison_close(&comparison);
  return error;
}

static const char *objection_to(const trial *work, const ob_record *record) {
  if (record->verdict == OB_VERDICT_IDENTICAL || record->verdict == OB_VERDICT_ROUNDING)
    return record->samples_flipped <= work->survey->max_flips
               ? NULL
               : ob_arena_format(work->arena, "%zu of %zu predictions flip, past --max-flips",
                                 record->samples_flipped, record->samples);
  const ob_finding *first = record->finding_count ? record->findings : NULL;
  if (!first || first->severity != OB_SEVERITY_FAULT || !first->cause)
    return kept(work, record->summary);
  if (record->verdict == OB_VERDICT_FALLBACK)
    return ob_arena_format(work->arena, "%s: %s", record->summary, first->message);
  return ob_arena_format(work->arena, "%s (cause: %s)", record->summary, first->cause);
}

static ob_error *check(trial *work) {
  ob_survey_row *row = work->row;
  ob_record record;
  ob_error *error = ob_diff(&work->diff, &work->scratch, &record);
  if (error) { // the backend has just run, so this is no word on it
    error->code = OB_ERROR_IO;
    return error;
  }
  row->verdict = (ob_survey_verdict)record.verdict;
  row->samples = (int64_t)record.samples;
  row->flips = (int64_t)record.samples_flipped;
  row->objection = objection_to(work, &record);
  if (row->flips && !row->remark)
    row->remark =
        ob_arena_format(work->arena, "rounding flips %zu of %zu prediction%s",
                        record.samples_flipped, record.samples, ob_plural(record.samples));
  return NULL;
}

// Timing comes first, while the device's caches are as cold as they will get.
static void fill_row(const ob_survey_options *options, ob_arena *arena, ob_survey_row *row) {
  trial work = {options, options->diff, row, arena};
  work.diff.model = row->model;
  work.diff.backends[OB_ROLE_TARGET] = row->source;
  ob_error *error = check_pairing(&work);
  if (!error) error = measure(&work);
  if (!error && !row->objection) error = check(&work);
  if (error) take_error(&work, error);
  ob_error_destroy(error);
  ob_arena_clear(&work.scratch);
}

static bool has_launcher(const ob_survey_row *row) {
  return strstr(row->source, ",launcher=") != NULL;
}

// A backend that never answered is on the device that it told of for another model, or else on
// that of another backend in its place.
static ob_survey_device device_for(const ob_survey_row *row, const ob_survey_row *rows,
                                   size_t count) {
  ob_survey_device device = row->device;
  device.name = *device.place ? device.place : "this machine";
  int best = 0;
  for (const ob_survey_row *other = rows; other < rows + count; other++) {
    if (!*other->device.name || strcmp(other->device.place, row->device.place) != 0) continue;
    int likeness =
        1 + (has_launcher(other) == has_launcher(row)) + (strcmp(other->source, row->source) == 0);
    if (likeness > best) best = likeness, device = other->device;
  }
  return device;
}

ob_survey_table ob_survey_live(const ob_survey_options *options, ob_arena *arena) {
  size_t count = options->model_count * options->backend_count;
  ob_survey_row *rows = OB_NEW(arena, ob_survey_row, count);
  for (size_t i = 0; i < count; i++) {
    rows[i] = ob_survey_blank_row();
    rows[i].model = options->models[i / options->backend_count];
    rows[i].backend = rows[i].source = options->backends[i % options->backend_count];
    options->diff.progress("surveying", i, count);
    fill_row(options, arena, &rows[i]);
  }
  options->diff.progress(NULL, 0, 0);
  ob_survey_row *placed = ob_arena_copy(arena, rows, count * sizeof *rows);
  for (size_t i = 0; i < count; i++)
    if (!*rows[i].device.name) placed[i].device = device_for(&rows[i], rows, count);
  return ob_survey_pick(placed, count, arena);
}
