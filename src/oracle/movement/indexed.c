// Ops that read or write at indices held in another tensor.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

static bool dims_match(const ob_shape *a, const ob_shape *b, int count) {
  bool match = count <= a->rank && count <= b->rank;
  for (int axis = 0; match && axis < count; axis++) match = a->dims[axis] == b->dims[axis];
  return match;
}

// `first`, then the dimensions of `rest` from `axis` on.
static ob_shape followed_by(ob_shape first, const ob_shape *rest, int axis) {
  ob_shape_extend(&first, rest, axis, rest->rank);
  return first;
}

static ob_error *compute_gather(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  const ob_shape *from = &input->shape, *picks = &call->inputs[1].array.shape;
  int axis;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", 0), from->rank, &axis));
  int64_t batch_dims = ob_node_integer(call->node, "batch_dims", 0);
  if (batch_dims < 0) batch_dims += picks->rank;
  OB_REQUIRE(batch_dims >= 0 && batch_dims <= axis && dims_match(from, picks, (int)batch_dims),
             "the input and the indices do not share %" PRId64 " batch dimensions", batch_dims);
  int batch_rank = (int)batch_dims;
  ob_indices positions;
  OB_TRY(ob_read_positions(call, 1, from->dims[axis], &positions));
  ob_shape shape = {0};
  ob_shape_extend(&shape, from, 0, axis);
  shape = followed_by(followed_by(shape, picks, batch_rank), from, axis + 1);
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &shape));
  size_t rows = ob_shape_count(&shape) ? ob_shape_span(from, 0, axis) : 0;
  size_t rows_per_batch = ob_shape_span(from, batch_rank, axis);
  size_t per_row = ob_shape_span(picks, batch_rank, picks->rank);
  size_t run = ob_shape_span(from, axis + 1, from->rank), size = (size_t)from->dims[axis];
  for (size_t row = 0; row < rows; row++) {
    const int64_t *picked = positions.at + row / rows_per_batch * per_row;
    for (size_t i = 0; i < per_row; i++)
      ob_copy_elements(&call->outputs[0].array, (row * per_row + i) * run, input,
                       (row * size + (size_t)picked[i]) * run, run);
  }
  return NULL;
}

// Slices of an array, each chosen by coordinates along its first axes.
typedef struct slices {
  int64_t *starts; // of each, in elements; negative for one that is dropped
  size_t run;      // elements in each
  ob_shape shape;  // of all of them together, checked
} slices;

// The operand holds `depth` coordinates for each element of `layout`.
static ob_error *read_slices(const ob_call *call, size_t input, const ob_shape *layout,
                             int64_t depth, const ob_shape *array, slices *out_slices) {
  int64_t batch_rank = ob_node_integer(call->node, "batch_dims", 0);
  OB_REQUIRE(batch_rank >= 0 && batch_rank <= array->rank &&
                 dims_match(layout, array, (int)batch_rank),
             "the input and the indices do not share %" PRId64 " batch dimensions", batch_rank);
  OB_REQUIRE(depth <= array->rank - batch_rank,
             "an index has more coordinates than there are axes");
  int first = (int)batch_rank, end = first + (int)depth;
  ob_indices coordinates;
  OB_TRY(ob_read_indices(call, input, &coordinates));
  *out_slices = (slices){.run = ob_shape_span(array, end, array->rank),
                         .shape = followed_by(*layout, array, end)};
  OB_TRY(ob_limit_result(call, &out_slices->shape));
  OB_TRY(ob_limit_result(call, layout));
  out_slices->starts = OB_NEW(call->arena, int64_t, ob_shape_count(layout));
  ob_remap map = ob_remap_identity(array);
  size_t per_batch = ob_shape_span(layout, first, layout->rank),
         batch_size = ob_shape_span(array, first, array->rank);
  for (size_t i = 0, count = ob_shape_count(layout); i < count; i++)
    out_slices->starts[i] = (int64_t)(i / per_batch * batch_size);
  bool wraps = ob_call_says(call, "negative_indices", "from_end");
  for (size_t i = 0; depth > 0 && i < coordinates.count; i++) {
    const ob_axis_map *axis = &map.axes[(size_t)first + i % (size_t)depth];
    OB_TRY(ob_resolve_index(wraps, axis->size, &coordinates.at[i]));
    out_slices->starts[i / (size_t)depth] += coordinates.at[i] * axis->stride;
  }
  return NULL;
}

