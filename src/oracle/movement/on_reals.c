#include "oracle/movement/on_reals.h"

#include <math.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/operands.h"

// As opposed to indices, or to numbers that set the geometry.
static bool holds_values(const ob_call *call, size_t input) {
  const ob_operand *operand = &call->inputs[input];
  bool sets_shape = input > 0 && input < 32 && call->op->shape_inputs >> input & 1;
  if (!operand->array.data || sets_shape) return false;
  if (ob_call_says(call, "moves", "reals"))
    return operand->quant.count || ob_dtype_is_float(operand->array.dtype);
  return operand->quant.count && operand->array.dtype == call->outputs[0].tensor->dtype;
}

// The same call with float64 in place of the values' types.
static ob_call dequantised_call(const ob_call *call) {
  static const ob_tensor real_tensor = {.name = "", .dtype = OB_FLOAT64};
  ob_operand *inputs = ob_arena_copy(call->arena, call->inputs, call->input_count * sizeof *inputs);
  for (size_t i = 0; i < call->input_count; i++) {
    if (!holds_values(call, i)) continue;
    inputs[i].array.data = ob_call_reals(call, &inputs[i]);
    inputs[i].array.dtype = OB_FLOAT64;
    inputs[i].quant = (ob_quant){0};
  }
  ob_call real = *call;
  ob_call_want_all(&real);
  real.inputs = inputs;
  real.offer_count = 0;
  real.outputs = OB_NEW(call->arena, ob_result, call->output_count);
  for (size_t i = 0; i < call->output_count; i++) {
    const ob_tensor *tensor = call->outputs[i].tensor;
    bool is_real = ob_dtype_is_float(tensor->dtype) ||
                   (tensor->quant.count && ob_dtypes[tensor->dtype].size <= 2);
    real.outputs[i].tensor = is_real ? &real_tensor : tensor;
  }
  return real;
}

static ob_error *adopt_result(ob_call *call, size_t output, const ob_result *from) {
  ob_result *to = &call->outputs[output];
  if (from->tensor == to->tensor || !from->array.data) {
    *to = *from;
    return NULL;
  }
  const ob_quant *quant = &to->tensor->quant;
  const ob_shape *shape = &from->array.shape;
  if (quant->count > 1 && (quant->block_size || quant->axis >= shape->rank ||
                           (size_t)shape->dims[quant->axis] != quant->count))
    return ob_fail(OB_ERROR_UNSUPPORTED, "a result whose scales do not follow one of its axes");
  OB_TRY(ob_result_real(call, output, shape));
  to->reals = from->reals ? from->reals : from->array.data;
  to->slack = from->slack;
  // Dequantising rounds every term once more, and then comes the division by the output's scale.
  to->terms = from->reals ? 2 * from->terms + 1 : 3;
  for (size_t i = 0, count = ob_shape_count(shape); i < count; i++)
    to->error_scale[i] = fmax(fabs(to->reals[i]), from->reals ? from->error_scale[i] : 0);
  return NULL;
}

static ob_error *compute_on_reals(ob_call *call, void **out_memo) {
  ob_call real = dequantised_call(call);
  OB_TRY(call->op->compute(&real));
  if (out_memo) *out_memo = real.memo;
  for (size_t i = 0; i < call->output_count; i++) OB_TRY(adopt_result(call, i, &real.outputs[i]));
  return NULL;
}

static ob_error *apply_on_reals(ob_call *call, const ob_rule *rule) {
  (void)rule;
  return compute_on_reals(call, NULL);
}

static ob_error *apply_through_float32(ob_call *call, const ob_rule *rule) {
  (void)rule;
  OB_TRY(compute_on_reals(call, NULL));
  for (size_t output = 0; output < call->output_count; output++) {
    ob_result *result = &call->outputs[output], real = *result;
    if (!real.reals || !ob_has_one_scale(real.tensor->dtype, &real.tensor->quant)) continue;
    OB_TRY(ob_result_exact(call, output, &real.array.shape));
    float scale = ob_scale(&real.tensor->quant);
    for (size_t i = 0, count = ob_array_count(&real.array); i < count; i++)
      ob_store_steps(result, i, ob_whole(nearbyintf((float)real.reals[i] / scale)));
  }
  return NULL;
}

const ob_rule ob_rule_on_reals = {"on-real-values",
                                  "works on real values, where TFLite's kernels move stored ones",
                                  OB_REQUANT_ROUNDING, apply_on_reals};

const ob_rule ob_rule_through_float32 = {"through-float32",
                                         "dequantises to float32, and quantises with ties to even",
                                         OB_REQUANT_ROUNDING, apply_through_float32};

static bool is_defined_on_reals(const ob_call *call, const ob_mover *mover) {
  if (!ob_call_says(call, "moves", "reals")) return false;
  const ob_tensor *first = call->outputs[0].tensor;
  bool is_quantized = first->quant.count, differs = !ob_has_one_scale(first->dtype, &first->quant);
  for (size_t i = 0; i < call->input_count; i++) {
    const ob_operand *input = &call->inputs[i];
    if (!holds_values(call, i)) continue;
    is_quantized |= input->quant.count > 0;
    differs |= input->array.dtype != first->dtype ||
               !ob_has_one_scale(first->dtype, &input->quant) ||
               (mover->skill == OB_COPIES && !ob_quant_equal(&input->quant, &first->quant));
  }
  for (size_t i = 1; i < call->output_count; i++) {
    const ob_tensor *other = call->outputs[i].tensor;
    differs |= ob_dtype_is_float(other->dtype) ||
               (other->quant.count &&
                (other->dtype != first->dtype || !ob_quant_equal(&other->quant, &first->quant)));
  }
  return is_quantized && (differs || mover->skill == OB_NEEDS_REALS);
}

ob_error *ob_move(ob_call *call) {
  const ob_mover *mover = call->op->data;
  if (!is_defined_on_reals(call, mover)) return mover->compute(call);
  const ob_tensor *first = call->outputs[0].tensor;
  if (first->quant.count && ob_dtypes[first->dtype].size > 2)
    return ob_fail(OB_ERROR_UNSUPPORTED, "a quantised result of more than 16 bits");
  if (first->quant.count) call->cause = OB_REQUANT_ROUNDING;
  if (ob_has_one_scale(first->dtype, &first->quant))
    ob_call_offer(call, &ob_rule_through_float32, OB_ORT);
  return compute_on_reals(call, &call->memo);
}
