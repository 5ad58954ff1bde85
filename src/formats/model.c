#include "formats/model.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/file.h"
#include "formats/edit_state.h"
#include "formats/format.h"

static const ob_model_format *const formats[] = {&ob_tflite_format, &ob_onnx_format};

typedef struct owned_model {
  ob_model_file file; // first, so that a model's address is its owner's
  const ob_model_format *format;
  atomic_size_t heirs; // open models that were rewritten from it
} owned_model;

static ob_error *read_model(owned_model *owner) {
  for (size_t i = 0; i < OB_COUNT(formats); i++) {
    if (!formats[i]->recognises(owner->file.contents)) continue;
    owner->format = formats[i];
    owner->file.model.format = formats[i]->name;
    ob_error *error = formats[i]->read(&owner->file);
    if (!error) error = ob_model_check(&owner->file.model);
    if (!error || error->hint) return error;
    return ob_error_hint(error, "the file is damaged or was written wrongly; convert it again");
  }
  return ob_foreign_file_error(owner->file.contents);
}

// Reads the owner's bytes unless getting them failed, and hands the model over or closes it.
static ob_error *finish(owned_model *owner, ob_error *error, ob_model **out_model) {
  ob_model_file *file = &owner->file;
  file->contents = file->mapped;
  if (!error && !file->mapped.data) error = ob_patchwork_lay_out(&file->written, &file->contents);
  file->model.bytes =
      (ob_bytes){file->written.lent_size ? NULL : file->contents.data, file->contents.size};
  if (!error) error = read_model(owner);
  if (error) ob_model_close(&owner->file.model);
  *out_model = error ? NULL : &owner->file.model;
  return error;
}

ob_error *ob_model_open(const char *path, ob_model **out_model) {
  *out_model = NULL;
  ob_bytes mapped;
  OB_TRY(ob_file_map(path, &mapped));
  owned_model *owner = ob_alloc(1, sizeof *owner);
  owner->file.mapped = mapped;
  owner->file.path = path;
  return ob_error_context(finish(owner, NULL, out_model), "%s", path);
}

ob_error *ob_model_from_bytes(ob_bytes bytes, ob_model **out_model) {
  owned_model *owner = ob_alloc(1, sizeof *owner);
  ob_buffer_append(&owner->file.written.own, bytes.data, bytes.size);
  return finish(owner, NULL, out_model);
}

void ob_model_close(ob_model *model) {
  if (!model) return;
  owned_model *owner = (owned_model *)model;
  if (atomic_fetch_sub(&owner->heirs, 1) > 0) return; // the last of them closes it
  ob_model_file *origin = owner->file.origin;
  for (size_t i = 0; !origin && i < model->sidecar_count; i++) {
    ob_bytes mapped = model->sidecars[i].bytes;
    ob_file_unmap(&mapped);
  }
  ob_arena_clear(&owner->file.arena);
  ob_file_unmap(&owner->file.mapped);
  ob_patchwork_clear(&owner->file.written);
  free(owner);
  if (origin) ob_model_close(&origin->model);
}

const char *ob_model_dim_name(const ob_model *model, int32_t tensor, int axis) {
  const ob_model_file *file = ob_model_file_of(model);
  bool is_named = file->dim_names && file->dim_names[tensor] &&
                  axis < model->graphs[0].tensors[tensor].signature.rank;
  return is_named ? file->dim_names[tensor][axis] : NULL;
}

const ob_version *ob_model_versions(const ob_model *model, size_t *out_count) {
  const ob_model_file *file = ob_model_file_of(model);
  *out_count = file->version_count;
  return file->versions;
}

static ob_error *check_indices(const char *what, const int32_t *indices, size_t count,
                               size_t limit) {
  for (size_t i = 0; i < count; i++)
    if (indices[i] < 0 || (size_t)indices[i] >= limit)
      return ob_fail(OB_ERROR_USAGE, "there is no %s %d", what, indices[i]);
  return NULL;
}

