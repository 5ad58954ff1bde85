#include "oracle/linear/weighted.h"

#include <math.h>

#include "oracle/limits.h"
#include "oracle/linear/bias.h"
#include "oracle/linear/curves.h"
#include "oracle/linear/cycle.h"
#include "oracle/linear/noise.h"
#include "oracle/linear/quick.h"
#include "oracle/linear/winograd.h"

static double *absolutes(ob_arena *arena, const double *values, size_t count) {
  double *made = OB_NEW(arena, double, count);
  for (size_t i = 0; i < count; i++) made[i] = fabs(values[i]);
  return made;
}

static void bound(ob_call *call, const ob_geometry *op, const ob_real_operands *operands) {
  ob_arena scratch = {0};
  const double *weights =
      absolutes(&scratch, operands->weights, ob_array_count(&op->weights->array));
  const double *magnitudes = operands->magnitudes ? operands->magnitudes
                                                  : absolutes(&scratch, operands->input,
                                                              ob_array_count(&op->input->array));
  ob_contract(&op->contraction, &ob_real_kernels, magnitudes,
              operands->weight_magnitudes ? operands->weight_magnitudes : weights,
              call->outputs[0].error_scale);
  if (operands->doubts)
    ob_contract(&op->contraction, &ob_real_kernels, operands->doubts, weights,
                ob_result_slack(call, 0));
  ob_arena_clear(&scratch);
}

static void add_residual(ob_call *call, const ob_operand *residual) {
  ob_result *result = &call->outputs[0];
  const double *values = ob_call_reals(call, residual);
  for (size_t i = 0, count = ob_array_count(&residual->array); i < count; i++) {
    result->reals[i] += values[i];
    result->error_scale[i] += fabs(values[i]);
  }
  result->terms++;
}

static void add_bias_and_clamp(ob_call *call, const ob_geometry *op) {
  ob_result *result = &call->outputs[0];
  const ob_bias bias = ob_bias_of(call->arena, op);
  const double low = op->activation.low, high = op->activation.high;
  ob_cycle entry = ob_cycle_at(0, ob_contraction_channel_run(&op->contraction), bias.period);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count;
       i++, ob_cycle_next(&entry)) {
    double sum = result->reals[i] + bias.reals[entry.index];
    sum = sum < low ? low : sum;
    result->reals[i] = sum > high ? high : sum;
    if (call->wants_bounds)
      result->error_scale[i] += fabs(bias.reals[entry.index]) + OB_UNDERFLOW_SCALE;
  }
}

double *ob_weighted_weights(ob_arena *arena, const ob_geometry *op) {
  double *weights = ob_dequantize(arena, &op->weights->array, &op->weights->quant);
  if (op->alpha != 1)
    for (size_t i = ob_array_count(&op->weights->array); i-- > 0;) weights[i] *= op->alpha;
  return weights;
}

// One rounding more than the sum has, for weights that are dequantised first.
double ob_weighted_terms(const ob_geometry *op) {
  return (double)ob_contraction_depth(&op->contraction) + 2 + (op->alpha != 1) + (op->beta != 1);
}

ob_error *ob_weighted_real(ob_call *call, const ob_geometry *op, const ob_real_operands *operands) {
  OB_TRY(ob_result_real(call, 0, &op->output_shape));
  ob_result *result = &call->outputs[0];
  result->terms = ob_weighted_terms(op);
  size_t count = ob_shape_count(&op->output_shape);
  if (count == 0) return NULL;
  ob_contract(&op->contraction, &ob_real_kernels, operands->input, operands->weights,
              result->reals);
  if (call->wants_bounds) bound(call, op, operands);
  if (op->residual) add_residual(call, op->residual);
  add_bias_and_clamp(call, op);
  // tanh never widens an error. Eight roundings of its value pay for its own.
  for (size_t i = 0; op->activation.is_tanh && i < count; i++) {
    result->reals[i] = tanh(result->reals[i]);
    result->error_scale[i] += 8 * fabs(result->reals[i]);
  }
  return ob_apply_curve(call);
}

ob_error *ob_weighted_check(const ob_geometry *op) {
  const ob_operand *operands[] = {op->input, op->weights, op->bias, op->residual};
  for (size_t i = 0; i < OB_COUNT(operands); i++) {
    if (!operands[i]) continue;
    ob_dtype dtype = operands[i]->array.dtype;
    OB_REQUIRE(ob_dtype_is_float(dtype) || ob_dtype_is_integer(dtype),
               "operand %zu is of type %s, not a number", i, ob_dtypes[dtype].name);
  }
  return ob_limit_work((double)ob_shape_count(&op->output_shape) *
                       (double)ob_contraction_depth(&op->contraction));
}

