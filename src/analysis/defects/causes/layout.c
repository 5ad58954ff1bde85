#include <string.h>

#include "analysis/defects/causes/causes.h"
#include "analysis/defects/windows.h"

// An `operand` that stands for the op's result.
static const size_t RESULT = SIZE_MAX;

enum { FLAT = -1 }; // an `axis`: the tensor as one list

typedef enum move { WRITTEN_PERMUTED, READ_PERMUTED, FLIPPED, SHUFFLED, SHIFTED } move;

typedef struct rearrangement {
  move move;
  int order[OB_MAX_RANK]; // of a permutation
  unsigned axes;          // that are flipped
  int64_t amount;         // of a shift; or the groups that the last axis is dealt into
  ob_border border;
} rearrangement;

// `shape` becomes the one that the map reads.
static ob_remap map_of(const rearrangement *how, int axis, ob_shape *shape, ob_arena *arena) {
  if (how->move == WRITTEN_PERMUTED) return ob_remap_transpose(shape, how->order);
  if (how->move == READ_PERMUTED) {
    ob_shape right = *shape;
    int inverse[OB_MAX_RANK] = {0};
    for (int i = 0; i < right.rank; i++) {
      shape->dims[i] = right.dims[how->order[i]];
      inverse[how->order[i]] = i;
    }
    return ob_remap_transpose(shape, inverse);
  }
  int64_t count = (int64_t)ob_shape_count(shape);
  if (how->move == SHUFFLED) {
    int64_t last = shape->dims[shape->rank - 1];
    *shape = (ob_shape){3, {count / last, how->amount, last / how->amount}};
    return ob_remap_transpose(shape, (int[]){0, 2, 1});
  }
  if (axis == FLAT) *shape = (ob_shape){1, {count}};
  ob_remap map = ob_remap_identity(shape);
  ob_axis_map *along = &map.axes[axis == FLAT ? 0 : axis];
  if (how->move == SHIFTED)
    ob_axis_extend(along, -how->amount, along->size, how->border.kind, arena);
  for (int i = 0; i < map.rank; i++) {
    if (!(how->axes >> i & 1)) continue;
    map.axes[i].start = map.axes[i].size - 1;
    map.axes[i].step = -1;
  }
  return map;
}

static bool rearrange(ob_site *site, const ob_guess *guess) {
  const rearrangement *how = guess->data;
  ob_array *array = guess->operand == RESULT ? NULL : &site->inputs[guess->operand].array;
  ob_shape right = array ? array->shape : site->shape, read = right;
  if (right.rank != guess->variant) return false;
  if (how->move == SHUFFLED && right.dims[right.rank - 1] % how->amount) return false;
  ob_remap map = map_of(how, guess->axis, &read, site->arena);
  if (!array) return ob_site_move_result(site, &read, &map, how->border.value);
  ob_site_move_operand(site, guess->operand, &map, how->border.value);
  array->shape = right;
  return true;
}

typedef struct subject {
  ob_inquiry *inquiry;
  const ob_site *site;
  size_t operand;
  const ob_shape *shape;
  const char *name;
  double zero;
} subject;

static ob_guess guess_for(const subject *of, rearrangement how, int axis) {
  return (ob_guess){rearrange, of->operand, of->shape->rank, axis,
                    .data = ob_arena_copy(&of->inquiry->lab.arena, &how, sizeof how)};
}

// Every order of the axes that are longer than 1, from place `next` on.
static void propose_orders(const subject *of, rearrangement how, int next, bool has_moved) {
  const ob_shape *shape = of->shape;
  if (next < shape->rank) {
    propose_orders(of, how, next + 1, has_moved);
    for (int other = next + 1; shape->dims[next] > 1 && other < shape->rank; other++) {
      if (shape->dims[other] == 1 || ob_inquiry_is_done(of->inquiry)) continue;
      rearrangement swapped = how;
      swapped.order[next] = how.order[other];
      swapped.order[other] = how.order[next];
      propose_orders(of, swapped, next + 1, true);
    }
    return;
  }
  ob_buffer order = {0};
  for (int i = 0; i < shape->rank; i++)
    ob_buffer_printf(&order, "%s%d", i ? ", " : "", how.order[i]);
  for (how.move = WRITTEN_PERMUTED; has_moved && how.move <= READ_PERMUTED; how.move++)
    ob_propose(of->inquiry, guess_for(of, how, 0),
               how.move == WRITTEN_PERMUTED ? "has the axes of %s in the order (%s)"
                                            : "takes %s to be stored in the axis order (%s)",
               of->name, ob_buffer_text(&order));
  ob_buffer_clear(&order);
}

