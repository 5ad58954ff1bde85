#include "oracle/kernel.h"

#include <assert.h>

const ob_rule ob_rule_definition = {"exact", "rounds the exact result once, to nearest"};

const ob_operand *ob_call_optional(const ob_call *call, size_t input) {
  return input < call->input_count && call->inputs[input].array.data ? &call->inputs[input] : NULL;
}

double *ob_call_reals(const ob_call *call, const ob_operand *operand) {
  return ob_dequantize(call->arena, &operand->array, &operand->quant);
}

ob_error *ob_result_exact(ob_call *call, size_t output, const ob_shape *shape) {
  OB_TRY(ob_shape_check(shape));
  const ob_tensor *tensor = call->outputs[output].tensor;
  call->outputs[output] =
      (ob_result){.tensor = tensor, .array = ob_array_create(call->arena, tensor->dtype, shape)};
  return NULL;
}

ob_error *ob_result_real(ob_call *call, size_t output, const ob_shape *shape) {
  OB_TRY(ob_result_exact(call, output, shape));
  ob_result *result = &call->outputs[output];
  result->reals = OB_NEW(call->arena, double, ob_shape_count(shape));
  result->error_scale = OB_NEW(call->arena, double, ob_shape_count(shape));
  result->terms = 1;
  result->steps = OB_REQUANT_STEPS;
  return NULL;
}

double *ob_result_slack(ob_call *call, size_t output) {
  ob_result *result = &call->outputs[output];
  if (!result->slack) result->slack = OB_NEW(call->arena, double, ob_array_count(&result->array));
  return result->slack;
}

void ob_call_offer(ob_call *call, const ob_rule *rule, unsigned profiles) {
  size_t i = 0;
  while (i < call->offer_count && call->offers[i].rule != rule) i++;
  if (i == call->offer_count) {
    assert(i < OB_MAX_OFFERS);
    call->offers[call->offer_count++] = (ob_offer){rule, 0};
  }
  call->offers[i].profiles |= profiles;
}
