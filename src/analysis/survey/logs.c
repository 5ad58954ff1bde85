// The survey's table from the logs of benchmark_model and of apps.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/place/place.h"
#include "analysis/survey/log_names.h"
#include "analysis/survey/pick.h"
#include "analysis/survey/survey.h"
#include "data/entries.h"

typedef struct harvest {
  ob_arena *arena;
  const char *folder_name; // of the one that the user named, or that holds the named file
  size_t folder_length;    // of its path
  ob_buffer rows;
  ob_buffer path_names; // per row, the device by its path
  ob_buffer skipped;
} harvest;

// With the flags that make it another choice for an app.
static const char *backend_name(const ob_log_run *run, const char *delegate, ob_arena *arena) {
  if (strcmp(delegate, "NNAPI") != 0) return delegate;
  return ob_arena_format(arena, "%s%s%s%s", delegate, run->chosen_driver ? ":" : "",
                         run->chosen_driver ? run->chosen_driver : "",
                         run->allows_fp16 > 0 ? ",fp16" : "");
}

static void judge_run(const ob_log_run *run, const ob_placement *placement, ob_arena *arena,
                      ob_survey_row *row) {
  bool is_cpu = strcmp(placement->backend, "CPU") == 0 || ob_log_is_on_cpu(placement->backend);
  row->verdict = OB_SURVEY_UNCHECKED;
  if (run->missing_op) {
    row->verdict = OB_SURVEY_UNSUPPORTED;
    row->objection = run->missing_op;
  } else if (placement->verdict == OB_PLACED_FALLBACK) {
    row->verdict = OB_SURVEY_FALLBACK;
    row->objection = placement->finding_count
                         ? ob_arena_format(arena, "%s: %s", placement->summary,
                                           placement->findings->finding.message)
                         : placement->summary;
  } else if (strstr(row->backend, "NNAPI:nnapi-reference")) {
    row->verdict = OB_SURVEY_FALLBACK;
    row->objection = "that is Android's own CPU code";
  } else if (run->has_failed) {
    row->verdict = OB_SURVEY_FAULT;
    row->objection = "the benchmark stopped with an error";
  } else if (placement->verdict == OB_PLACED_UNTOLD && !is_cpu) {
    row->verdict = OB_SURVEY_INCONCLUSIVE;
    row->objection = "the log does not say that the delegate ran anything";
  } else if (row->latency < 0) {
    row->objection = "the log has no times";
  } else if (run->ignored_flags) {
    row->remark = ob_arena_format(arena, "the tool ignored %s", run->ignored_flags);
  }
}

static void add_row(harvest *found, const char *path, const ob_log_run *run,
                    const ob_placement *placement) {
  ob_arena *arena = found->arena;
  ob_survey_row row = ob_survey_blank_row();
  const char *model = run->model && *basename(run->model) ? basename(run->model) : NULL;
  row.device.name = run->device;
  row.model = model ? model : "an unnamed model";
  row.backend = backend_name(run, placement->backend, arena);
  row.source = ob_arena_format(arena, "%s:%zu", path, run->line);
  row.nodes = placement->nodes;
  row.delegated = placement->delegated;
  row.partitions = placement->partitions;
  row.times = run->times;
  if (run->times.average >= 0 && isfinite(run->times.average)) {
    row.timed_by = "log";
    row.latency = run->times.average; // older tools tell no median
    if (run->times.deviation >= 0) {
      row.low = fmax(0, row.latency - run->times.deviation);
      row.high = row.latency + run->times.deviation;
    }
  }
  judge_run(run, placement, arena, &row);
  const char *by_path = ob_device_from_path(path + found->folder_length, model, arena);
  if (!*by_path) by_path = found->folder_name;
  ob_buffer_append(&found->rows, &row, sizeof row);
  ob_buffer_append(&found->path_names, (const void *)&by_path, sizeof by_path);
}

// Takes the error.
static void skip(harvest *found, ob_error *error) {
  const char *reason = ob_arena_format(found->arena, "%s", error->message);
  ob_buffer_append(&found->skipped, (const void *)&reason, sizeof reason);
  ob_error_destroy(error);
}

