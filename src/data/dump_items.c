#include "data/dump_items.h"

#include <string.h>

#include "base/text.h"
#include "data/convert.h"
#include "data/shapes.h"

static ob_error *check_type(ob_dump *dump, const ob_dump_item *entry) {
  const ob_tensor *tensor = &dump->graph->tensors[entry->tensor];
  ob_dtype type = entry->npy.dtype;
  // Integers for a float tensor, or narrower ones for a quantised one, are on some other grid.
  bool is_foreign =
      !ob_dtype_is_float(type) &&
      (ob_dtype_is_float(tensor->dtype) || ob_differs_in_sign_only(type, tensor->dtype) ||
       (tensor->quant.count && ob_dtypes[type].size < ob_dtypes[tensor->dtype].size));
  if (!is_foreign) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s holds %s, but tensor %s is %s",
                               ob_entry_place(entry->entry, &dump->arena), ob_dtypes[type].name,
                               ob_dump_name(dump, entry->tensor, &dump->arena),
                               ob_dtypes[tensor->dtype].name),
                       "dump the tensor in its own type, or as real values in float32");
}

// Marks the tensors whose stored shapes say nothing: those computed from a marked one, and the
// results of ops that older files leave without a shape.
static void spread_doubt(const ob_graph *graph, bool *is_doubtful) {
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    bool inherits = false;
    for (size_t i = 0; i < node->input_count; i++)
      inherits |= node->inputs[i] != OB_ABSENT && is_doubtful[node->inputs[i]];
    bool is_custom = !*node->kind || strcmp(node->kind, "detection_postprocess") == 0;
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT)
        is_doubtful[node->outputs[i]] |=
            inherits || (is_custom && graph->tensors[node->outputs[i]].shape.rank == 0);
  }
}

static bool fit_item(const ob_tensor *tensor, const ob_shape *array, bool is_doubtful,
                     const ob_dump_group *into, bool is_stacked, ob_fit *out_fit) {
  bool is_dynamic = ob_tensor_is_dynamic(tensor);
  ob_shape pattern = is_dynamic ? tensor->signature : tensor->shape;
  if (is_doubtful && tensor->shape.rank == 0) pattern.rank = array->rank - is_stacked;
  if (pattern.rank < 0) return false;
  if (ob_shape_fit(array, &pattern, into->samples, out_fit) && (!is_doubtful || tensor->shape.rank))
    return true;
  if (!is_doubtful)
    return is_dynamic && ob_shape_fit(array, &tensor->shape, into->samples, out_fit);
  if (array->rank < pattern.rank) return false;
  for (int axis = 0; axis < pattern.rank; axis++) pattern.dims[axis] = -1;
  return ob_shape_fit(array, &pattern, into->samples, out_fit);
}

static ob_error *wrong_shape(ob_dump *dump, const ob_dump_item *entry, const ob_dump_group *into,
                             const ob_shape *expected) {
  ob_arena *arena = &dump->arena;
  const char *context =
      into->samples ? ob_arena_format(arena, ", and the entries before it hold %zu sample%s",
                                      into->samples, ob_plural(into->samples))
                    : "";
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "%s has the shape %s, but tensor %s has %s%s",
              ob_entry_place(entry->entry, arena), ob_shape_text(arena, &entry->npy.shape),
              ob_dump_name(dump, entry->tensor, arena), ob_shape_text(arena, expected), context),
      "check that the dump is of this model, and save each tensor in the model's layout; "
      "with dump:PATH,format=plain other layouts are tried");
}

static bool is_input(const ob_graph *graph, int32_t tensor) {
  for (size_t i = 0; i < graph->input_count; i++)
    if (graph->inputs[i] == tensor) return true;
  return false;
}

static ob_error *convert(const ob_tensor *tensor, const ob_array *from, ob_array *to) {
  if (tensor->quant.count && ob_dtype_is_float(from->dtype))
    return ob_error_hint(ob_convert_from_grid(from, &tensor->quant, to),
                         "dump the stored integers, or exactly scale * (stored - zero point)");
  return ob_error_hint(ob_convert_exactly(from, to), "dump the tensor in its own type");
}