static void propose_shift(const subject *of, int axis, int64_t amount, bool is_fitted) {
  const ob_border borders[] = {
      {OB_BORDER_VALUE, of->zero}, {OB_BORDER_WRAP}, {OB_BORDER_EDGE}, {OB_BORDER_VALUE, 0}};
  const char *along =
      axis == FLAT ? "in memory" : ob_arena_format(of->site->arena, "along axis %d", axis);
  for (size_t i = 0; i < OB_COUNT(borders) - (of->zero == 0); i++) {
    ob_guess guess =
        guess_for(of, (rearrangement){SHIFTED, .amount = amount, .border = borders[i]}, axis);
    guess.is_fitted = is_fitted;
    ob_propose(of->inquiry, guess, "has %s moved by %+d %s", of->name, (int)amount, along);
  }
}

// The shift of the right result that matches the most spots, or 0 if none matches many.
static int64_t find_shift(const subject *of, int axis) {
  enum { LONGEST = 4096, SPOTS = 64 };
  const ob_inquiry *inquiry = of->inquiry;
  const ob_scene *scene = inquiry->scenes[0];
  int64_t length = axis == FLAT ? (int64_t)scene->count : of->shape->dims[axis];
  int64_t stride = axis == FLAT ? 1 : (int64_t)ob_shape_span(of->shape, axis + 1, of->shape->rank);
  int64_t reach = length - 1 < LONGEST ? length - 1 : LONGEST, best = 0, most = 1;
  for (int64_t amount = -reach; amount <= reach; amount++) {
    int64_t score = 0;
    for (size_t s = 0; amount && s < inquiry->spot_count && s < SPOTS && score >= 0; s++) {
      int64_t index = (int64_t)inquiry->spots[s], from = index / stride % length - amount;
      if (from < 0 || from >= length) continue;
      score = ob_is_within(scene->correct[index - amount * stride], scene->actual, (size_t)index)
                  ? score + 1
                  : -1;
    }
    if (score <= most) continue;
    most = score;
    best = amount;
  }
  return best;
}

static void propose_moves(const subject *of) {
  const ob_shape *shape = of->shape;
  bool is_seen = of->operand == RESULT && of->site->actual;
  for (int axis = shape->rank - 1; axis >= FLAT; axis--) {
    if (axis != FLAT && shape->dims[axis] == 1) continue;
    int64_t found = is_seen ? find_shift(of, axis) : 0;
    if (found) propose_shift(of, axis, found, found * found > 1);
    for (int amount = -1; !is_seen && amount <= 1; amount += 2)
      propose_shift(of, axis, amount, false);
  }
  rearrangement how = {0};
  for (int i = 0; i < OB_MAX_RANK; i++) how.order[i] = i;
  if (shape->rank <= 5) propose_orders(of, how, 0, false);
  for (unsigned axes = 1; shape->rank <= 5 && axes < 1U << shape->rank; axes++) {
    bool are_long = true;
    for (int i = 0; i < shape->rank; i++) are_long &= !(axes >> i & 1) || shape->dims[i] > 1;
    if (are_long)
      ob_propose(of->inquiry, guess_for(of, (rearrangement){FLIPPED, .axes = axes}, 0),
                 "has %s flipped", of->name);
  }
  int64_t last = shape->dims[shape->rank - 1],
          block = ob_node_integer(&of->site->node, "block_size", 0);
  int64_t groups = block > 1 && block < 1 << 15
                       ? block * block
                       : ob_node_integer(&of->site->node, "depth_multiplier", 0);
  for (int i = 0; groups > 1 && groups < last && last % groups == 0 && i < 2; i++)
    ob_propose(of->inquiry,
               guess_for(of, (rearrangement){SHUFFLED, .amount = i ? last / groups : groups}, 0),
               "has the channels of %s interleaved the other way", of->name);
}