static ob_error *read_log(harvest *found, const char *path) {
  ob_log log;
  OB_TRY(ob_log_read(path, found->arena, &log));
  if (!log.run_count) return ob_fail(OB_ERROR_DATA, "%s has no run in it", path);
  ob_placement *placements;
  OB_TRY(ob_place_log(&log, &(ob_place_subject){0}, &(ob_rules){0}, found->arena, &placements));
  for (size_t i = 0; i < log.run_count; i++) add_row(found, path, &log.runs[i], &placements[i]);
  return NULL;
}

static void read_entry(harvest *found, const ob_entry *entry) {
  ob_entry *entries = NULL;
  size_t count = 0;
  ob_error *error =
      entry->kind == OB_ENTRY_FOLDER ? ob_entry_list(entry, found->arena, &entries, &count) : NULL;
  // An empty size is also that of a pipe, which would never end.
  if (entry->kind != OB_ENTRY_FOLDER)
    error = entry->size ? read_log(found, entry->path)
                        : ob_fail(OB_ERROR_DATA, "%s is empty or unreadable", entry->path);
  if (error) skip(found, error);
  for (size_t i = 0; i < count; i++)
    if (entries[i].name[0] != '.') read_entry(found, &entries[i]);
}

static ob_error *read_path(harvest *found, const char *path) {
  ob_entry *root = OB_NEW(found->arena, ob_entry, 1);
  OB_TRY(ob_entry_at(path, found->arena, root));
  bool is_folder = root->kind == OB_ENTRY_FOLDER;
  found->folder_length = is_folder ? strlen(root->path) + 1 : (size_t)(root->name - root->path);
  char *folder = realpath(ob_arena_format(found->arena, "%.*s%s", (int)found->folder_length,
                                          root->path, is_folder ? "" : "."),
                          NULL);
  found->folder_name = ob_arena_format(found->arena, "%s", folder ? basename(folder) : path);
  free(folder);
  read_entry(found, root);
  return NULL;
}

// A run without a device takes that of the logs with its name by path, if they agree on one.
static void name_devices(ob_survey_row *rows, const char *const *path_names, size_t count,
                         ob_arena *arena) {
  json_t *told = json_object();
  for (size_t i = 0; i < count; i++) {
    if (!rows[i].device.name) continue;
    const json_t *earlier = json_object_get(told, path_names[i]);
    bool agrees = !earlier || (json_is_string(earlier) &&
                               strcmp(json_string_value(earlier), rows[i].device.name) == 0);
    json_object_set_new_nocheck(told, path_names[i],
                                agrees ? json_string_nocheck(rows[i].device.name) : json_null());
  }
  for (size_t i = 0; i < count; i++) {
    const char *name = json_string_value(json_object_get(told, path_names[i]));
    if (!rows[i].device.name)
      rows[i].device.name = name ? ob_arena_format(arena, "%s", name) : path_names[i];
  }
  json_decref(told);
}

ob_error *ob_survey_logs(const char *const *paths, size_t count, ob_arena *arena,
                         ob_survey_table *out_survey) {
  harvest found = {arena};
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < count; i++) error = read_path(&found, paths[i]);
  size_t row_count = found.rows.size / sizeof(ob_survey_row);
  if (!error && !row_count)
    error = ob_error_hint(
        ob_fail(OB_ERROR_DATA, "%s has no log of benchmark_model or TensorFlow Lite", paths[0]),
        "save the tool's stdout and stderr (2>&1) there; to run a model, add --on BACKEND");
  if (!error) {
    ob_survey_row *rows = (ob_survey_row *)found.rows.data;
    name_devices(rows, (const char *const *)found.path_names.data, row_count, arena);
    *out_survey = ob_survey_pick(rows, row_count, arena);
    out_survey->is_from_logs = true;
    out_survey->skipped_count = found.skipped.size / sizeof(char *);
    out_survey->skipped = (const char **)ob_buffer_finish(&found.skipped, arena);
  }
  ob_buffer_clear(&found.rows);
  ob_buffer_clear(&found.path_names);
  ob_buffer_clear(&found.skipped);
  return error;
}
