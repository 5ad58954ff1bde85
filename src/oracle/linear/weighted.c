#include "oracle/linear/weighted.h"

#include <math.h>

#include "oracle/linear/noise.h"
#include "oracle/linear/winograd.h"

// Flushing a float32 term to zero loses up to 2^-126, which is one rounding of this.
#define UNDERFLOW_SCALE 0x1p-102

static double *absolutes(ob_arena *arena, const double *values, size_t count) {
  double *made = OB_NEW(arena, double, count);
  for (size_t i = 0; i < count; i++) made[i] = fabs(values[i]);
  return made;
}

static void bound(ob_call *call, const ob_weighted *op, const ob_real_operands *operands) {
  ob_arena scratch = {0};
  const double *weights =
      absolutes(&scratch, operands->weights, ob_array_count(&op->weights->array));
  const double *magnitudes = operands->magnitudes ? operands->magnitudes
                                                  : absolutes(&scratch, operands->input,
                                                              ob_array_count(&op->input->array));
  ob_contract(&op->contraction, &ob_real_kernels, magnitudes, weights,
              call->outputs[0].error_scale);
  if (operands->doubts)
    ob_contract(&op->contraction, &ob_real_kernels, operands->doubts, weights,
                ob_result_slack(call, 0));
  ob_arena_clear(&scratch);
}

ob_error *ob_weighted_real(ob_call *call, const ob_weighted *op, const ob_real_operands *operands) {
  OB_TRY(ob_result_real(call, 0, &op->output_shape));
  ob_result *result = &call->outputs[0];
  // One rounding more than the sum has, for weights that are dequantised first.
  result->terms = (double)ob_contraction_depth(&op->contraction) + 2;
  size_t count = ob_shape_count(&op->output_shape);
  if (count == 0) return NULL;
  ob_contract(&op->contraction, &ob_real_kernels, operands->input, operands->weights,
              result->reals);
  if (call->wants_bounds) bound(call, op, operands);

  size_t channels = ob_contraction_channels(&op->contraction);
  const double *bias =
      op->bias ? ob_call_reals(call, op->bias) : OB_NEW(call->arena, double, channels);
  const double low = op->activation.low, high = op->activation.high;
  for (size_t first = 0; first < count; first += channels) {
    double *reals = result->reals + first, *scales = result->error_scale + first;
    for (size_t c = 0; c < channels; c++) {
      double sum = reals[c] + bias[c];
      sum = sum < low ? low : sum;
      reals[c] = sum > high ? high : sum;
    }
    for (size_t c = 0; call->wants_bounds && c < channels; c++)
      scales[c] += fabs(bias[c]) + UNDERFLOW_SCALE;
  }
  // tanh never widens an error. Eight roundings of its value pay for its own.
  for (size_t i = 0; op->activation.is_tanh && i < count; i++) {
    result->reals[i] = tanh(result->reals[i]);
    result->error_scale[i] += 8 * fabs(result->reals[i]);
  }
  return NULL;
}

static ob_error *check_operands(const ob_weighted *op) {
  const ob_operand *operands[] = {op->input, op->weights, op->bias};
  for (size_t i = 0; i < OB_COUNT(operands); i++) {
    if (!operands[i]) continue;
    ob_dtype dtype = operands[i]->array.dtype;
    OB_REQUIRE(ob_dtype_is_float(dtype) || ob_dtype_is_integer(dtype),
               "operand %zu is of type %s, not a number", i, ob_dtypes[dtype].name);
  }
  OB_TRY(ob_shape_check(&op->output_shape));
  size_t channels = ob_contraction_channels(&op->contraction);
  OB_REQUIRE(!op->bias || ob_array_count(&op->bias->array) == channels,
             "the bias has %zu values for %zu channels", ob_array_count(&op->bias->array),
             channels);
  return ob_check_term_count((double)ob_shape_count(&op->output_shape) *
                             (double)ob_contraction_depth(&op->contraction));
}

ob_error *ob_weighted_compute(ob_call *call, ob_weighted *op) {
  OB_TRY(ob_activation_of(call->node, &op->activation));
  OB_TRY(check_operands(op));
  ob_dtype input = op->input->array.dtype, weights = op->weights->array.dtype;
  ob_dtype output = call->outputs[0].tensor->dtype;
  if (ob_dtype_is_integer(input) && ob_dtype_is_integer(weights) && ob_dtype_is_integer(output))
    return ob_weighted_integer(call, op);
  if (!ob_dtype_is_float(input) || !ob_dtype_is_float(output))
    return ob_fail(OB_ERROR_UNSUPPORTED, "an input of %s with weights of %s and an output of %s",
                   ob_dtypes[input].name, ob_dtypes[weights].name, ob_dtypes[output].name);
  if (ob_dtype_is_integer(weights)) return ob_weighted_dynamic_range(call, op);
  ob_real_operands operands = {ob_call_reals(call, op->input), ob_call_reals(call, op->weights)};
  OB_TRY(ob_weighted_real(call, op, &operands));
  ob_weighted_set_noise(call, op, operands.input, operands.weights);
  ob_winograd_offer(call, op, &operands);
  return NULL;
}
