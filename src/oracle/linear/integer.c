// Ops with weights on integers: exact accumulators, which the requantisers then share.
#include <stdlib.h>

#include "oracle/fixed_point.h"
#include "oracle/linear/bias.h"
#include "oracle/linear/curves.h"
#include "oracle/linear/cycle.h"
#include "oracle/linear/noise.h"
#include "oracle/linear/quick.h"
#include "oracle/requant.h"

static ob_error *check_zero_points(const ob_operand *operand) {
  const ob_dtype_info *type = &ob_dtypes[operand->array.dtype];
  if (type->size > 2) return ob_fail(OB_ERROR_UNSUPPORTED, "products of %s values", type->name);
  for (size_t i = 0; i < operand->quant.count; i++)
    OB_REQUIRE(operand->quant.zero_points[i] >= type->min &&
                   operand->quant.zero_points[i] <= type->max,
               "a zero point is outside the range of %s", type->name);
  return NULL;
}

static bool has_scale_per_channel(const ob_geometry *op) {
  const ob_quant *weights = &op->weights->quant;
  return weights->count <= 1 || (!weights->block_size && weights->axis == op->weight_channel_axis);
}

// Wider operands are computed in float where any quantisation is allowed.
bool ob_weighted_has_accumulators(const ob_call *call, const ob_geometry *op) {
  const ob_tensor *output = call->outputs[0].tensor;
  return op->input->quant.count == 1 && op->weights->quant.count && has_scale_per_channel(op) &&
         output->quant.count == 1 && ob_dtypes[op->input->array.dtype].size == 1 &&
         ob_dtypes[op->weights->array.dtype].size == 1 && ob_dtypes[output->dtype].size == 1 &&
         op->alpha > 0 && op->alpha <= 0x1p32 && !op->residual && !op->activation.is_tanh &&
         !ob_has_curve(call->node);
}

