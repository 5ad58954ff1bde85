#include "data/settings.h"

#include <string.h>

// From the shapes of the op's first input and first output. `values` starts as zeros.
typedef void inference(const ob_shape *in, const ob_shape *out, int64_t *values);

static void ones(const ob_shape *in, const ob_shape *out, int64_t *values) {
  (void)in, (void)out;
  for (int axis = 0; axis < OB_MAX_RANK; axis++) values[axis] = 1;
}

// A file that doesn't know an output's rank stores a scalar, so sizes start as ones.
static void output_shape(const ob_shape *in, const ob_shape *out, int64_t *values) {
  ones(in, out, values);
  memcpy(values, out->dims, (size_t)out->rank * sizeof *values);
}

static void same_count(const ob_shape *in, const ob_shape *out, int64_t *values) {
  output_shape(in, out, values);
  if (!out->rank) values[0] = -1;
}

static void output_size(const ob_shape *in, const ob_shape *out, int64_t *values) {
  if (!out->rank) out = in;
  for (int axis = 1; axis < out->rank; axis++) values[axis - 1] = out->dims[axis];
}

static void last_size(const ob_shape *in, const ob_shape *out, int64_t *values) {
  (void)in;
  values[0] = out->rank ? out->dims[out->rank - 1] : 1;
}

static void repeats(const ob_shape *in, const ob_shape *out, int64_t *values) {
  ones(in, out, values);
  for (int axis = 0; axis < in->rank && axis < out->rank; axis++)
    values[axis] = in->dims[axis] ? out->dims[axis] / in->dims[axis] : 1;
}

static void paddings(const ob_shape *in, const ob_shape *out, int64_t *values) {
  for (int axis = 0; axis < in->rank && axis < out->rank; axis++) {
    int64_t added = out->dims[axis] > in->dims[axis] ? out->dims[axis] - in->dims[axis] : 0;
    values[2 * axis] = added / 2;
    values[2 * axis + 1] = added - added / 2;
  }
}

static void permutation(const ob_shape *in, const ob_shape *out, int64_t *values) {
  bool taken[OB_MAX_RANK] = {0};
  for (int axis = 0; axis < in->rank; axis++) {
    int source = -1;
    for (int other = in->rank - 1; other >= 0; other--)
      if (!taken[other] && (source < 0 || (axis < out->rank && in->dims[other] == out->dims[axis])))
        source = other;
    if (source < 0) return;
    taken[source] = true;
    values[axis] = source;
  }
}

// The axes that shrink or vanish. Any further values repeat the last axis found.
static void changed_axes(const ob_shape *in, const ob_shape *out, int64_t *values) {
  int found = 0;
  for (int axis = 0, kept = 0; axis < in->rank; axis++) {
    bool is_kept = kept < out->rank && in->dims[axis] == out->dims[kept];
    if (is_kept || in->rank == out->rank) kept++;
    if (!is_kept) values[found++] = axis;
  }
  for (int i = found; i < OB_MAX_RANK; i++) values[i] = found ? values[found - 1] : 0;
}

static void added_axis(const ob_shape *in, const ob_shape *out, int64_t *values) {
  changed_axes(out, in, values);
}

static void last_axes(const ob_shape *in, const ob_shape *out, int64_t *values) {
  (void)out;
  for (int axis = 0; axis < in->rank; axis++) values[axis] = in->rank - 1 - axis;
}

static const struct {
  const char *kind;
  size_t operand;
  inference *infer; // NULL for zeros
} settings[] = {
    {"reshape", 1, same_count},
    {"broadcast_to", 1, output_shape},
    {"broadcast_args", 0, ones},
    {"broadcast_args", 1, ones},
    {"fill", 0, output_shape},
    {"scatter_nd", 2, output_shape},
    {"sparse_to_dense", 1, output_shape},
    {"transpose_conv", 3, output_shape},
    {"conv_3d_transpose", 3, output_shape},
    {"slice", 1, NULL},
    {"slice", 2, output_shape},
    {"strided_slice", 1, NULL},
    {"strided_slice", 2, output_shape},
    {"strided_slice", 3, ones},
    {"resize_bilinear", 1, output_size},
    {"resize_nearest_neighbor", 1, output_size},
    {"range", 0, NULL},
    {"range", 1, last_size},
    {"range", 2, ones},
    {"float_range", 0, NULL},
    {"float_range", 1, last_size},
    {"float_range", 2, ones},
    {"topk_v2", 1, last_size},
    {"one_hot", 1, last_size},
    {"unsorted_segment_sum", 2, output_shape},
    {"unsorted_segment_prod", 2, output_shape},
    {"unsorted_segment_max", 2, output_shape},
    {"unsorted_segment_min", 2, output_shape},
    {"tile", 1, repeats},
    {"pad", 1, paddings},
    {"mirror_pad", 1, paddings},
    {"transpose", 1, permutation},
    {"sum", 1, changed_axes},
    {"mean", 1, changed_axes},
    {"reduce_max", 1, changed_axes},
    {"reduce_min", 1, changed_axes},
    {"reduce_prod", 1, changed_axes},
    {"reduce_any", 1, changed_axes},
    {"reduce_all", 1, changed_axes},
    {"arg_max", 1, changed_axes},
    {"arg_min", 1, changed_axes},
    {"split", 1, changed_axes},
    {"split_v", 2, changed_axes},
    {"expand_dims", 1, added_axis},
    {"cumsum", 1, last_axes},
    {"reverse_v2", 1, last_axes},
};

bool ob_setting_infer(const ob_graph *graph, const ob_node *node, size_t operand,
                      int64_t out_values[2 * OB_MAX_RANK]) {
  int32_t first = ob_operand_tensor(node, 0);
  if (!node->output_count || first == OB_ABSENT || node->outputs[0] == OB_ABSENT) return false;
  for (size_t i = 0; i < OB_COUNT(settings); i++) {
    if (settings[i].operand != operand || strcmp(settings[i].kind, node->kind) != 0) continue;
    memset(out_values, 0, sizeof *out_values * 2 * OB_MAX_RANK);
    if (settings[i].infer)
      settings[i].infer(&graph->tensors[first].shape, &graph->tensors[node->outputs[0]].shape,
                        out_values);
    return true;
  }
  return false;
}
