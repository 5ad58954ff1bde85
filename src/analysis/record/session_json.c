#include "analysis/record/session_json.h"

#include <string.h>

static const ob_float_format *const precisions[] = {&ob_fp16, &ob_bf16, &ob_tf32};
static const char *const precision_names[] = {"fp16", "bf16", "tf32"};

static const struct {
  const char *name;
  ob_error_code code;
} failure_kinds[] = {
    {"unsupported", OB_ERROR_UNSUPPORTED},
    {"failed", OB_ERROR_BACKEND},
    {"crash", OB_ERROR_CRASH},
    {"hang", OB_ERROR_HANG},
};

const char *ob_json_text_or(const json_t *object, const char *key, const char *fallback) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : fallback;
}

static json_t *count_json(int64_t count) {
  return count < 0 ? json_null() : json_integer(count);
}

static int64_t count_at(const json_t *object, const char *key) {
  const json_t *count = json_object_get(object, key);
  json_int_t value = json_is_integer(count) ? json_integer_value(count) : -1;
  return value >= 0 && value <= INT32_MAX ? value : -1;
}

json_t *ob_precision_json(const ob_float_format *format) {
  for (size_t i = 0; i < OB_COUNT(precisions); i++)
    if (precisions[i] == format) return json_string(precision_names[i]);
  return json_null();
}

const ob_float_format *ob_precision_from_json(const json_t *name) {
  for (size_t i = 0; json_is_string(name) && i < OB_COUNT(precisions); i++)
    if (strcmp(json_string_value(name), precision_names[i]) == 0) return precisions[i];
  return NULL;
}

json_t *ob_failure_json(const ob_error *error) {
  if (!error) return json_null();
  const char *kind = failure_kinds[0].name;
  for (size_t i = 0; i < OB_COUNT(failure_kinds); i++)
    if (failure_kinds[i].code == error->code) kind = failure_kinds[i].name;
  return json_pack("{ss so so}", "kind", kind, "message", ob_json_text(error->message), "log",
                   ob_json_text(error->log));
}

ob_error *ob_failure_from_json(const json_t *failure) {
  if (!json_is_object(failure)) return NULL;
  ob_error_code code = failure_kinds[0].code;
  for (size_t i = 0; i < OB_COUNT(failure_kinds); i++)
    if (strcmp(ob_json_text_or(failure, "kind", ""), failure_kinds[i].name) == 0)
      code = failure_kinds[i].code;
  return ob_error_log(ob_fail(code, "%s", ob_json_text_or(failure, "message", "it failed")),
                      ob_json_text_or(failure, "log", NULL));
}

static json_t *placement_json(const ob_session_info *info) {
  json_t *ops = json_array(), *kernels = json_object();
  for (const ob_placed_node *node = info->placed; node && node < info->placed + info->placed_count;
       node++)
    json_array_append_new(ops, json_pack("{sI so so so so so}", "graph", (json_int_t)node->graph,
                                         "index", count_json(node->node), "name",
                                         ob_json_text(node->name), "op", ob_json_text(node->op),
                                         "executor", ob_json_text(node->executor), "partition",
                                         count_json(node->partition)));
  for (size_t i = 0; i < info->kernel_count; i++)
    json_object_set_new(kernels, info->kernels[i].op,
                        json_integer((json_int_t)info->kernels[i].count));
  return json_pack("{so so so so so so}", "nodes", count_json(info->nodes), "delegated",
                   count_json(info->delegated), "partitions", count_json(info->partitions),
                   "fallback", ob_json_text(info->fallback_reason), "ops", ops, "kernels", kernels);
}

void ob_manifest_put_session(json_t *manifest, const ob_session_info *info) {
  json_object_set_new(manifest, "runtime",
                      json_pack("{so so so so so so}", "name", ob_json_text(info->runtime),
                                "version", ob_json_text(info->version), "binding",
                                ob_json_text(info->binding), "location",
                                ob_json_text(info->location), "note", ob_json_text(info->note),
                                "log", ob_json_text(info->log)));
  json_object_set_new(manifest, "device",
                      json_pack("{so so so}", "name", ob_json_text(info->device.name),
                                "architecture", ob_json_text(info->device.architecture), "system",
                                ob_json_text(info->device.system)));
  json_object_set_new(manifest, "placement", placement_json(info));
}

static void take_placed_nodes(const json_t *ops, const ob_model *model, ob_arena *arena,
                              ob_session_info *info) {
  ob_placed_node *placed = OB_NEW(arena, ob_placed_node, json_array_size(ops));
  info->placed = placed;
  info->placed_count = json_array_size(ops);
  for (size_t i = 0; i < info->placed_count; i++) {
    const json_t *op = json_array_get(ops, i);
    size_t graph = (size_t)count_at(op, "graph"), node = (size_t)count_at(op, "index");
    if (graph >= model->graph_count) graph = 0;
    placed[i] = (ob_placed_node){graph,
                                 node < model->graphs[graph].node_count ? (int32_t)node : OB_ABSENT,
                                 ob_json_text_or(op, "name", ""),
                                 ob_json_text_or(op, "op", ""),
                                 ob_json_text_or(op, "executor", ""),
                                 count_at(op, "partition")};
  }
}

ob_session_info ob_manifest_session(const json_t *manifest, const ob_model *model,
                                    ob_arena *arena) {
  const json_t *runtime = json_object_get(manifest, "runtime"),
               *device = json_object_get(manifest, "device"),
               *placement = json_object_get(manifest, "placement");
  ob_session_info info = {
      .runtime = ob_json_text_or(runtime, "name", "an unnamed runtime"),
      .version = ob_json_text_or(runtime, "version", ""),
      .binding = ob_json_text_or(runtime, "binding", ""),
      .location = ob_json_text_or(runtime, "location", ""),
      .device = {ob_json_text_or(device, "name", ""), ob_json_text_or(device, "architecture", ""),
                 ob_json_text_or(device, "system", "")},
      .note = ob_json_text_or(runtime, "note", NULL),
      .log = ob_json_text_or(runtime, "log", ""),
      .nodes = count_at(placement, "nodes"),
      .delegated = count_at(placement, "delegated"),
      .partitions = count_at(placement, "partitions"),
      .fallback_reason = ob_json_text_or(placement, "fallback", NULL),
      .precision = ob_precision_from_json(json_object_get(manifest, "precision")),
      .run_nanoseconds = -1,
      .load_nanoseconds = -1,
  };
  take_placed_nodes(json_object_get(placement, "ops"), model, arena, &info);
  return info;
}
