#include "report/fix.h"
#include "report/json.h"

static json_t *diff_json(const ob_record *record, double latency) {
  const ob_side_record *side = &record->sides[OB_ROLE_TARGET];
  json_t *findings = json_array();
  for (size_t i = 0; i < record->finding_count; i++)
    if (record->findings[i].severity != OB_SEVERITY_ROUNDING)
      json_array_append_new(findings, ob_finding_json(&record->findings[i]));
  return json_pack("{ss sI so so so so}", "verdict", ob_verdict_names[record->verdict], "samples",
                   (json_int_t)record->samples, "nodes", ob_json_count(side->nodes), "delegated",
                   ob_json_count(side->delegated), "latency_ms", ob_json_time(latency), "findings",
                   findings);
}

static json_t *attempt_json(const ob_fix_attempt *attempt) {
  json_t *ops = json_array();
  for (size_t i = 0; i < attempt->op_count; i++)
    json_array_append_new(ops, json_integer(attempt->ops[i]));
  return json_pack("{ss ss ss so so sb so}", "rewrite", attempt->rewrite, "description",
                   attempt->description, "cause", attempt->cause, "op", ob_json_text(attempt->op),
                   "op_indices", ops, "kept", !attempt->objection, "objection",
                   ob_json_text(attempt->objection));
}

static json_t *setting_json(const ob_fix_setting *setting) {
  return json_pack("{so so sb so so}", "option", ob_json_text(setting->option), "in_code",
                   ob_json_text(setting->in_code), "cures", !setting->objection, "objection",
                   ob_json_text(setting->objection), "latency_ms", ob_json_time(setting->latency));
}

static json_t *distance_json(const ob_fix_distance *distance) {
  return json_pack("{sb sI sI sI sI so so}", "identical", !distance->differing, "samples",
                   (json_int_t)distance->samples, "fresh_samples", (json_int_t)distance->fresh,
                   "values", (json_int_t)distance->values, "values_differing",
                   (json_int_t)distance->differing, "max_steps", ob_json_real(distance->max_steps),
                   "max_abs_diff", ob_json_real(distance->max_abs));
}

json_t *ob_fix_json(const ob_fix_record *record) {
  static const char *const outcomes[] = {"fixed", "not-needed", "setting-only", "not-fixed"};
  json_t *attempts = json_array(), *settings = json_array();
  for (size_t i = 0; i < record->attempt_count; i++)
    json_array_append_new(attempts, attempt_json(&record->attempts[i]));
  for (size_t i = 0; i < record->setting_count; i++)
    json_array_append_new(settings, setting_json(&record->settings[i]));
  return ob_json_report(
      "fix",
      json_pack("{so so ss so so so so so so so sI sb}", "model",
                ob_json_text(record->before.model), "backend",
                ob_json_text(record->before.sides[OB_ROLE_TARGET].backend), "outcome",
                outcomes[record->outcome], "summary", ob_json_text(record->summary), "written",
                ob_json_text(record->written), "before",
                diff_json(&record->before, record->latency_before), "after",
                record->written ? diff_json(&record->after, record->latency_after) : json_null(),
                "equivalence", record->written ? distance_json(&record->distance) : json_null(),
                "attempts", attempts, "settings", settings, "builds", (json_int_t)record->builds,
                "out_of_time", record->is_out_of_time));
}
