#include "formats/model.h"

#include <stdlib.h>

#include "base/file.h"
#include "formats/format.h"

static const ob_model_format *const formats[] = {&ob_tflite_format};

typedef struct owned_model {
  ob_model model; // first, so that a model's address is its owner's
  const ob_model_format *format;
  ob_arena arena;
  ob_bytes mapped; // the bytes are either mapped or in `written`
  ob_buffer written;
} owned_model;

static ob_error *read_model(owned_model *owner) {
  for (size_t i = 0; i < OB_COUNT(formats); i++) {
    if (!formats[i]->recognises(owner->model.bytes)) continue;
    owner->format = formats[i];
    owner->model.format = formats[i]->name;
    ob_error *error = formats[i]->read(&owner->arena, &owner->model);
    if (!error) error = ob_model_check(&owner->model);
    if (!error || error->hint) return error;
    return ob_error_hint(error, "the file is damaged or was written wrongly; convert it again");
  }
  return ob_foreign_file_error(owner->model.bytes);
}

// Reads the owner's bytes unless getting them failed, and hands the model over or closes it.
static ob_error *finish(owned_model *owner, ob_error *error, ob_model **out_model) {
  ob_bytes written = {owner->written.data, owner->written.size};
  owner->model.bytes = written.data ? written : owner->mapped;
  if (!error) error = read_model(owner);
  if (error) ob_model_close(&owner->model);
  *out_model = error ? NULL : &owner->model;
  return error;
}

ob_error *ob_model_open(const char *path, ob_model **out_model) {
  *out_model = NULL;
  ob_bytes mapped;
  OB_TRY(ob_file_map(path, &mapped));
  owned_model *owner = ob_alloc(1, sizeof *owner);
  owner->mapped = mapped;
  return ob_error_context(finish(owner, NULL, out_model), "%s", path);
}

ob_error *ob_model_from_bytes(ob_bytes bytes, ob_model **out_model) {
  owned_model *owner = ob_alloc(1, sizeof *owner);
  ob_buffer_append(&owner->written, bytes.data, bytes.size);
  return finish(owner, NULL, out_model);
}

void ob_model_close(ob_model *model) {
  if (!model) return;
  owned_model *owner = (owned_model *)model;
  ob_arena_clear(&owner->arena);
  ob_file_unmap(&owner->mapped);
  ob_buffer_clear(&owner->written);
  free(owner);
}

static ob_error *check_indices(const char *what, const int32_t *indices, size_t count,
                               size_t limit) {
  for (size_t i = 0; i < count; i++)
    if (indices[i] < 0 || (size_t)indices[i] >= limit)
      return ob_fail(OB_ERROR_USAGE, "there is no %s %d", what, indices[i]);
  return NULL;
}

static ob_error *check_rewrite(const ob_model *model, const ob_rewrite *rewrite) {
  if (rewrite->graph >= model->graph_count)
    return ob_fail(OB_ERROR_USAGE, "there is no graph %zu", rewrite->graph);
  const ob_graph *graph = &model->graphs[rewrite->graph];
  if (rewrite->nodes) {
    OB_TRY(check_indices("op", rewrite->nodes, rewrite->node_count, graph->node_count));
    OB_TRY(check_indices("tensor", rewrite->inputs, rewrite->input_count, graph->tensor_count));
    OB_TRY(check_indices("tensor", rewrite->outputs, rewrite->output_count, graph->tensor_count));
  }
  for (size_t t = 0; rewrite->shapes && t < graph->tensor_count; t++)
    if (rewrite->shapes[t].rank != -1) OB_TRY(ob_shape_check(&rewrite->shapes[t]));
  return check_indices("tensor", rewrite->exposed, rewrite->exposed_count, graph->tensor_count);
}

ob_error *ob_model_rewrite(const ob_model *model, const ob_rewrite *rewrite, ob_model **out_model) {
  const ob_model_format *format = ((const owned_model *)model)->format;
  owned_model *owner = ob_alloc(1, sizeof *owner);
  ob_error *error = check_rewrite(model, rewrite);
  if (!error) error = format->rewrite(model, rewrite, &owner->written);
  return ob_error_context(finish(owner, error, out_model), "can't rewrite the model");
}