// The same where the coordinates are the operand's last axis.
static ob_error *read_nd_slices(const ob_call *call, size_t input, const ob_shape *array,
                                slices *out_slices) {
  const ob_shape *shape = &call->inputs[input].array.shape;
  OB_REQUIRE(shape->rank >= 1, "the indices can't be a scalar");
  ob_shape layout = ob_shape_without_axis(shape, shape->rank - 1);
  return read_slices(call, input, &layout, shape->dims[shape->rank - 1], array, out_slices);
}

static size_t element_of(const slices *chosen, size_t index) {
  return (size_t)chosen->starts[index / chosen->run] + index % chosen->run;
}

static ob_error *copy_slices(ob_call *call, const ob_operand *source, const slices *chosen) {
  OB_TRY(ob_result_moved(call, 0, source, &chosen->shape));
  for (size_t i = 0, count = ob_shape_count(&chosen->shape); i < count; i += chosen->run)
    ob_copy_elements(&call->outputs[0].array, i, &source->array, element_of(chosen, i),
                     chosen->run);
  return NULL;
}

static ob_error *compute_gather_nd(ob_call *call) {
  slices chosen = {0};
  OB_TRY(read_nd_slices(call, 1, &call->inputs[0].array.shape, &chosen));
  return copy_slices(call, &call->inputs[0], &chosen);
}

static ob_error *compute_embedding_lookup(ob_call *call) {
  const ob_operand *table = &call->inputs[1];
  slices rows = {0};
  OB_TRY(read_slices(call, 0, &call->inputs[0].array.shape, 1, &table->array.shape, &rows));
  if (!table->quant.count || !ob_dtype_is_float(call->outputs[0].tensor->dtype))
    return copy_slices(call, table, &rows);

  // Early converters labelled symmetric int8 weights as uint8.
  ob_array stored = table->array;
  if (stored.dtype == OB_UINT8 && ob_zero_point(&table->quant) == 0) stored.dtype = OB_INT8;
  OB_TRY(ob_result_real(call, 0, &rows.shape));
  ob_result *result = &call->outputs[0];
  for (size_t i = 0, count = ob_shape_count(&rows.shape); i < count; i++) {
    size_t at = element_of(&rows, i), channel = ob_quant_channel(&table->quant, &stored.shape, at);
    result->reals[i] = (ob_array_real(&stored, at) - (double)table->quant.zero_points[channel]) *
                       table->quant.scales[channel];
    result->error_scale[i] = fabs(result->reals[i]);
  }
  return NULL;
}

static ob_error *target_slices(const ob_call *call, const ob_operand *values, const slices *chosen,
                               const int32_t **out_targets) {
  OB_REQUIRE(ob_shape_equal(&chosen->shape, &values->array.shape),
             "the values must have the shape %s", ob_shape_text(call->arena, &chosen->shape));
  size_t count = ob_shape_count(&chosen->shape);
  int32_t *targets = OB_NEW(call->arena, int32_t, count);
  for (size_t i = 0; i < count; i++)
    targets[i] = chosen->starts[i / chosen->run] < 0 ? -1 : (int32_t)element_of(chosen, i);
  *out_targets = targets;
  return NULL;
}

// Operands: the values, coordinates along their first axes, and the updates.
static ob_error *compute_scatter_slices(ob_call *call) {
  slices chosen = {0};
  const int32_t *targets = NULL;
  OB_TRY(read_nd_slices(call, 1, &call->inputs[0].array.shape, &chosen));
  OB_TRY(target_slices(call, &call->inputs[2], &chosen, &targets));
  return ob_fold_updates(call, &call->inputs[2], targets);
}

static ob_error *fold_slices(ob_call *call, ob_fold fold, const slices *chosen) {
  OB_TRY(target_slices(call, fold.input, chosen, &fold.targets));
  ob_offer_real_zero(call);
  return ob_fold_stored(call, &fold);
}

