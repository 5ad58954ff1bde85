#include "oracle/movement/remap.h"

#include <stdlib.h>
#include <string.h>

enum { NOWHERE = -1 };

ob_remap ob_remap_identity(const ob_shape *shape) {
  ob_remap map = {.rank = shape->rank};
  for (int axis = 0; axis < shape->rank; axis++)
    map.axes[axis] = (ob_axis_map){.size = shape->dims[axis],
                                   .stride = (int64_t)ob_shape_span(shape, axis + 1, shape->rank),
                                   .count = shape->dims[axis],
                                   .step = 1};
  return map;
}

ob_remap ob_remap_transpose(const ob_shape *shape, const int *order) {
  ob_remap source = ob_remap_identity(shape), map = source;
  for (int axis = 0; axis < shape->rank; axis++) map.axes[axis] = source.axes[order[axis]];
  return map;
}

ob_remap ob_remap_broadcast(const ob_shape *from, const ob_shape *to) {
  ob_shape padded = {0};
  while (padded.rank < to->rank - from->rank) ob_shape_append(&padded, 1);
  ob_shape_extend(&padded, from, 0, from->rank);
  ob_remap map = ob_remap_identity(&padded);
  for (int axis = 0; axis < to->rank; axis++) {
    map.axes[axis].step = padded.dims[axis] == to->dims[axis];
    map.axes[axis].count = to->dims[axis];
  }
  return map;
}

ob_shape ob_remap_shape(const ob_remap *map) {
  ob_shape shape = {0};
  for (int axis = 0; axis < map->rank; axis++) ob_shape_append(&shape, map->axes[axis].count);
  return shape;
}

static int64_t source_offset(const ob_axis_map *axis, int64_t index) {
  int64_t at = axis->positions ? axis->positions[index] : axis->start + index * axis->step;
  if (axis->wraps) at %= axis->size;
  return at < 0 || at >= axis->size ? NOWHERE : at * axis->stride;
}

typedef struct plan {
  int rank;   // axes that are walked; those after them form runs
  size_t run; // bytes that are contiguous on both sides
  size_t counts[OB_MAX_RANK];
  size_t spans[OB_MAX_RANK];     // bytes of the result per index
  int64_t *offsets[OB_MAX_RANK]; // bytes into the source per index, or negative for NOWHERE
} plan;

static inline void copy_runs(char *to, const char *from, const int64_t *offsets, size_t count,
                             size_t run) {
  for (size_t i = 0; i < count; i++)
    if (offsets[i] >= 0) memcpy(to + i * run, from + offsets[i], run);
}

static void walk(const plan *steps, int axis, char *to, const char *from) {
  const int64_t *offsets = steps->offsets[axis];
  size_t count = steps->counts[axis];
  if (axis + 1 < steps->rank) {
    for (size_t i = 0; i < count; i++)
      if (offsets[i] >= 0) walk(steps, axis + 1, to + i * steps->spans[axis], from + offsets[i]);
    return;
  }
  switch (steps->run) { // a constant size turns memcpy into one move
    case 1: copy_runs(to, from, offsets, count, 1); break;
    case 2: copy_runs(to, from, offsets, count, 2); break;
    case 4: copy_runs(to, from, offsets, count, 4); break;
    default: copy_runs(to, from, offsets, count, steps->run); break;
  }
}

static bool continues_run(const ob_axis_map *axis, int64_t run) {
  return !axis->positions && axis->start == 0 && axis->step == 1 && axis->count <= axis->size &&
         axis->stride == run;
}

void ob_remap_apply(const ob_remap *map, const ob_array *from, ob_array *to) {
  if (ob_array_count(to) == 0 || ob_array_count(from) == 0) return;
  int64_t size = (int64_t)ob_dtypes[from->dtype].size, run = 1;
  plan steps = {.rank = map->rank};
  while (steps.rank > 0 && continues_run(&map->axes[steps.rank - 1], run))
    run *= map->axes[--steps.rank].count;
  size_t span = steps.run = (size_t)(run * size);
  for (int axis = steps.rank - 1; axis >= 0; axis--) {
    steps.counts[axis] = (size_t)map->axes[axis].count;
    steps.spans[axis] = span;
    span *= steps.counts[axis];
    steps.offsets[axis] = ob_alloc(steps.counts[axis], sizeof(int64_t));
    for (int64_t i = 0; i < map->axes[axis].count; i++)
      steps.offsets[axis][i] = source_offset(&map->axes[axis], i) * size;
  }
  if (steps.rank <= 0)
    memcpy(to->data, from->data, steps.run);
  else
    walk(&steps, 0, to->data, from->data);
  for (int axis = 0; axis < steps.rank; axis++) free(steps.offsets[axis]);
}

ob_array ob_move_axis(ob_arena *arena, const ob_array *array, int from, int to) {
  int order[OB_MAX_RANK];
  for (int axis = 0; axis < array->shape.rank; axis++) {
    int among_rest = axis - (axis > to);
    order[axis] = axis == to ? from : among_rest + (among_rest >= from);
  }
  ob_remap map = ob_remap_transpose(&array->shape, order);
  ob_shape shape = ob_remap_shape(&map);
  ob_array moved = ob_array_create(arena, array->dtype, &shape);
  ob_remap_apply(&map, array, &moved);
  return moved;
}

ob_error *ob_result_remapped(ob_call *call, size_t output, const ob_remap *map,
                             const ob_shape *shape) {
  ob_shape natural = ob_remap_shape(map);
  OB_TRY(ob_result_moved(call, output, &call->inputs[0], shape ? shape : &natural));
  ob_remap_apply(map, &call->inputs[0].array, &call->outputs[output].array);
  return NULL;
}

ob_error *ob_remap_padded(const ob_call *call, const ob_remap *map, const void *value,
                          ob_array *padded) {
  const ob_quant *quant = &call->outputs[0].tensor->quant;
  if (!value && quant->count > 1)
    return ob_fail(OB_ERROR_UNSUPPORTED, "padding with a zero point per channel");
  int64_t zero = 0;
  ob_array_set_integer(&(ob_array){padded->dtype, {0}, &zero}, 0, ob_zero_point(quant));
  ob_fill_elements(padded, value ? value : &zero);
  ob_remap_apply(map, &call->inputs[0].array, padded);
  return NULL;
}
