// Ops that put tensors side by side.
#include <math.h>

#include "oracle/activation.h"
#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/operands.h"

typedef struct joint {
  ob_shape shape;
  int axis;
} joint;

// What one input contributes, in the type of the joined array.
typedef ob_array part_reader(const ob_call *call, const ob_operand *input);

static void join(const ob_call *call, int axis, part_reader *read, ob_array *joined) {
  size_t rows = ob_shape_span(&joined->shape, 0, axis), column = 0;
  size_t width = ob_shape_span(&joined->shape, axis, joined->shape.rank);
  for (size_t i = 0; rows && i < call->input_count; i++) {
    ob_array part = read(call, &call->inputs[i]);
    size_t run = ob_array_count(&part) / rows;
    for (size_t row = 0; run && row < rows; row++)
      ob_copy_elements(joined, row * width + column, &part, row * run, run);
    column += run;
  }
}

static ob_array stored_part(const ob_call *call, const ob_operand *input) {
  (void)call;
  return input->array;
}

static ob_array real_part(const ob_call *call, const ob_operand *input) {
  return (ob_array){OB_FLOAT64, input->array.shape, ob_call_reals(call, input)};
}

// y = away(f32(q * g - zi * g)) + zo, with g = f32(si * (1 / so)).
static ob_array rescaled_part(const ob_call *call, const ob_operand *input) {
  ob_result part = {.tensor = call->outputs[0].tensor};
  if (ob_quant_equal(&input->quant, &part.tensor->quant)) return input->array;
  part.array = ob_array_create(call->arena, input->array.dtype, &input->array.shape);
  float gain = ob_scale(&input->quant) * (1 / ob_scale(&part.tensor->quant));
  float bias = -(float)ob_zero_point(&input->quant) * gain;
  const int64_t *stored = ob_widen(call->arena, &input->array);
  for (size_t i = 0, count = ob_array_count(&part.array); i < count; i++)
    ob_store_steps(&part, i, ob_whole(roundf((float)stored[i] * gain + bias)));
  return part.array;
}

static ob_error *apply_join(ob_call *call, const ob_rule *rule) {
  const joint *geometry = call->memo;
  OB_TRY(ob_result_exact(call, 0, &geometry->shape));
  join(call, geometry->axis, rule->variant ? rescaled_part : stored_part, &call->outputs[0].array);
  return NULL;
}

static const ob_rule rescale_in_float = {
    "float32-away", "multiplies in float32 and rounds once, ties away from zero",
    OB_REQUANT_ROUNDING, apply_join, true};
static const ob_rule copy_stored = {"stored-values",
                                    "copies stored values, as the scales are meant to be equal",
                                    OB_REQUANT_ROUNDING, apply_join, false};

static ob_error *concatenated_shape(const ob_call *call, joint *out_joint) {
  ob_shape *shape = &out_joint->shape;
  *shape = call->inputs[0].array.shape;
  bool of_scalars = shape->rank == 0;
  if (of_scalars) ob_shape_append(shape, 1);
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", 0), shape->rank, &out_joint->axis));
  int axis = out_joint->axis;
  int64_t total = 0;
  for (size_t i = 0; i < call->input_count; i++) {
    OB_REQUIRE(ob_call_optional(call, i), "operand %zu is absent", i);
    OB_TRY(ob_check_same_type(call, 0, &call->inputs[i]));
    ob_shape part = call->inputs[i].array.shape;
    if (of_scalars) ob_shape_append(&part, 1);
    shape->dims[axis] = part.dims[axis];
    OB_REQUIRE(ob_shape_equal(shape, &part), "operand %zu does not fit beside the first", i);
    total += part.dims[axis];
  }
  shape->dims[axis] = total;
  return NULL;
}

static bool needs_rescale(const ob_call *call) {
  const ob_tensor *output = call->outputs[0].tensor;
  if (!ob_has_one_scale(output->dtype, &output->quant)) return false;
  bool differs = false;
  for (size_t i = 0; i < call->input_count; i++) {
    if (!ob_has_one_scale(output->dtype, &call->inputs[i].quant)) return false;
    differs |= !ob_quant_equal(&call->inputs[i].quant, &output->quant);
  }
  return differs;
}

static ob_error *compute_concatenation(ob_call *call) {
  joint *geometry = call->memo = OB_NEW(call->arena, joint, 1);
  ob_activation activation;
  OB_TRY(concatenated_shape(call, geometry));
  OB_TRY(ob_activation_of(call->node, &activation));
  bool is_linear = !activation.is_tanh && isinf(activation.low) && isinf(activation.high);
  if (is_linear && !needs_rescale(call)) return apply_join(call, &copy_stored);

  OB_TRY(ob_result_real(call, 0, &geometry->shape));
  ob_result *result = &call->outputs[0];
  join(call, geometry->axis, real_part, &(ob_array){OB_FLOAT64, geometry->shape, result->reals});
  result->terms = 4; // the output scale's reciprocal, the gain, a product and a sum
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    result->reals[i] = ob_activation_apply(&activation, result->reals[i]);
    result->error_scale[i] = fabs(result->reals[i]);
  }
  if (!is_linear) return NULL;
  ob_call_offer(call, &rescale_in_float, result->array.dtype == OB_UINT8 ? OB_REF | OB_CPU : 0);
  if (ob_call_says(call, "moves", "reals")) {
    ob_call_offer(call, &ob_rule_through_float32, OB_ORT);
    return NULL;
  }
  // No int16 kernel rescales or checks: the specification asks for equal scales.
  if (result->array.dtype == OB_INT16) ob_call_offer(call, &copy_stored, OB_REF | OB_CPU | OB_TFLM);
  return NULL;
}

static ob_error *compute_pack(ob_call *call) {
  const ob_shape *part = &call->inputs[0].array.shape;
  int axis;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", 0), part->rank + 1, &axis));
  for (size_t i = 0; i < call->input_count; i++) {
    OB_REQUIRE(ob_call_optional(call, i) && ob_shape_equal(part, &call->inputs[i].array.shape),
               "operand %zu does not have the shape of the first", i);
    OB_TRY(ob_check_same_type(call, 0, &call->inputs[i]));
  }
  ob_shape shape = ob_shape_with_axis(part, axis, (int64_t)call->input_count);
  OB_TRY(ob_result_exact(call, 0, &shape));
  if (needs_rescale(call)) ob_call_offer(call, &ob_rule_on_reals, 0);
  join(call, axis, stored_part, &call->outputs[0].array);
  return NULL;
}

const ob_op ob_join_ops[] = {
    OB_FOLD("concatenation", compute_concatenation, 1, 0, .skill = OB_RESCALES),
    OB_MOVER("pack", compute_pack, 1, 0),
    {0},
};
