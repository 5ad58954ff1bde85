// Reductions over a list of axes.
#include "oracle/limits.h"
#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

// Bit i stands for axis i. A scalar has nothing to reduce, whatever the list says.
static ob_error *read_reduced_axes(const ob_call *call, unsigned *out_axes) {
  int rank = call->inputs[0].array.shape.rank;
  ob_indices listed;
  OB_TRY(ob_read_indices(call, 1, &listed));
  *out_axes = !listed.count && ob_call_says(call, "empty_axes", "all") ? (1U << rank) - 1 : 0;
  for (size_t i = 0; rank > 0 && i < listed.count; i++) {
    int axis;
    OB_TRY(ob_resolve_axis(listed.at[i], rank, &axis));
    *out_axes |= 1U << axis;
  }
  return NULL;
}

// The output's own indices, broadcast back over the input.
static const int32_t *targets_of(ob_arena *arena, const ob_shape *kept, const ob_shape *input) {
  ob_array indices = ob_array_create(arena, OB_INT32, kept);
  ob_array targets = ob_array_create(arena, OB_INT32, input);
  for (size_t i = 0, count = ob_shape_count(kept); i < count; i++)
    ((int32_t *)indices.data)[i] = (int32_t)i;
  ob_remap map = ob_remap_broadcast(kept, input);
  ob_remap_apply(&map, &indices, &targets);
  return targets.data;
}

ob_error *ob_fold_over_axes(const ob_call *call, ob_fold *out_fold, size_t *out_terms,
                            unsigned *out_axes) {
  const ob_shape *from = &call->inputs[0].array.shape;
  bool keeps_dims = ob_node_integer(call->node, "keep_dims", 0);
  OB_TRY(read_reduced_axes(call, out_axes));
  *out_fold = (ob_fold){OB_SUM, &call->inputs[0]};
  ob_shape kept = *from;
  *out_terms = 1;
  for (int axis = 0; axis < from->rank; axis++) {
    bool is_reduced = *out_axes >> axis & 1;
    if (is_reduced) {
      *out_terms *= (size_t)from->dims[axis];
      kept.dims[axis] = 1;
    }
    if (keeps_dims || !is_reduced) ob_shape_append(&out_fold->shape, kept.dims[axis]);
  }
  OB_TRY(ob_limit_result(call, &kept));
  out_fold->targets = targets_of(call->arena, &kept, from);
  return NULL;
}

static ob_error *compute_reduce(ob_call *call) {
  ob_fold fold;
  size_t terms;
  unsigned axes;
  OB_TRY(ob_fold_over_axes(call, &fold, &terms, &axes));
  fold.combiner = ob_mover_variant(call);
  if (fold.combiner == OB_MAXIMUM || fold.combiner == OB_MINIMUM)
    return ob_fold_stored(call, &fold);
  bool is_quantized;
  OB_TRY(ob_fold_is_quantized(call, &is_quantized));
  if (!is_quantized) return ob_fold_stored(call, &fold);
  if (fold.combiner == OB_PRODUCT) return ob_fold_quantized_product(call, &fold, terms);
  bool is_spatial =
      fold.shape.rank == 4 && fold.input->array.shape.rank == 4 && axes == (1U << 1 | 1U << 2);
  return ob_fold_quantized_sum(call, &fold, terms, is_spatial);
}

const ob_op ob_reductions_ops[] = {
    OB_FOLD("mean", compute_reduce, 2, OB_OPERAND(1), OB_MEAN, .skill = OB_RESCALES),
    OB_FOLD("sum", compute_reduce, 2, OB_OPERAND(1), OB_SUM, .skill = OB_RESCALES),
    OB_FOLD("reduce_prod", compute_reduce, 2, OB_OPERAND(1), OB_PRODUCT, .skill = OB_NEEDS_REALS),
    OB_FOLD("reduce_max", compute_reduce, 2, OB_OPERAND(1), OB_MAXIMUM),
    OB_FOLD("reduce_min", compute_reduce, 2, OB_OPERAND(1), OB_MINIMUM),
    OB_FOLD("reduce_any", compute_reduce, 2, OB_OPERAND(1), OB_MAXIMUM),
    OB_FOLD("reduce_all", compute_reduce, 2, OB_OPERAND(1), OB_MINIMUM),
    {0},
};
