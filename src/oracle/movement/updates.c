// Ops that read or update single elements along an axis, and the writing of updates.
#include <math.h>
#include <string.h>

#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

// Which of several different updates to one place stays is not specified.
static ob_error *overwrite(ob_call *call, const ob_array *updates, const int32_t *targets) {
  OB_TRY(ob_result_copied(call));
  ob_array *output = &call->outputs[0].array;
  size_t size = ob_dtypes[output->dtype].size;
  bool *is_written = OB_NEW(call->arena, bool, ob_array_count(output));
  for (size_t i = 0, count = ob_array_count(updates); i < count; i++) {
    size_t at = (size_t)targets[i];
    if (is_written[at] &&
        memcmp((char *)output->data + at * size, (const char *)updates->data + i * size, size) != 0)
      ob_result_slack(call, 0)[at] = INFINITY;
    is_written[at] = true;
    ob_copy_elements(output, at, updates, i, 1);
  }
  return NULL;
}

ob_error *ob_fold_updates(ob_call *call, const ob_operand *updates, const int32_t *targets) {
  static const char *const names[] = {"none",
                                      [1 + OB_SUM] = "add",
                                      [1 + OB_MEAN] = "mean",
                                      [1 + OB_PRODUCT] = "mul",
                                      [1 + OB_MAXIMUM] = "max",
                                      [1 + OB_MINIMUM] = "min",
                                      NULL};
  int reduction;
  OB_TRY(ob_read_choice(call, "reduction", names, &reduction));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  OB_TRY(ob_check_same_type(call, 0, updates));
  if (!reduction) return overwrite(call, &updates->array, targets);
  const ob_array *old = &call->inputs[0].array;
  size_t kept = ob_array_count(old), added = ob_array_count(&updates->array);
  ob_shape together = {1, {(int64_t)(kept + added)}};
  OB_TRY(ob_shape_check(&together));
  ob_operand terms = {ob_array_create(call->arena, old->dtype, &together),
                      .tensor = updates->tensor};
  ob_copy_elements(&terms.array, 0, old, 0, kept);
  ob_copy_elements(&terms.array, kept, &updates->array, 0, added);
  int32_t *places = OB_NEW(call->arena, int32_t, kept + added);
  for (size_t i = 0; i < kept + added; i++) places[i] = i < kept ? (int32_t)i : targets[i - kept];
  return ob_fold_stored(call,
                        &(ob_fold){reduction - 1, &terms, places, old->shape, .rounds_down = true});
}

// For each index in operand 1, the element of operand 0 that has its own coordinates but for
// `axis`.
static ob_error *read_elements(const ob_call *call, int32_t *out_elements) {
  const ob_shape *from = &call->inputs[0].array.shape, *picks = &call->inputs[1].array.shape;
  int axis;
  ob_indices indices;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", 0), from->rank, &axis));
  OB_REQUIRE(picks->rank == from->rank, "the indices have another rank than the input");
  for (int i = 0; i < from->rank; i++)
    OB_REQUIRE(i == axis || picks->dims[i] <= from->dims[i], "the indices leave axis %d", i);
  OB_TRY(ob_read_positions(call, 1, from->dims[axis], &indices));
  ob_remap map = ob_remap_identity(from);
  for (size_t i = 0; i < indices.count; i++) {
    int64_t rest = (int64_t)i, element = 0;
    for (int k = from->rank - 1; k >= 0; rest /= picks->dims[k--])
      element += (k == axis ? indices.at[i] : rest % picks->dims[k]) * map.axes[k].stride;
    out_elements[i] = (int32_t)element;
  }
  return NULL;
}

static ob_error *compute_gather_elements(ob_call *call) {
  int32_t *elements = OB_NEW(call->arena, int32_t, ob_array_count(&call->inputs[1].array));
  OB_TRY(read_elements(call, elements));
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &call->inputs[1].array.shape));
  for (size_t i = 0, count = ob_array_count(&call->inputs[1].array); i < count; i++)
    ob_copy_elements(&call->outputs[0].array, i, &call->inputs[0].array, (size_t)elements[i], 1);
  return NULL;
}

static ob_error *compute_scatter_elements(ob_call *call) {
  int32_t *elements = OB_NEW(call->arena, int32_t, ob_array_count(&call->inputs[1].array));
  OB_TRY(read_elements(call, elements));
  OB_REQUIRE(ob_shape_equal(&call->inputs[1].array.shape, &call->inputs[2].array.shape),
             "the updates have another shape than the indices");
  return ob_fold_updates(call, &call->inputs[2], elements);
}

// Operands: a cache, some steps along `axis`, and where each batch's are written, by default at 0.
static ob_error *compute_cache_update(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  const ob_array *update = &call->inputs[1].array;
  int axis, is_circular;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", -2), shape->rank, &axis));
  OB_TRY(ob_read_choice(call, "mode", (const char *const[]){"linear", "circular", NULL},
                        &is_circular));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[1]));
  ob_shape grown = update->shape;
  int64_t steps = grown.dims[axis], size = grown.dims[axis] = shape->dims[axis];
  OB_REQUIRE(axis > 0 && steps <= size && ob_shape_equal(&grown, shape),
             "the update does not fit the cache");
  const int64_t *starts = NULL;
  if (ob_call_optional(call, 2)) OB_TRY(ob_read_counted(call, 2, (size_t)shape->dims[0], &starts));
  OB_TRY(ob_result_copied(call));
  size_t run = ob_shape_span(shape, axis + 1, shape->rank),
         per_batch = ob_shape_span(shape, 1, axis);
  for (size_t i = 0, count = ob_array_count(update); i < count; i += run) {
    size_t row = i / run / (size_t)steps;
    int64_t step = (int64_t)(i / run) % steps + (starts ? starts[row / per_batch] : 0);
    if (is_circular) step = (step % size + size) % size;
    OB_TRY(ob_check_index(step, size));
    ob_copy_elements(&call->outputs[0].array, (row * (size_t)size + (size_t)step) * run, update, i,
                     run);
  }
  return NULL;
}

// The slices for which operand 1 is true; without `axis`, the elements.
static ob_error *compute_compress(ob_call *call) {
  ob_shape shape;
  int axis;
  OB_TRY(ob_read_axis_or_flatten(call, &shape, &axis));
  const ob_array *condition = &call->inputs[1].array;
  int64_t *positions = OB_NEW(call->arena, int64_t, ob_array_count(condition)), kept = 0;
  for (size_t i = 0, count = ob_array_count(condition); i < count && i < (size_t)shape.dims[axis];
       i++)
    if (ob_array_real(condition, i) != 0) positions[kept++] = (int64_t)i;
  ob_remap map = ob_remap_identity(&shape);
  map.axes[axis].count = kept;
  map.axes[axis].positions = positions;
  return ob_result_remapped(call, 0, &map, NULL);
}

const ob_op ob_updates_ops[] = {
    OB_MOVER("gather_elements", compute_gather_elements, 2, 0),
    OB_MOVER("compress", compute_compress, 2, OB_OPERAND(1)),
    OB_MOVER("cache_update", compute_cache_update, 2, 0),
    OB_FOLD("scatter_elements", compute_scatter_elements, 3, 0, .skill = OB_NEEDS_REALS),
    {0},
};
