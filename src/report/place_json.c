#include <string.h>

#include "report/json.h"
#include "report/place.h"

const char *const ob_place_verdict_names[] = {"delegated", "partial", "cpu", "fallback",
                                              "inconclusive"};
const char *const ob_where_names[] = {"unknown", "delegate", "cpu"};

static const char *const source_names[] = {"live", "log", "rules", "probes"};

ob_place_verdict ob_placements_verdict(const ob_placement *placements, size_t count) {
  static const int badness[] = {
      [OB_PLACED_ALL] = 1, [OB_PLACED_PART] = 2, [OB_PLACED_UNTOLD] = 3, [OB_PLACED_FALLBACK] = 4};
  ob_place_verdict worst = OB_PLACED_CPU;
  for (size_t i = 0; i < count; i++)
    if (badness[placements[i].verdict] > badness[worst]) worst = placements[i].verdict;
  return worst;
}

// The first of them.
static json_t *source_json(unsigned sources) {
  return sources ? json_string(source_names[__builtin_ctz(sources)]) : json_null();
}

static json_t *sources_json(unsigned sources) {
  json_t *names = json_array();
  for (; sources; sources &= sources - 1) json_array_append_new(names, source_json(sources));
  return names;
}

static json_t *node_json(const ob_node_place *node) {
  json_t *json =
      json_pack("{si so ss so}", "index", node->index, "op", ob_json_text(node->op), "where",
                ob_where_names[node->where], "partition", ob_json_count(node->partition));
  if (node->reason)
    json_object_update_new(json, json_pack("{ss? ss so so so}", "cause", node->cause, "confidence",
                                           ob_confidence_names[node->confidence], "source",
                                           source_json(node->source), "reason",
                                           ob_json_text(node->reason), "remedy",
                                           ob_json_text(node->remedy)));
  return json;
}

static json_t *findings_json(const ob_placement *placement) {
  json_t *findings = json_array();
  for (size_t i = 0; i < placement->finding_count; i++) {
    const ob_place_finding *found = &placement->findings[i];
    json_t *json = ob_finding_json(&found->finding);
    json_object_set_new(json, "source", source_json(found->source));
    if (found->finding.op_count && found->graph != placement->graph)
      json_object_set_new(json, "graph", ob_json_count((int64_t)found->graph));
    json_array_append_new(findings, json);
  }
  return findings;
}

static json_t *run_json(const ob_placement *placement) {
  json_t *ops = json_array(), *called = json_array();
  for (const ob_node_place *node = placement->ops;
       node && node < placement->ops + placement->op_count; node++) {
    json_t *json = node_json(node);
    if (node->graph != placement->graph)
      json_object_set_new(json, "graph", ob_json_count((int64_t)node->graph));
    json_array_append_new(node->graph == placement->graph ? ops : called, json);
  }
  json_t *counts = json_pack("{so so so}", "nodes", ob_json_count(placement->nodes), "delegated",
                             ob_json_count(placement->delegated), "partitions",
                             ob_json_count(placement->partitions));
  return json_pack(
      "{ss so so so so so so so so so so}", "verdict", ob_place_verdict_names[placement->verdict],
      "summary", ob_json_text(placement->summary), "model", ob_json_text(placement->model),
      "backend", ob_json_text(placement->backend), "source", source_json(placement->sources),
      "sources", sources_json(placement->sources), "rules", ob_json_text(placement->rules),
      "placement", counts, "findings", findings_json(placement), "ops", ops, "called_ops", called);
}

json_t *ob_placement_json(const ob_placement *placement) {
  json_t *json = ob_json_report("place", run_json(placement));
  json_object_set_new(json, "builds", ob_json_count((int64_t)placement->builds));
  return json;
}

static json_t *drivers_json(const char *drivers) {
  if (!drivers) return json_null();
  json_t *names = json_array();
  ob_arena scratch = {0};
  char *rest = ob_arena_format(&scratch, "%s", drivers);
  for (char *name; (name = strsep(&rest, ", "));)
    if (*name) json_array_append_new(names, ob_json_text(name));
  ob_arena_clear(&scratch);
  return names;
}

static json_t *log_run_json(const ob_placement *run) {
  const ob_run_times *times = run->times;
  json_t *json = run_json(run);
  json_object_update_new(json, json_pack("{so so so so}", "line", ob_json_count((int64_t)run->line),
                                         "device", ob_json_text(run->device), "drivers",
                                         drivers_json(run->drivers), "timed_runs",
                                         ob_json_count((int64_t)times->runs)));
  json_object_update_new(
      json,
      json_pack("{so so so so so so so so}", "startup_ms", ob_json_time(times->init), "first_ms",
                ob_json_time(times->first), "warmup_ms", ob_json_time(times->warmup), "median_ms",
                ob_json_time(times->median), "mean_ms", ob_json_time(times->average), "min_ms",
                ob_json_time(times->min), "max_ms", ob_json_time(times->max), "deviation_ms",
                ob_json_time(times->deviation)));
  return json;
}

json_t *ob_log_placements_json(const ob_placement *runs, size_t count) {
  json_t *list = json_array(), *findings = json_array();
  unsigned sources = 0;
  for (size_t i = 0; i < count; i++) {
    json_t *own = findings_json(&runs[i]);
    for (size_t f = 0; f < json_array_size(own); f++)
      json_object_set_new(json_array_get(own, f), "run", ob_json_count((int64_t)i));
    json_array_extend(findings, own);
    json_decref(own);
    json_array_append_new(list, log_run_json(&runs[i]));
    sources |= runs[i].sources;
  }
  return ob_json_report("place",
                        json_pack("{ss so so so so}", "verdict",
                                  ob_place_verdict_names[ob_placements_verdict(runs, count)],
                                  "source", source_json(sources), "sources", sources_json(sources),
                                  "runs", list, "findings", findings));
}
