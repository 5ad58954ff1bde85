// Two products of a byte and a weight within 64 fit in 16 bits. So each weight becomes two halves,
// and the input is given twice: the sums are the same, and there is still one requantisation.
#include <string.h>

#include "analysis/fix/rewrites/table.h"
#include "analysis/fix/rewrites/weights.h"

// The axes that are summed over, and how many groups share the input.
typedef struct terms {
  int input_axis, weight_axis;
  int64_t groups;
} terms;

static terms find_terms(const ob_patch *patch, int input_rank, int weight_rank) {
  const ob_node *node = patch->node;
  if (ob_patch_is(patch, "batch_matmul"))
    return (terms){input_rank - 1 - (ob_node_integer(node, "adj_x", 0) != 0),
                   weight_rank - 1 - (weight_rank > 1 && !ob_node_integer(node, "adj_y", 0))};
  return (terms){ob_node_integer(node, "channels_first", 0) ? 1 : input_rank - 1,
                 ob_node_integer(node, "taps_last", 0) ? 1 : weight_rank - 1};
}

static bool has_zero_offset(const ob_patch *patch, const ob_weights *weights) {
  ob_tensor own = ob_patch_tensor(patch, weights->tensor);
  for (size_t i = 0; i < own.quant.count; i++)
    if (own.quant.zero_points[i]) return false;
  int32_t linked = weights->link ? ob_node_input(&patch->graph->nodes[weights->holder],
                                                 weights->link->zero_point)
                                 : OB_ABSENT;
  ob_tensor stated = ob_patch_tensor(patch, linked);
  ob_array values = ob_tensor_array(&stated);
  for (size_t i = 0; values.data && i < ob_array_count(&values); i++)
    if (ob_array_integer(&values, i)) return false;
  return !own.quant.block_size && (linked == OB_ABSENT || values.data);
}

static int32_t add_halves(ob_patch *patch, int32_t weights, int axis) {
  ob_tensor old = ob_patch_tensor(patch, weights);
  ob_shape shape = old.shape;
  size_t run = ob_shape_span(&shape, axis, shape.rank);
  shape.dims[axis] *= 2;
  ob_array halves = ob_array_create(patch->arena, OB_INT8, &shape);
  const int8_t *from = old.data;
  int8_t *to = halves.data;
  for (size_t i = 0, count = ob_shape_count(&old.shape); i < count; i++) {
    size_t at = i + i / run * run;
    to[at] = (int8_t)(from[i] / 2);
    to[at + run] = (int8_t)(from[i] - to[at]);
  }
  return ob_patch_constant(patch, weights, &halves);
}

// Each group's inputs twice, one group after the other.
static int32_t repeat_input(ob_patch *patch, int32_t input, const terms *along, int64_t depth) {
  int32_t *parts = OB_NEW(patch->arena, int32_t, 2 * (size_t)along->groups);
  for (int64_t group = 0; group < along->groups; group++)
    parts[2 * group] = parts[2 * group + 1] =
        along->groups == 1 ? input
                           : ob_patch_part(patch, input, along->input_axis, group * depth, depth);
  return ob_patch_join(patch, parts, 2 * (size_t)along->groups, along->input_axis, OB_FRESH);
}

// Runtimes fold a product only with the dequantising nodes that feed it directly.
static int32_t decode_again(ob_patch *patch, int32_t decoder, int32_t stored) {
  const ob_node *node = &patch->graph->nodes[decoder];
  int32_t *inputs = ob_arena_copy(patch->arena, node->inputs, node->input_count * sizeof *inputs);
  ob_shape shape = ob_patch_shape(patch, stored);
  int32_t result = ob_patch_like(patch, node->outputs[0], &shape);
  inputs[0] = stored;
  ob_patch_insert(patch, &(ob_draft){NULL, decoder, inputs, node->input_count, &result, 1});
  if (patch->readers[node->outputs[0]] == 1) ob_edit_drop(patch->edit, decoder);
  return result;
}

static bool split_weights(ob_patch *patch) {
  enum { MOST_GROUPS = 32 };
  ob_weights weights;
  if (!ob_find_signed_weights(patch, &weights) || !has_zero_offset(patch, &weights)) return false;
  int32_t input = ob_patch_operand(patch, 0), *inputs = ob_patch_inputs(patch);
  ob_shape shape = ob_patch_shape(patch, input), stored = ob_patch_shape(patch, weights.tensor);
  if (shape.rank < 1 || stored.rank < 1 || !ob_shape_is_fixed(&stored)) return false;
  terms along = find_terms(patch, shape.rank, stored.rank);
  if (along.input_axis < 0) return false;
  int64_t depth = stored.dims[along.weight_axis];
  int32_t decoder = patch->producers[input];
  bool is_decoded = weights.holder != patch->index && decoder != OB_ABSENT &&
                    strcmp(patch->graph->nodes[decoder].kind, "dequantize") == 0;
  if (is_decoded) input = patch->graph->nodes[decoder].inputs[0];
  if (ob_patch_is(patch, "fully_connected") && shape.dims[along.input_axis] != depth) {
    shape = (ob_shape){
        2, {ob_shape_is_fixed(&shape) ? (int64_t)ob_shape_count(&shape) / depth : -1, depth}};
    input = ob_patch_reshape(patch, input, &shape, OB_FRESH);
    along.input_axis = 1;
  }
  along.groups = shape.dims[along.input_axis] / depth;
  if (along.groups < 1 || along.groups > MOST_GROUPS) return false;
  input = repeat_input(patch, input, &along, depth);
  int32_t halves = add_halves(patch, weights.tensor, along.weight_axis);
  inputs[ob_patch_position(patch, 0)] = is_decoded ? decode_again(patch, decoder, input) : input;
  inputs[ob_patch_position(patch, 1)] =
      weights.holder == patch->index ? halves : decode_again(patch, weights.holder, halves);
  ob_patch_again(patch, inputs, patch->node->outputs[0], NULL, 0);
  return true;
}

const ob_rewrite_rule ob_rewrite_split_weights = {
    "split-weights",
    "saturation",
    "conv_2d fully_connected batch_matmul",
    split_weights,
    {"split each weight into halves of 7 bits, in every op that could saturate",
     "split each weight into halves of 7 bits, only where the fault showed"},
    .is_at_risk = ob_may_saturate,
    .needs_its_cause = true};
