#include "analysis/defects/causes/causes.h"

enum { FIRST_ONLY, REPEATED, STRETCHED, OTHER_AXIS, FIRST_ALONG_AXIS, LEFT_ALIGNED };

// The element of an operand that a hypothesis reads for one element of the result.
static size_t source_of(const ob_guess *guess, const ob_shape *operand, const ob_shape *result,
                        size_t index) {
  size_t count = ob_shape_count(operand);
  if (guess->variant == REPEATED) return index % count;
  if (guess->variant == STRETCHED) return index / (ob_shape_count(result) / count);
  size_t source = 0;
  for (int axis = 0; axis < operand->rank; axis++) {
    if (operand->dims[axis] == 1) continue;
    int along = guess->variant == OTHER_AXIS ? guess->axis : axis;
    size_t place =
        index / ob_shape_span(result, along + 1, result->rank) % (size_t)result->dims[along];
    source = source * (size_t)operand->dims[axis] + place % (size_t)operand->dims[axis];
  }
  return source;
}

static bool spread_wrongly(ob_site *site, const ob_guess *guess) {
  ob_array *array = &ob_site_edit(site, guess->operand)->array;
  ob_array spread = ob_array_create(site->arena, array->dtype, &site->shape);
  for (size_t i = 0, count = ob_shape_count(&site->shape); i < count; i++)
    ob_copy_elements(&spread, i, array, source_of(guess, &array->shape, &site->shape, i), 1);
  *array = spread;
  return true;
}

static bool take_first(ob_site *site, const ob_guess *guess) {
  ob_remap map = ob_remap_identity(&site->inputs[guess->operand].array.shape);
  for (int axis = 0; axis < map.rank; axis++)
    if (guess->variant == FIRST_ONLY || axis == guess->axis) map.axes[axis].step = 0;
  ob_site_move_operand(site, guess->operand, &map, 0);
  return true;
}

// Operand 0 stays at the start of its first `variant` axes, and operand 1 of its first `axis`.
static bool take_first_of_both(ob_site *site, const ob_guess *guess) {
  for (size_t i = 0; i < 2; i++) {
    ob_remap map = ob_remap_identity(&site->inputs[i].array.shape);
    for (int axis = 0; axis < (i ? guess->axis : guess->variant); axis++) map.axes[axis].step = 0;
    ob_site_move_operand(site, i, &map, 0);
  }
  return true;
}

static void propose_leading_slices(ob_inquiry *inquiry, const ob_site *site) {
  const ob_shape *first = &site->inputs[0].array.shape, *second = &site->inputs[1].array.shape;
  for (int a = 0; a <= first->rank; a++)
    for (int b = 0; b <= second->rank; b++)
      if ((a || b) && (!a || first->dims[a - 1] > 1) && (!b || second->dims[b - 1] > 1))
        ob_propose(
            inquiry, (ob_guess){take_first_of_both, .variant = a, .axis = b},
            "never steps along the leading axes of its operands: %d of input 0 and %d of input 1",
            a, b);
}

static int long_axes(const ob_shape *shape) {
  int count = 0;
  for (int axis = 0; axis < shape->rank; axis++) count += shape->dims[axis] > 1;
  return count;
}

static void propose_spreads(ob_inquiry *inquiry, const ob_site *site, size_t operand) {
  const ob_shape *shape = &site->inputs[operand].array.shape;
  const char *name = ob_site_operand_name(site, operand);
  ob_propose(inquiry, (ob_guess){spread_wrongly, operand, REPEATED},
             "repeats %s as a flat list, and does not broadcast it", name);
  for (int axis = 0; long_axes(shape) == 1 && axis < site->shape.rank; axis++)
    if (site->shape.dims[axis] > 1)
      ob_propose(inquiry, (ob_guess){spread_wrongly, operand, OTHER_AXIS, axis},
                 "lays %s along axis %d", name, axis);
  ob_propose(inquiry, (ob_guess){spread_wrongly, operand, STRETCHED},
             "stretches %s over the result as a flat list", name);
  if (shape->rank < site->shape.rank)
    ob_propose(inquiry, (ob_guess){spread_wrongly, operand, LEFT_ALIGNED},
               "aligns the axes of %s from the left", name);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  bool is_matmul = ob_site_is(site, "batch_matmul"), has_weights = ob_site_has_weights(site);
  bool broadcasts =
      ob_site_is_binary(site) || ob_site_is(site, "select_v2") || ob_site_is(site, "broadcast_to");
  for (size_t i = 0; i < site->node.input_count; i++) {
    const ob_operand *operand = &site->inputs[i];
    const ob_shape *shape = &operand->array.shape;
    bool is_bias = has_weights && i == OB_BIAS && operand->array.data;
    if (!is_bias && !((broadcasts || is_matmul) && ob_site_is_data(site, i))) continue;
    if (ob_shape_count(shape) < 2 || (!is_bias && operand->quant.count > 1)) continue;
    const char *name = ob_site_operand_name(site, i);
    if (!is_matmul)
      ob_propose(inquiry, (ob_guess){take_first, i, FIRST_ONLY},
                 "uses only the first element of %s", name);
    for (int axis = 0; long_axes(shape) > 1 && axis < shape->rank - 2 * is_matmul; axis++)
      if (shape->dims[axis] > 1)
        ob_propose(inquiry, (ob_guess){take_first, i, FIRST_ALONG_AXIS, axis},
                   "uses only the first slice of %s along axis %d", name, axis);
    if (broadcasts && ob_shape_count(shape) < ob_shape_count(&site->shape))
      propose_spreads(inquiry, site, i);
  }
  if (ob_site_is_binary(site) && ob_site_is_data(site, 0) && ob_site_is_data(site, 1))
    propose_leading_slices(inquiry, site);
}

const ob_defect ob_defect_broadcast = {
    {"broadcast", "give the operands equal shapes first, with TILE or BROADCAST_TO" OB_OR_KEEP_OFF,
     "Operands of unequal shapes are paired up wrongly.",
     "The op reproduces the output with only the first element or slice of an operand, with the "
     "operand along another axis, or with it repeated as a flat list."},
    propose};