// A backend may instead sum the stored values, and take the zero point's share off in float. That
// and the scales cost a few roundings of each stored value.
static ob_error *compute_dequantised(ob_call *call, const ob_geometry *op) {
  enum { SCALING_ROUNDINGS = 4 };
  size_t count = ob_array_count(&op->input->array);
  ob_real_operands operands = {ob_call_reals(call, op->input),
                               ob_weighted_weights(call->arena, op)};
  double *magnitudes = absolutes(call->arena, operands.input, count);
  const ob_quant *quant = &op->input->quant;
  double zero = fabs((double)ob_zero_point(quant) * ob_scale(quant));
  double share = SCALING_ROUNDINGS / ((double)ob_contraction_depth(&op->contraction) + 2);
  for (size_t i = 0; i < count; i++) magnitudes[i] += share * (magnitudes[i] + zero);
  operands.magnitudes = magnitudes;
  OB_TRY(ob_weighted_real(call, op, &operands));
  if (!op->takes_any_quantization) return NULL;
  ob_weighted_set_noise(call, op, operands.input, operands.weights);
  if (op->weights->quant.count) ob_weighted_offer_blocks(call, op, &operands, 0);
  return NULL;
}

static const ob_operand *halves_widened(ob_arena *arena, const ob_operand *operand) {
  if (operand->array.dtype != OB_FLOAT16 && operand->array.dtype != OB_BFLOAT16) return operand;
  ob_operand *wide = OB_NEW(arena, ob_operand, 1);
  wide->array = ob_array_create_raw(arena, OB_FLOAT32, &operand->array.shape);
  for (size_t i = 0, count = ob_array_count(&wide->array); i < count; i++)
    ((float *)wide->array.data)[i] = (float)ob_array_real(&operand->array, i);
  return wide;
}

static ob_error *compute_floats(ob_call *call, const ob_geometry *op) {
  ob_geometry wide = *op;
  wide.input = halves_widened(call->arena, op->input);
  wide.weights = halves_widened(call->arena, op->weights);
  ob_real_operands operands = {0};
  if (ob_quick_floats_suit(call, &wide)) {
    OB_TRY(ob_quick_floats(call, &wide));
  } else {
    operands.input = ob_call_reals(call, op->input);
    operands.weights = ob_weighted_weights(call->arena, op);
    OB_TRY(ob_weighted_real(call, op, &operands));
  }
  ob_weighted_set_noise(call, op, operands.input, operands.weights);
  ob_winograd_offer(call, op, &operands);
  return NULL;
}

ob_error *ob_weighted_run(ob_call *call, const ob_geometry *op) {
  OB_TRY(ob_weighted_check(op));
  OB_TRY(ob_limit_result(call, &op->output_shape));
  const ob_tensor *result = call->outputs[0].tensor;
  ob_dtype input = op->input->array.dtype, weights = op->weights->array.dtype;
  if (ob_dtype_is_float(input) && ob_dtype_is_float(result->dtype))
    return ob_dtype_is_integer(weights) ? ob_weighted_dynamic_range(call, op)
                                        : compute_floats(call, op);
  if (!ob_dtype_is_integer(input) || !ob_dtype_is_integer(weights) ||
      !ob_dtype_is_integer(result->dtype)) {
    if (op->takes_any_quantization && (result->quant.count || ob_dtype_is_float(result->dtype)))
      return compute_dequantised(call, op);
    return ob_fail(OB_ERROR_UNSUPPORTED, "an input of %s with weights of %s and an output of %s",
                   ob_dtypes[input].name, ob_dtypes[weights].name, ob_dtypes[result->dtype].name);
  }
  if (op->takes_any_quantization && result->quant.count && !ob_weighted_has_accumulators(call, op))
    return compute_dequantised(call, op);
  // Quantisers give a constant on the left a scale for each channel too. No requantiser is known
  // for that, so there is only the definition.
  if (op->form == OB_FORM_MATMUL && op->input->quant.count > 1 && op->weights->quant.count &&
      result->quant.count)
    return compute_dequantised(call, op);
  if (op->takes_any_quantization && ob_dtypes[input].size > 2 && !op->input->quant.count &&
      !op->weights->quant.count)
    return ob_weighted_plain_integers(call, op);
  return ob_weighted_integer(call, op);
}

static ob_error *compute_weighted(ob_call *call) {
  ob_geometry op;
  OB_TRY(ob_geometry_of_call(call, &op));
  return ob_weighted_run(call, &op);
}

enum { OUTPUT_SHAPE = 1 << 3 };

const ob_op ob_weighted_ops[] = {
    {"conv_2d", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER},
    {"depthwise_conv_2d", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER},
    {"transpose_conv", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER, .shape_inputs = OUTPUT_SHAPE},
    {"conv_3d", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER},
    {"conv_3d_transpose", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = OUTPUT_SHAPE},
    {"fully_connected", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER},
    {"batch_matmul", compute_weighted, 2, 1, OB_ACCUMULATION_ORDER},
    {0},
};