static ob_error *check_lane(const ob_graph *graph, const ob_rewrite *rewrite) {
  if (rewrite->nodes) {
    OB_TRY(check_indices("op", rewrite->nodes, rewrite->node_count, graph->node_count));
    OB_TRY(check_indices("tensor", rewrite->inputs, rewrite->input_count, graph->tensor_count));
    OB_TRY(check_indices("tensor", rewrite->outputs, rewrite->output_count, graph->tensor_count));
  }
  for (size_t t = 0; rewrite->shapes && t < graph->tensor_count; t++)
    if (rewrite->shapes[t].rank != -1) OB_TRY(ob_shape_check(&rewrite->shapes[t]));
  return check_indices("tensor", rewrite->exposed, rewrite->exposed_count, graph->tensor_count);
}

static ob_error *check_rewrite(const owned_model *owner, const ob_rewrite *rewrite) {
  const ob_model *model = &owner->file.model;
  if (rewrite->graph >= model->graph_count)
    return ob_fail(OB_ERROR_USAGE, "there is no graph %zu", rewrite->graph);
  if (rewrite->lane_count && !owner->format->has_lanes)
    return ob_fail(OB_ERROR_UNSUPPORTED, "a %s model holds one cut at a time", model->format);
  const ob_graph *graph = &model->graphs[rewrite->graph];
  for (size_t i = 0; i < rewrite->lane_count; i++) {
    if (!rewrite->lanes[i].nodes) return ob_fail(OB_ERROR_USAGE, "lane %zu is no cut", i);
    OB_TRY(check_lane(graph, &rewrite->lanes[i]));
  }
  return check_lane(graph, rewrite);
}

ob_error *ob_model_rewrite(const ob_model *model, const ob_rewrite *rewrite, ob_model **out_model) {
  owned_model *origin = (owned_model *)model, *owner = ob_alloc(1, sizeof *owner);
  atomic_fetch_add(&origin->heirs, 1);
  owner->file.origin = &origin->file;
  ob_error *error = check_rewrite(origin, rewrite);
  if (!error) error = origin->format->rewrite(model, rewrite, &owner->file.written);
  return ob_error_context(finish(owner, error, out_model), "can't rewrite the model");
}

const ob_model_format *ob_model_format_of(const ob_model *model) {
  return ((const owned_model *)model)->format;
}

ob_error *ob_edit_finish(ob_edit *edit, ob_edit_mode mode, ob_model **out_model) {
  owned_model *origin = (owned_model *)edit->model, *owner = ob_alloc(1, sizeof *owner);
  if (mode == OB_EDIT_KEEP) {
    atomic_fetch_add(&origin->heirs, 1);
    owner->file.origin = &origin->file;
    owner->file.has_own_constants = true;
  }
  ob_error *error = ob_edit_settle(edit);
  if (!error) error = origin->format->write_edit(edit, mode, &owner->file.written);
  return ob_error_context(finish(owner, error, out_model), "can't edit the model");
}

const ob_sidecar *ob_model_tool_files(const ob_model *model, size_t run, const ob_array *inputs,
                                      const ob_array *outputs, ob_arena *arena, size_t *out_count) {
  size_t input_count = model->graphs[0].input_count,
         count = input_count + model->graphs[0].output_count;
  ob_sidecar *files = OB_NEW(arena, ob_sidecar, count);
  *out_count = 0;
  for (size_t i = 0; i < count; i++) {
    bool is_input = i < input_count;
    size_t port = is_input ? i : i - input_count;
    const ob_array *array = is_input ? &inputs[port] : &outputs[port];
    if (!array->data) continue;
    files[*out_count] =
        ob_model_format_of(model)->tool_file(model, run, is_input, port, array, arena);
    *out_count += files[*out_count].name != NULL;
  }
  return files;
}

const char *ob_model_tool_commands(const ob_model *model, ob_arena *arena) {
  return ob_model_format_of(model)->tool_commands(model, arena);
}

const ob_attribute *ob_model_stated_attributes(const ob_model *model, size_t node, ob_arena *arena,
                                               size_t *out_count) {
  const ob_model_format *format = ob_model_format_of(model);
  if (format->stated_attributes) return format->stated_attributes(model, node, arena, out_count);
  *out_count = model->graphs[0].nodes[node].attribute_count;
  return model->graphs[0].nodes[node].attributes;
}
