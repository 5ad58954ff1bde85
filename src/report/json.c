#include "report/json.h"

#include "report/vendor.h"

static void set_text(json_t *object, const char *key, const char *text) {
  json_object_set_new(object, key, ob_json_text(text));
}

static void set_count(json_t *object, const char *key, size_t count) {
  json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_index(json_t *object, const char *key, int64_t index) {
  json_object_set_new(object, key, ob_json_count(index));
}

static void set_real(json_t *object, const char *key, double value) {
  json_object_set_new(object, key, ob_json_real(value));
}

static json_t *set_container(json_t *object, const char *key, json_t *container) {
  json_object_set_new(object, key, container);
  return container;
}

static json_t *append_object(json_t *array) {
  json_t *object = json_object();
  json_array_append_new(array, object);
  return object;
}

static void set_shape(json_t *object, const char *key, const ob_shape *shape) {
  json_t *dims = set_container(object, key, json_array());
  for (int axis = 0; axis < shape->rank; axis++)
    json_array_append_new(dims, json_integer(shape->dims[axis]));
}

static void fill_side(json_t *json, const ob_side_record *side) {
  set_text(json, "backend", side->backend);
  set_text(json, "runtime", side->runtime);
  set_text(json, "version", side->version);
  set_text(json, "place", side->place);
  set_text(json, "device", side->device);
  set_text(json, "architecture", side->architecture);
  set_text(json, "binding", side->binding);
  set_text(json, "location", side->location);
  set_count(json, "builds", side->builds);
  json_t *placement = set_container(json, "placement", json_object());
  set_index(placement, "nodes", side->nodes);
  set_index(placement, "delegated", side->delegated);
  set_index(placement, "partitions", side->partitions);
  set_text(json, "profile", side->profile);
  if (side->alignment.format) set_container(json, "alignment", ob_alignment_json(&side->alignment));
  set_count(json, "samples_replayed", side->replayed);
  set_count(json, "samples_reproduced", side->reproduced);
  set_count(json, "samples_changed_by_looking", side->changed_by_looking);
}

static void fill_input(json_t *json, const ob_input_record *input) {
  set_text(json, "name", input->name);
  set_text(json, "dtype", ob_dtypes[input->dtype].name);
  set_shape(json, "shape", &input->shape);
  set_text(json, "source", input->source);
}

static void fill_output(json_t *json, const ob_output_record *output) {
  set_text(json, "name", output->name);
  json_object_set_new(json, "compared", json_boolean(output->is_compared));
  set_count(json, "samples_differing", output->samples_differing);
  set_real(json, "max_abs_diff", output->max_abs_diff);
  set_count(json, "samples_non_finite", output->samples_non_finite);
  set_count(json, "top1_flips", output->top1_flips);
}

static void fill_error(json_t *json, const ob_error_shape *error) {
  set_count(json, "sample", error->sample);
  set_shape(json, "shape", &error->shape);
  set_count(json, "values_wrong", error->outside);
  json_t *axes = set_container(json, "axes", json_array());
  for (int axis = 0; axis < error->shape.rank; axis++) {
    json_t *extent = append_object(axes);
    set_count(extent, "affected", error->axes[axis].affected);
    set_count(extent, "first", error->axes[axis].first);
    set_count(extent, "last", error->axes[axis].last);
  }
  set_shape(json, "position", &error->position);
  set_real(json, "expected", error->expected);
  set_real(json, "actual", error->actual);
  set_real(json, "allowance", error->allowance);
}

static void fill_effect(json_t *json, const ob_effect *effect) {
  set_count(json, "samples_tried", effect->samples_tried);
  set_count(json, "samples_changed", effect->samples_changed);
  set_count(json, "top1_flips", effect->flips);
  set_real(json, "push", effect->push);
}

static void fill_flip(json_t *json, const ob_record *record, const ob_flip *flip) {
  set_count(json, "sample", flip->sample);
  set_text(json, "label", flip->label);
  set_text(json, "output", record->outputs[flip->output].name);
  for (ob_role role = 0; role < OB_ROLES; role++) {
    json_t *side = set_container(json, ob_role_names[role], json_object());
    set_count(side, "class", flip->classes[role]);
    set_real(side, "lead", flip->leads[role]);
    if (flip->names[role]) set_text(side, "name", flip->names[role]);
  }
  if (!flip->has_truth) return;
  json_t *truth = set_container(json, "truth", json_object());
  set_count(truth, "class", flip->truth);
  if (flip->truth_name) set_text(truth, "name", flip->truth_name);
}

json_t *ob_finding_json(const ob_finding *finding) {
  json_t *json = json_object();
  set_text(json, "severity", ob_severity_names[finding->severity]);
  set_text(json, "cause", finding->cause);
  set_text(json, "confidence", ob_confidence_names[finding->confidence]);
  set_text(json, "side", ob_role_names[finding->side]);
  set_index(json, "op_index", finding->op_count ? finding->main_op : -1);
  if (finding->op_count > 1) {
    json_t *indices = set_container(json, "op_indices", json_array());
    for (size_t i = 0; i < finding->op_count; i++)
      json_array_append_new(indices, json_integer(finding->ops[i]));
  }
  set_text(json, "op", finding->op);
  set_text(json, "tensor", finding->tensor);
  set_text(json, "message", finding->message);
  set_text(json, "remedy", finding->remedy ? finding->remedy : "nothing needs doing");
  json_t *also_fits = set_container(json, "also_fits", json_array());
  for (size_t i = 0; i < finding->also_fits_count; i++)
    json_array_append_new(also_fits, json_string(finding->also_fits[i]));
  if (finding->has_trigger) set_index(json, "trigger_op_index", finding->trigger);
  if (finding->twin_layer) set_text(json, "twin_layer", finding->twin_layer);
  if (finding->lowest_level) set_text(json, "lowest_level", finding->lowest_level);
  if (finding->cure) set_text(json, "cure", finding->cure);
  if (finding->log) set_text(json, "log", finding->log);
  if (finding->severity == OB_SEVERITY_ROUNDING) {
    json_t *rules = set_container(json, "rules", json_object());
    for (ob_role role = 0; role < OB_ROLES; role++)
      set_text(rules, ob_role_names[role], finding->rules[role]);
  }
  if (finding->error) fill_error(set_container(json, "error", json_object()), finding->error);
  if (finding->effect.samples_tried)
    fill_effect(set_container(json, "effect", json_object()), &finding->effect);
  return json;
}

static void fill_op(json_t *json, size_t index, const ob_op_record *op) {
  set_count(json, "index", index);
  set_text(json, "op", op->op);
  set_text(json, "status", ob_status_names[op->status]);
  set_text(json, "tensor", op->tensor);
  for (ob_role role = 0; role < OB_ROLES; role++) {
    const ob_op_side_record *side = &op->sides[role];
    if (!side->is_judged) continue;
    json_t *judged = set_container(json, ob_role_names[role], json_object());
    if (side->where) set_text(judged, "where", side->where);
    set_text(judged, "rule", side->rule);
    json_t *fits = set_container(judged, "fits", json_array());
    for (size_t i = 0; i < side->fit_count; i++)
      json_array_append_new(fits, json_string(side->fits[i]));
    set_real(judged, "max_error", side->max_error);
    set_real(judged, "allowance_used", side->allowance_used);
  }
}

static void fill_alternative(json_t *json, const ob_alternative *alternative) {
  set_text(json, "side", ob_role_names[alternative->side]);
  set_text(json, "profile", alternative->profile);
  set_text(json, "selection", alternative->selection);
  set_count(json, "samples", alternative->samples);
  set_count(json, "samples_differing", alternative->samples_differing);
}

json_t *ob_record_json(const ob_record *record) {
  json_t *json = ob_json_report("diff", json_object());
  set_text(json, "model", record->model);
  set_text(json, "signature", record->signature);
  set_text(json, "verdict", ob_verdict_names[record->verdict]);
  set_text(json, "summary", record->summary);
  set_text(json, "evidence", record->evidence);
  set_text(json, "coverage", record->coverage);
  set_count(json, "samples", record->samples);
  set_count(json, "samples_judged", record->samples_judged);
  set_count(json, "samples_differing", record->samples_differing);
  set_count(json, "samples_flipped", record->samples_flipped);
  set_count(json, "builds", record->sides[OB_ROLE_TARGET].builds);
  for (ob_role role = 0; role < OB_ROLES; role++)
    fill_side(set_container(json, ob_role_names[role], json_object()), &record->sides[role]);
  json_t *list = set_container(json, "inputs", json_array());
  for (size_t i = 0; i < record->input_count; i++)
    fill_input(append_object(list), &record->inputs[i]);
  list = set_container(json, "outputs", json_array());
  for (size_t i = 0; i < record->output_count; i++)
    fill_output(append_object(list), &record->outputs[i]);
  list = set_container(json, "flips", json_array());
  for (size_t i = 0; i < record->flip_count; i++)
    fill_flip(append_object(list), record, &record->flips[i]);
  list = set_container(json, "findings", json_array());
  for (size_t i = 0; i < record->finding_count; i++)
    json_array_append_new(list, ob_finding_json(&record->findings[i]));
  list = set_container(json, "alternatives", json_array());
  for (size_t i = 0; i < record->alternative_count; i++)
    fill_alternative(append_object(list), &record->alternatives[i]);
  ob_vendor_add_json(json, record);
  list = set_container(json, "ops", json_array());
  for (size_t i = 0; i < record->op_count; i++) {
    json_t *op = append_object(list);
    fill_op(op, i, &record->ops[i]);
    if (record->file_indices) set_index(op, "file_index", record->file_indices[i]);
  }
  return json;
}