// Updates that share an index are added.
static ob_error *compute_scatter_nd(ob_call *call) {
  ob_fold fold = {ob_mover_variant(call), &call->inputs[1]};
  slices chosen = {0};
  OB_TRY(ob_read_dims(call, 2, &fold.shape));
  OB_TRY(ob_shape_check(&fold.shape));
  OB_TRY(read_nd_slices(call, 0, &fold.shape, &chosen));
  return fold_slices(call, fold, &chosen);
}

// Without a third operand the last segment is the highest one named. A negative id drops its row.
static ob_error *compute_segment_fold(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape, *layout = &call->inputs[1].array.shape;
  OB_REQUIRE(dims_match(from, layout, layout->rank), "the segment ids do not match the rows");
  ob_indices ids;
  OB_TRY(ob_read_indices(call, 1, &ids));
  int64_t needed = 0;
  for (size_t i = 0; i < ids.count; i++)
    if (ids.at[i] >= needed) needed = ids.at[i] + 1;
  const int64_t *segments = &needed;
  if (ob_call_optional(call, 2)) OB_TRY(ob_read_counted(call, 2, 1, &segments));
  OB_REQUIRE(*segments >= needed, "a segment id is past the number of segments");
  ob_fold fold = {.combiner = ob_mover_variant(call),
                  .input = &call->inputs[0],
                  .shape = followed_by((ob_shape){1, {*segments}}, from, layout->rank)};
  OB_TRY(ob_shape_check(&fold.shape));
  slices rows = {ids.at, ob_shape_span(from, layout->rank, from->rank), *from};
  for (size_t i = 0; i < ids.count; i++) rows.starts[i] *= (int64_t)rows.run;
  return fold_slices(call, fold, &rows);
}

static ob_error *compute_sparse_to_dense(ob_call *call) {
  const ob_shape *indices = &call->inputs[0].array.shape;
  const ob_array *values = &call->inputs[2].array;
  ob_shape shape;
  const void *background;
  OB_TRY(ob_read_dims(call, 1, &shape));
  OB_TRY(ob_read_element(call, 3, &background));
  OB_TRY(ob_result_moved(call, 0, &call->inputs[2], &shape));
  slices places = {0};
  OB_TRY(indices->rank >= 2 ? read_nd_slices(call, 0, &shape, &places)
                            : read_slices(call, 0, indices, 1, &shape, &places));
  size_t count = ob_shape_count(&places.shape), value_count = ob_array_count(values);
  OB_REQUIRE(places.run == 1, "an index has fewer coordinates than there are axes");
  OB_REQUIRE(value_count == count || value_count == 1, "there are %zu values for %zu indices",
             value_count, count);
  ob_fill_elements(&call->outputs[0].array, background);
  for (size_t i = 0; i < count; i++)
    ob_copy_elements(&call->outputs[0].array, element_of(&places, i), values,
                     value_count > 1 ? i : 0, 1);
  return NULL;
}

const ob_op ob_indexed_ops[] = {
    OB_MOVER("gather", compute_gather, 2, 0),
    OB_MOVER("gather_nd", compute_gather_nd, 2, 0),
    OB_FOLD("scatter_slices", compute_scatter_slices, 3, 0, .skill = OB_NEEDS_REALS),
    {"embedding_lookup", compute_embedding_lookup, 2, 1, OB_ACCUMULATION_ORDER},
    OB_MOVER("sparse_to_dense", compute_sparse_to_dense, 4, OB_OPERAND(1)),
    OB_FOLD("scatter_nd", compute_scatter_nd, 3, OB_OPERAND(2), OB_SUM),
    OB_FOLD("segment_sum", compute_segment_fold, 2, OB_OPERAND(1), OB_SUM),
    OB_FOLD("unsorted_segment_sum", compute_segment_fold, 3, OB_OPERAND(2), OB_SUM),
    OB_FOLD("unsorted_segment_prod", compute_segment_fold, 3, OB_OPERAND(2), OB_PRODUCT),
    OB_FOLD("unsorted_segment_max", compute_segment_fold, 3, OB_OPERAND(2), OB_MAXIMUM),
    OB_FOLD("unsorted_segment_min", compute_segment_fold, 3, OB_OPERAND(2), OB_MINIMUM),
    {0},
};