ob_error *ob_dump_read_item(ob_dump *dump, const ob_dump_group *holder, const ob_dump_item *entry,
                            size_t sample, ob_arena *scratch, ob_array *out_value) {
  bool is_own_type = entry->npy.dtype == out_value->dtype;
  ob_array values =
      is_own_type ? *out_value : ob_array_create(scratch, entry->npy.dtype, &entry->shape);
  ob_npy_window *window = &dump->windows[entry->tensor];
  OB_TRY(ob_npy_read(&dump->reader, window, &entry->npy, sample - holder->first, holder->samples,
                     values.data));
  if (is_own_type) return NULL;
  return ob_error_context(convert(&dump->graph->tensors[entry->tensor], &values, out_value), "%s",
                          ob_entry_place(entry->entry, scratch));
}

static ob_error *infer_shapes(ob_dump *dump, const ob_dump_group *from) {
  ob_arena scratch = {0};
  ob_array *values = OB_NEW(&scratch, ob_array, dump->graph->tensor_count);
  ob_error *error = NULL;
  for (const ob_dump_item *at = from->items; !error && at < from->items + from->item_count; at++) {
    if (!is_input(dump->graph, at->tensor)) continue;
    values[at->tensor] =
        ob_array_create(&scratch, dump->graph->tensors[at->tensor].dtype, &at->shape);
    error = ob_dump_read_item(dump, from, at, from->first, &scratch, &values[at->tensor]);
  }
  if (!error) ob_inner_shapes_infer(dump->model, dump->graph_index, values, &dump->inner);
  ob_arena_clear(&scratch);
  return error;
}

static bool fits_inferred(const ob_dump *dump, const ob_dump_item *entry, const ob_dump_group *into,
                          ob_fit *out_fit) {
  const ob_shape *shape = dump->inner.shapes ? &dump->inner.shapes[entry->tensor] : NULL;
  return shape && shape->rank >= 0 &&
         ob_shape_fit(&entry->npy.shape, shape, into->samples, out_fit);
}

// Where the file states no shape the oracle tells it, so that flat or reordered entries are
// noticed.
static ob_error *fit_shapeless(ob_dump *dump, const ob_dump_item *entry, const ob_dump_group *into,
                               bool is_stacked, bool *is_inferred, ob_fit *out_fit) {
  if (!*is_inferred && !fits_inferred(dump, entry, into, out_fit)) {
    OB_TRY(infer_shapes(dump, into));
    *is_inferred = true;
  }
  if (fits_inferred(dump, entry, into, out_fit)) return NULL;
  const ob_tensor *tensor = &dump->graph->tensors[entry->tensor];
  if (!dump->inner.is_unsure[entry->tensor])
    return wrong_shape(dump, entry, into, &dump->inner.shapes[entry->tensor]);
  if (fit_item(tensor, &entry->npy.shape, true, into, is_stacked, out_fit)) return NULL;
  return wrong_shape(dump, entry, into, &tensor->signature);
}

// Inputs go first: they tell how many samples the arrays hold, and whether the model was resized.
ob_error *ob_dump_fit_group(ob_dump *dump, ob_dump_group *into, bool *is_doubtful) {
  bool is_stacked = false, is_inferred = false;
  for (int wants_inputs = 1; wants_inputs >= 0; wants_inputs--) {
    for (ob_dump_item *at = into->items; at < into->items + into->item_count; at++) {
      if (is_input(dump->graph, at->tensor) != wants_inputs) continue;
      const ob_tensor *tensor = &dump->graph->tensors[at->tensor];
      OB_TRY(ob_npy_open(&dump->reader, at->entry, &at->npy));
      OB_TRY(check_type(dump, at));
      ob_fit fit = {0};
      if (tensor->is_shapeless && !wants_inputs)
        OB_TRY(fit_shapeless(dump, at, into, is_stacked, &is_inferred, &fit));
      else if (!fit_item(tensor, &at->npy.shape, is_doubtful[at->tensor] || tensor->is_shapeless,
                         into, is_stacked, &fit))
        return wrong_shape(dump, at, into, &tensor->signature);
      if (fit.samples == 0 || (!into->samples && fit.samples > at->entry->size))
        return wrong_shape(dump, at, into, &tensor->signature);
      ob_error *error = ob_sample_shape_check(&fit.shape);
      if (error) return ob_error_context(error, "%s", ob_entry_place(at->entry, &dump->arena));
      if (!into->samples) is_stacked = at->npy.shape.rank > fit.shape.rank;
      at->shape = fit.shape;
      into->samples = fit.samples;
      if (wants_inputs) is_doubtful[at->tensor] = !ob_shape_equal(&fit.shape, &tensor->shape);
    }
    if (wants_inputs) spread_doubt(dump->graph, is_doubtful);
  }
  return NULL;
}