static ob_error *check_quantisation(const ob_geometry *op) {
  OB_TRY(check_zero_points(op->input));
  OB_TRY(check_zero_points(op->weights));
  if (op->takes_any_quantization) return NULL;
  if (op->input->quant.count > 1)
    return ob_fail(OB_ERROR_UNSUPPORTED, "an input with several scales");
  if (!has_scale_per_channel(op))
    return ob_fail(OB_ERROR_UNSUPPORTED,
                   "a quantised input with weights whose scales are not per output channel");
  if (op->bias && !ob_dtype_is_integer(op->bias->array.dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "a quantised input with a float bias");
  return NULL;
}

static bool has_one_zero_point(const ob_quant *quant) {
  for (size_t i = 1; i < quant->count; i++)
    if (quant->zero_points[i] != quant->zero_points[0]) return false;
  return true;
}

static int64_t zero_point_at(const ob_operand *operand, size_t index) {
  const ob_quant *quant = &operand->quant;
  if (!quant->count) return 0;
  return quant->zero_points[ob_quant_channel(quant, &operand->array.shape, index)];
}

// Stored bytes less their zero points.
static int16_t *centre_bytes(ob_arena *arena, const ob_operand *operand) {
  size_t count = ob_array_count(&operand->array);
  int16_t *centred = OB_NEW(arena, int16_t, count);
  const uint8_t *bytes = operand->array.data;
  int sign = operand->array.dtype == OB_INT8 ? 128 : 0;
  bool uniform = has_one_zero_point(&operand->quant);
  int offset = sign + (uniform ? (int)ob_zero_point(&operand->quant) : 0);
  for (size_t i = 0; i < count; i++) centred[i] = (int16_t)((bytes[i] ^ sign) - offset);
  for (size_t i = 0; !uniform && i < count; i++) centred[i] -= (int16_t)zero_point_at(operand, i);
  return centred;
}

static void drop_signs(int16_t *values, size_t count) {
  for (size_t i = 0; i < count; i++) values[i] = (int16_t)abs(values[i]);
}

static void sum_bytes(const ob_geometry *op, int64_t *sums, int64_t *magnitudes) {
  ob_arena scratch = {0};
  int16_t *input = centre_bytes(&scratch, op->input);
  int16_t *weights = centre_bytes(&scratch, op->weights);
  ob_contract(&op->contraction, &ob_integer_kernels, input, weights, sums);
  if (magnitudes) {
    drop_signs(input, ob_array_count(&op->input->array));
    drop_signs(weights, ob_array_count(&op->weights->array));
    ob_contract(&op->contraction, &ob_integer_kernels, input, weights, magnitudes);
  }
  ob_arena_clear(&scratch);
}

static double *centre_wide(ob_arena *arena, const ob_operand *operand) {
  double *centred = ob_dequantize(arena, &operand->array, &(ob_quant){0});
  bool uniform = has_one_zero_point(&operand->quant);
  for (size_t i = 0, count = ob_array_count(&operand->array); i < count; i++)
    centred[i] -= (double)(uniform ? ob_zero_point(&operand->quant) : zero_point_at(operand, i));
  return centred;
}

// 16-bit operands are summed in double, which is exact below 2^53.
static ob_error *sum_wide(const ob_geometry *op, int64_t *sums, size_t count) {
  size_t bytes = ob_dtypes[op->input->array.dtype].size + ob_dtypes[op->weights->array.dtype].size;
  size_t spare_bits = 53 - 8 * bytes;
  if (ob_contraction_depth(&op->contraction) > (size_t)1 << spare_bits)
    return ob_fail(OB_ERROR_UNSUPPORTED, "sums of more than 2^%zu 16-bit products", spare_bits);
  ob_arena scratch = {0};
  double *reals = OB_NEW(&scratch, double, count);
  ob_contract(&op->contraction, &ob_real_kernels, centre_wide(&scratch, op->input),
              centre_wide(&scratch, op->weights), reals);
  for (size_t i = 0; i < count; i++) sums[i] = (int64_t)reals[i];
  ob_arena_clear(&scratch);
  return NULL;
}

static ob_cycle bias_entries(const ob_geometry *op, ob_bias bias) {
  return ob_cycle_at(0, ob_contraction_channel_run(&op->contraction), bias.period);
}

static void add_bias(ob_cycle entry, const int64_t *values, size_t count, int64_t *sums,
                     int64_t *magnitudes) {
  for (size_t i = 0; i < count; i++, ob_cycle_next(&entry)) {
    sums[i] += values[entry.index];
    if (magnitudes) magnitudes[i] += llabs(values[entry.index]);
  }
}

// The definition has the bias as it is stated. An integer kernel may round it to its own units.
static void restore_bias(ob_call *call, const ob_geometry *op, ob_bias bias, const int64_t *rounded,
                         const int64_t *sums) {
  ob_result *result = &call->outputs[0];
  double *slack = ob_result_slack(call, 0);
  ob_cycle entry = bias_entries(op, bias);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count;
       i++, ob_cycle_next(&entry)) {
    double unit = ob_accumulator_unit(op, entry.index);
    double real = (double)(sums[i] - rounded[entry.index]) * unit + bias.reals[entry.index];
    result->reals[i] = ob_activation_apply(&op->activation, real);
    slack[i] = unit / 2;
  }
}

