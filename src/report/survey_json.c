// A survey as JSON, and its results as CSV with the same keys.
#include <string.h>

#include "base/text.h"
#include "report/survey.h"

const char *const ob_survey_verdict_names[] = {"identical",   "rounding",     "fault",
                                               "fallback",    "inconclusive", "unchecked",
                                               "unsupported", "unavailable",  "error"};

static void put_text(json_t *object, const char *key, const char *text) {
  json_object_set_new(object, key, ob_json_text(text && *text ? text : NULL));
}

static void put_count(json_t *object, const char *key, int64_t count) {
  json_object_set_new(object, key, ob_json_count(count));
}

static void put_real(json_t *object, const char *key, double value) {
  json_object_set_new(object, key, ob_json_time(value));
}

static const char *correctness(bool is_checked) {
  return is_checked ? "checked" : "not checked";
}

static json_t *subject_json(const ob_survey_row *row) {
  json_t *json = json_object();
  put_text(json, "device", row->device.name);
  put_text(json, "architecture", row->device.architecture);
  put_text(json, "system", row->device.system);
  put_text(json, "place", row->device.place);
  put_text(json, "model", row->model);
  put_text(json, "model_sha256", row->model_hash);
  return json;
}

static json_t *row_json(const ob_survey_group *group, const ob_survey_row *row) {
  json_t *json = subject_json(row);
  put_text(json, "backend", row->backend);
  json_object_set_new(json, "picked", json_boolean(row == group->pick));
  json_object_set_new(json, "close_to_pick", json_boolean(row->is_close));
  put_text(json, "verdict", ob_survey_verdict_names[row->verdict]);
  put_text(json, "correctness", correctness(row->samples > 0));
  put_count(json, "samples", row->samples);
  put_count(json, "samples_flipped", row->flips);
  put_count(json, "nodes", row->nodes);
  put_count(json, "delegated", row->delegated);
  put_count(json, "partitions", row->partitions);
  put_real(json, "delegated_share",
           row->nodes > 0 ? (double)row->delegated / (double)row->nodes : -1);
  put_real(json, "startup_ms", row->times.init);
  put_real(json, "first_ms", row->times.first);
  put_real(json, "warmup_ms", row->times.warmup);
  put_real(json, "latency_ms", row->latency);
  put_real(json, "low_ms", row->low);
  put_real(json, "high_ms", row->high);
  put_real(json, "median_ms", row->times.median);
  put_real(json, "mean_ms", row->times.average);
  put_real(json, "min_ms", row->times.min);
  put_real(json, "max_ms", row->times.max);
  put_count(json, "timed_runs", row->times.runs <= INT32_MAX ? (int64_t)row->times.runs : -1);
  put_text(json, "timed_by", row->timed_by);
  put_text(json, "version", row->version);
  put_text(json, "source", row->source);
  put_text(json, "note", row->objection ? row->objection : row->remark);
  return json;
}

static json_t *pick_json(const ob_survey_group *group) {
  const ob_survey_row *pick = group->pick;
  json_t *json = subject_json(group->rows), *close = json_array();
  put_text(json, "backend", pick ? pick->backend : NULL);
  put_text(json, "verdict", pick ? ob_survey_verdict_names[pick->verdict] : NULL);
  put_real(json, "latency_ms", pick ? pick->latency : -1);
  for (size_t i = 0; i < group->row_count; i++)
    if (group->rows[i].is_close) json_array_append_new(close, ob_json_text(group->rows[i].backend));
  json_object_set_new(json, "close", close);
  return json;
}

json_t *ob_survey_json(const ob_survey_table *survey) {
  json_t *picks = json_array(), *results = json_array(), *skipped = json_array();
  for (size_t g = 0; g < survey->group_count; g++) {
    const ob_survey_group *group = &survey->groups[g];
    json_array_append_new(picks, pick_json(group));
    for (size_t i = 0; i < group->row_count; i++)
      json_array_append_new(results, row_json(group, &group->rows[i]));
  }
  for (size_t i = 0; i < survey->skipped_count; i++)
    json_array_append_new(skipped, ob_json_text(survey->skipped[i]));
  return ob_json_report("survey", json_pack("{ss ss so so so}", "source",
                                            survey->is_from_logs ? "logs" : "live", "correctness",
                                            correctness(!survey->is_from_logs), "picks", picks,
                                            "results", results, "skipped", skipped));
}

// A spreadsheet runs what starts like a formula, also after a separator of its own locale.
static void append_text_cell(ob_buffer *text, const char *cell) {
  ob_arena arena = {0};
  bool may_start_cell = true;
  ob_buffer_printf(text, "\"");
  for (const char *at = ob_text_printable(&arena, cell); *at; at++) {
    if (may_start_cell && strchr("=+-@", *at)) ob_buffer_printf(text, "'");
    ob_buffer_append(text, at, 1);
    if (*at == '"') ob_buffer_append(text, at, 1);
    may_start_cell = *at == ';' || (may_start_cell && strchr(" \"", *at));
  }
  ob_buffer_printf(text, "\"");
  ob_arena_clear(&arena);
}

static void append_line(ob_buffer *text, json_t *row, bool is_header) {
  const char *key, *separator = "";
  json_t *cell;
  json_object_foreach(row, key, cell) {
    ob_buffer_printf(text, "%s%s", separator, is_header ? key : "");
    separator = ",";
    if (is_header) continue;
    if (json_is_string(cell)) append_text_cell(text, json_string_value(cell));
    if (json_is_number(cell)) ob_buffer_printf(text, "%.9g", json_number_value(cell));
    if (json_is_boolean(cell)) ob_buffer_printf(text, json_is_true(cell) ? "true" : "false");
  }
  ob_buffer_printf(text, "\r\n");
}

void ob_survey_csv(const ob_survey_table *survey, ob_buffer *text) {
  for (size_t g = 0; g < survey->group_count; g++)
    for (size_t i = 0; i < survey->groups[g].row_count; i++) {
      json_t *row = row_json(&survey->groups[g], &survey->groups[g].rows[i]);
      if (!g && !i) append_line(text, row, true);
      append_line(text, row, false);
      json_decref(row);
    }
}