static bool reverse_operands(ob_site *site, const ob_guess *guess) {
  for (size_t i = 0; i < guess->operand / 2; i++) {
    ob_operand first = *ob_site_edit(site, i);
    site->inputs[i] = site->inputs[guess->operand - 1 - i];
    site->inputs[guess->operand - 1 - i] = first;
  }
  return true;
}

static bool set_axis(ob_site *site, const ob_guess *guess) {
  if (guess->operand == RESULT) {
    ob_site_set_integer(site, "axis", guess->axis);
    if (guess->variant) ob_site_set_integer(site, "flattens", 0);
    return true;
  }
  ob_array *axes = ob_site_own_values(site, guess->operand);
  for (size_t i = 0; i < ob_array_count(axes); i++)
    ob_array_set_integer(axes, i, guess->axis + (int64_t)i);
  return true;
}

static void propose_axes(ob_inquiry *inquiry, const ob_site *site) {
  static const char *const on_last[] = {
      "softmax", "log_softmax", "hardmax", "l2_normalization", "local_response_normalization",
      NULL};
  static const char *const on_listed[] = {"mean",           "sum",
                                          "reduce_max",     "reduce_min",
                                          "reduce_prod",    "reduce_l1",
                                          "reduce_l2",      "reduce_sum_square",
                                          "reduce_log_sum", "reduce_log_sum_exp",
                                          "arg_max",        "arg_min",
                                          "cumsum",         "reverse_v2",
                                          "split",          NULL};
  bool is_listed = ob_site_is_one_of(site, on_listed);
  if (!is_listed && !ob_node_attribute(&site->node, "axis") && !ob_site_is_one_of(site, on_last))
    return;
  if (ob_site_is(site, "quantize") || ob_site_is(site, "dequantize")) return; // its scales' axis
  int rank = site->inputs[0].array.shape.rank + ob_site_is(site, "pack");
  for (int axis = 0; axis < rank; axis++)
    ob_propose(
        inquiry,
        (ob_guess){set_axis, is_listed && site->inputs[1].array.data ? 1 : RESULT, .axis = axis},
        "works along axis %d", axis);
  // An old ONNX softmax takes in all axes from its own on.
  for (int axis = 0; ob_node_integer(&site->node, "flattens", 0) && axis + 1 < rank; axis++)
    ob_propose(inquiry, (ob_guess){set_axis, RESULT, .variant = true, axis},
               "works along axis %d alone", axis);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  if (site->shape.rank)
    propose_moves(
        &(subject){inquiry, site, RESULT, &site->shape, "its result", ob_site_zero(site)});
  if (!ob_site_is_data(site, 0)) return;
  propose_axes(inquiry, site);
  bool joins = ob_site_is(site, "concatenation") || ob_site_is(site, "pack");
  if (joins || ob_site_is_binary(site) || ob_site_is(site, "batch_matmul"))
    ob_propose(inquiry, (ob_guess){reverse_operands, joins ? site->node.input_count : 2},
               "takes its operands in reverse order");
  if (ob_site_is_elementwise(site) && !ob_site_is_binary(site)) return;
  for (size_t i = 0; i < site->node.input_count; i++) {
    const ob_operand *operand = &site->inputs[i];
    bool is_bias = ob_site_has_weights(site) && i == OB_BIAS && operand->array.data;
    if ((is_bias || ob_site_is_data(site, i)) && ob_array_count(&operand->array) > 1)
      propose_moves(&(subject){inquiry, site, i, &operand->array.shape,
                               ob_site_operand_name(site, i),
                               (double)ob_zero_point(&operand->quant)});
  }
}

const ob_defect ob_defect_layout = {
    {"layout",
     "reshape the tensors to rank 4, or keep this op from being fused with its "
     "neighbours" OB_OR_KEEP_OFF,
     "The values are right and their places are wrong.",
     "The op reproduces the output with the axes of an operand or of the result permuted, flipped "
     "or shifted, along another axis, or with its operands in another order."},
    propose,
    .yields = true};
