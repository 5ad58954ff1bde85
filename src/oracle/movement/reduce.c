// Reductions over a list of axes, and running sums along one.
#include <math.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/fold.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/ops.h"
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
  out_fold->targets = targets_of(call->arena, &kept, from);
  return NULL;
}

ob_error *ob_reduce(ob_call *call) {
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

typedef struct scan {
  size_t count;          // of elements
  size_t length, stride; // of the axis
  bool is_exclusive, is_reversed;
} scan;

// Visits elements so that each comes after its predecessor along the axis. Element `at` is the sum
// at `previous` plus the value at `term`; either is -1 if there is none.
typedef struct scan_step {
  int64_t at, previous, term;
} scan_step;

static scan_step step_of(const scan *along, size_t index) {
  int64_t at = (int64_t)(along->is_reversed ? along->count - 1 - index : index);
  int64_t previous = along->is_reversed ? at + (int64_t)along->stride : at - (int64_t)along->stride;
  if (index / along->stride % along->length == 0) previous = -1;
  return (scan_step){at, previous, along->is_exclusive ? previous : at};
}

static int64_t *scan_integers(const ob_call *call, const scan *along, int64_t zero_point) {
  const int64_t *values = ob_widen(call->arena, &call->inputs[0].array);
  uint64_t *sums = OB_NEW(call->arena, uint64_t, along->count);
  for (size_t i = 0; i < along->count; i++) {
    scan_step step = step_of(along, i);
    if (step.previous >= 0) sums[step.at] = sums[step.previous];
    if (step.term >= 0) sums[step.at] += (uint64_t)values[step.term] - (uint64_t)zero_point;
  }
  return (int64_t *)sums;
}

static void scan_reals(ob_call *call, const scan *along) {
  const double *values = ob_call_reals(call, &call->inputs[0]);
  ob_result *result = &call->outputs[0];
  result->terms = (double)along->length + 1;
  for (size_t i = 0; i < along->count; i++) {
    scan_step step = step_of(along, i);
    double term = step.term >= 0 ? values[step.term] : 0;
    bool continues = step.previous >= 0;
    result->reals[step.at] = (continues ? result->reals[step.previous] : 0) + term;
    result->error_scale[step.at] =
        (continues ? result->error_scale[step.previous] : 0) + fabs(term);
  }
}

// y = R(sum * 2^19, si / (2^19 * so)) + zo: the scaling of TFLite's quantised addition. A sum too
// large for that is left unshifted, since the overflow is no rule.
static ob_error *apply_scan_rescale(ob_call *call, const ob_rule *rule) {
  const int64_t *sums = scan_integers(call, call->memo, ob_zero_point(&call->inputs[0].quant));
  OB_TRY(ob_result_exact(call, 0, &call->inputs[0].array.shape));
  ob_result *result = &call->outputs[0];
  double ratio = (double)ob_scale(&call->inputs[0].quant) / ob_scale(&result->tensor->quant);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    int64_t headroom = imaxabs(sums[i]) < 1 << 12 ? 1 << 19 : 1;
    ob_multiplier multiplier = ob_multiplier_from(ratio / (double)headroom);
    ob_store_steps(result, i, ob_rescale_by(rule->variant, sums[i] * headroom, multiplier));
  }
  return NULL;
}

static const ob_rule scan_rounding_twice = {"double-rounding", "rounds twice in fixed point",
                                            OB_REQUANT_ROUNDING, apply_scan_rescale,
                                            OB_DOUBLE_ROUNDING};
static const ob_rule scan_rounding_once = {"single-rounding", "rounds once in fixed point",
                                           OB_REQUANT_ROUNDING, apply_scan_rescale,
                                           OB_SINGLE_ROUNDING};

ob_error *ob_cumsum(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  int axis;
  OB_TRY(ob_read_axis(call, 1, input->shape.rank, &axis));
  bool is_quantized;
  OB_TRY(ob_fold_is_quantized(call, &is_quantized));
  scan *along = call->memo = OB_NEW(call->arena, scan, 1);
  *along = (scan){.count = ob_array_count(input),
                  .length = (size_t)input->shape.dims[axis],
                  .stride = ob_shape_span(&input->shape, axis + 1, input->shape.rank),
                  .is_exclusive = ob_node_integer(call->node, "exclusive", 0),
                  .is_reversed = ob_node_integer(call->node, "reverse", 0)};
  if (is_quantized) {
    ob_call_offer(call, &scan_rounding_twice, OB_TFLM);
    ob_call_offer(call, &scan_rounding_once, OB_TFLM_SINGLE);
  } else if (!ob_dtype_is_float(input->dtype)) {
    OB_TRY(ob_result_exact(call, 0, &input->shape));
    const int64_t *sums = scan_integers(call, along, 0);
    for (size_t i = 0; i < along->count; i++)
      ob_array_set_integer(&call->outputs[0].array, i, sums[i]);
    return NULL;
  }
  OB_TRY(ob_result_real(call, 0, &input->shape));
  scan_reals(call, along);
  return NULL;
}