// An output that is not quantised holds the accumulators themselves.
static ob_error *store_accumulators(ob_call *call, const ob_geometry *op, const int64_t *sums) {
  const ob_dtype_info *type = &ob_dtypes[call->outputs[0].tensor->dtype];
  OB_REQUIRE(type->size >= 4, "the output is of type %s, but has no scale", type->name);
  if (op->alpha != 1 || op->beta != 1 || op->residual)
    return ob_fail(OB_ERROR_UNSUPPORTED, "factors with an output that is not quantised");
  if (!op->takes_any_quantization &&
      (ob_zero_point(&op->input->quant) || ob_zero_point(&op->weights->quant)))
    return ob_fail(OB_ERROR_UNSUPPORTED, "zero points with an output that is not quantised");
  OB_TRY(ob_result_exact(call, 0, &op->output_shape));
  int64_t low = ob_whole(op->activation.low), high = ob_whole(op->activation.high);
  for (size_t i = 0, count = ob_shape_count(&op->output_shape); i < count; i++)
    ob_array_set_integer(&call->outputs[0].array, i, ob_clamp(sums[i], low, high));
  return NULL;
}

static ob_accumulators accumulators_of(const ob_call *call, const ob_geometry *op) {
  return (ob_accumulators){
      .shape = op->output_shape,
      .input_scale = (float)op->alpha * ob_scale(&op->input->quant),
      .weight_scales = op->weights->quant.scales,
      .scale_count = op->weights->quant.count,
      .activation = op->activation,
      .terms = ob_contraction_depth(&op->contraction) + 1,
      .source = ob_arena_copy(call->arena, op, sizeof *op),
      .channel_run = ob_contraction_channel_run(&op->contraction),
  };
}

static void offer_own_rules(ob_call *call, const ob_geometry *op) {
  ob_weighted_use_requantisers(call, op);
  if (op->form == OB_FORM_FULLY_CONNECTED && op->input->array.dtype == OB_UINT8)
    ob_call_offer(call, &ob_rule_regrouped_input, 0);
}

static ob_error *compute_in_full(ob_call *call, const ob_geometry *op) {
  const ob_tensor *output = call->outputs[0].tensor;
  size_t count = ob_shape_count(&op->output_shape);
  int64_t *sums = OB_NEW(call->arena, int64_t, count), *magnitudes = NULL;
  if (ob_dtypes[op->input->array.dtype].size == 1 &&
      ob_dtypes[op->weights->array.dtype].size == 1) {
    // GPUs compute 8-bit ops in float. Allowing for that at 16 bits would cost many steps.
    if (call->wants_bounds && ob_dtypes[output->dtype].size == 1)
      magnitudes = OB_NEW(call->arena, int64_t, count);
    sum_bytes(op, sums, magnitudes);
  } else {
    OB_TRY(sum_wide(op, sums, count));
  }
  bool is_bias_rounded;
  ob_bias bias = ob_bias_of(call->arena, op);
  const int64_t *bias_units = ob_bias_in_units(call->arena, op, bias, &is_bias_rounded);
  if (op->bias && count) add_bias(bias_entries(op, bias), bias_units, count, sums, magnitudes);
  if (!output->quant.count) return store_accumulators(call, op, sums);

  OB_REQUIRE(op->input->quant.count && op->weights->quant.count,
             "the output is quantised, but the input or the weights are not");
  ob_accumulators accumulators = accumulators_of(call, op);
  accumulators.values = sums;
  accumulators.magnitudes = magnitudes;
  OB_TRY(ob_requant_define(call, &accumulators));
  if (is_bias_rounded && count) restore_bias(call, op, bias, bias_units, sums);
  if (magnitudes) ob_weighted_set_noise(call, op, NULL, NULL);
  offer_own_rules(call, op);
  return NULL;
}

ob_error *ob_weighted_integer(ob_call *call, const ob_geometry *op) {
  OB_TRY(check_quantisation(op));
  if (!(call->may_be_lean || call->only) || !ob_weighted_has_accumulators(call, op))
    return compute_in_full(call, op);
  ob_accumulators accumulators = accumulators_of(call, op);
  if (ob_requant_can_be_lean(call, &accumulators))
    accumulators.summation = ob_quick_byte_sums(call, op);
  if (!accumulators.summation) return compute_in_full(call, op);
  ob_requant_offer(call, &accumulators);
  offer_own_rules(call, op);
  return ob_requant_define_lean(call, &accumulators);
}
