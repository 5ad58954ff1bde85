// Ops that quantise to integers, and back.
#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/pointwise/kernels.h"
#include "oracle/pointwise/rule_names.h"
#include "oracle/pointwise/ties_to_even.h"
#include "oracle/pointwise/unary.h"

enum { BY_RECIPROCAL = 1, TIES_EVEN = 2, IN_GROUPS = 4, FUSED = 8 };
enum { VECTOR_GROUP = 8 };

// How many elements a variant covers; the leftovers get the definition, rounded once.
static size_t covered(int variant, size_t count) {
  return variant & IN_GROUPS ? count - count % VECTOR_GROUP : count;
}

static float *as_float32(ob_arena *arena, const ob_array *array) {
  size_t count = ob_array_count(array);
  float *values = OB_NEW(arena, float, count);
  for (size_t i = 0; i < count; i++) values[i] = (float)ob_array_real(array, i);
  return values;
}

// Steps past 2^30 leave any narrow type, whatever its zero point.
static OB_VECTORISED void quantize_narrow(const float *values, size_t count, float scale,
                                          int64_t zero, int variant, int64_t *restrict out_stored) {
  bool by_reciprocal = variant & BY_RECIPROCAL, to_even = variant & TIES_EVEN;
  float reciprocal = 1 / scale;
  for (size_t i = 0; i < count; i++) {
    double steps = by_reciprocal ? values[i] * reciprocal : values[i] / scale;
    steps = steps == steps ? steps : 0;
    steps = steps > -0x1p30 ? steps : -0x1p30;
    steps = steps < 0x1p30 ? steps : 0x1p30;
    steps = to_even ? steps + 0x1.8p52 - 0x1.8p52 : steps + copysign(0x1.fffffffffffffp-2, steps);
    out_stored[i] = (int32_t)steps + zero;
  }
}

static bool is_vectorised(ob_dtype dtype, const ob_quant *quant) {
  return quant->count == 1 && ob_dtypes[dtype].size <= 2;
}

static ob_error *apply_quantize(ob_call *call, const ob_rule *rule) {
  const ob_array *input = &call->inputs[0].array;
  const ob_quant *quant = &call->outputs[0].tensor->quant;
  size_t count = ob_array_count(input), end = covered(rule->variant, count);
  const float *values = input->dtype == OB_FLOAT32 ? input->data : as_float32(call->arena, input);
  int64_t *stored = OB_NEW_RAW(call->arena, int64_t, count);
  size_t done = is_vectorised(call->outputs[0].tensor->dtype, quant) ? end : 0;
  quantize_narrow(values, done, ob_scale(quant), ob_zero_point(quant), rule->variant, stored);
  for (size_t i = done; i < count; i++) {
    size_t channel = quant->count > 1 ? ob_quant_channel(quant, &input->shape, i) : 0;
    float scale = quant->scales[channel];
    double steps = i >= end                        ? (double)values[i] / scale
                   : rule->variant & BY_RECIPROCAL ? values[i] * (1 / scale)
                                                   : values[i] / scale;
    bool to_even = i < end && rule->variant & TIES_EVEN;
    stored[i] = ob_whole(to_even ? nearbyint(steps) : round(steps)) + quant->zero_points[channel];
  }
  ob_grid grid = ob_output_grid(call);
  grid.zero = 0;
  return ob_write_steps(call, &input->shape, stored, grid);
}

#define QUANTIZE_RULE(name, phrase, variant)                                                       \
  { name, phrase, OB_QUANTIZE_ROUNDING, apply_quantize, variant }

static const ob_rule divide_away =
    QUANTIZE_RULE("divide-away", "divides by the scale and rounds ties away from zero", 0);
static const ob_rule divide_even = {OB_NAME_DIVIDE_EVEN, OB_QUANTIZE_ROUNDING, apply_quantize,
                                    TIES_EVEN};
static const ob_rule reciprocal_away = QUANTIZE_RULE(
    "reciprocal-away", "multiplies by the scale's reciprocal and rounds ties away from zero",
    BY_RECIPROCAL);
static const ob_rule reciprocal_even = {OB_NAME_RECIPROCAL_EVEN, OB_QUANTIZE_ROUNDING,
                                        apply_quantize, BY_RECIPROCAL | TIES_EVEN};
static const ob_rule reciprocal_in_groups = QUANTIZE_RULE(
    "reciprocal-even-by-8-values",
    "multiplies by the scale's reciprocal and rounds ties to even, in groups of 8 values",
    BY_RECIPROCAL | TIES_EVEN | IN_GROUPS);

static bool xnnpack_takes(ob_dtype dtype, const ob_quant *quant) {
  return quant->count == 1 && ob_dtypes[dtype].size == 1;
}

static ob_error *quantize_to_even(ob_call *call) {
  ob_call_offer(call, &divide_even, OB_ORT);
  ob_call_offer(call, &reciprocal_even, 0);
  ob_call_offer(call, &divide_away, 0);
  ob_call_offer(call, &reciprocal_away, 0);
  return ob_quantize_to_even(call);
}

ob_error *ob_compute_quantize(ob_call *call) {
  const ob_operand *input = &call->inputs[0];
  if (ob_call_says(call, "ties", "even") && !input->quant.count) return quantize_to_even(call);
  OB_TRY(ob_check_elements(call, 1));
  const ob_tensor *output = call->outputs[0].tensor;
  const ob_quant *quant = &output->quant;
  OB_REQUIRE(ob_has_scale(quant), "the output has no scale");
  OB_REQUIRE(ob_dtype_is_float(input->array.dtype) || ob_has_scale(&input->quant),
             "the input is neither a float nor quantised");
  OB_TRY(ob_unary_define(call, &ob_unary_identity));
  if (!ob_dtype_is_float(input->array.dtype)) return NULL;
  call->outputs[0].steps = 0.5;
  if (input->array.dtype != OB_FLOAT32) return NULL;
  bool in_groups = is_vectorised(output->dtype, quant);
  ob_call_offer(call, &divide_away, OB_REF | OB_TFLM | (in_groups ? 0 : OB_CPU));
  ob_call_offer(call, &reciprocal_even, xnnpack_takes(output->dtype, quant) ? OB_XNN : 0);
  if (in_groups) ob_call_offer(call, &reciprocal_in_groups, OB_CPU);
  ob_call_offer(call, &divide_even, OB_ORT);
  ob_call_offer(call, &reciprocal_away, 0);
  return NULL;
}

// f32(q * s + f32(-z * s)), with the first product rounded too unless it is fused.
static ob_error *apply_dequantize(ob_call *call, const ob_rule *rule) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  const int64_t *stored = ob_read_integers(call, 0, shape, 0);
  ob_grid grid = ob_input_grid(call, 0);
  OB_TRY(ob_result_exact(call, 0, shape));
  float *values = call->outputs[0].array.data;
  float offset = (float)-grid.zero * grid.scale;
  size_t count = ob_shape_count(shape), end = covered(rule->variant, count);
  for (size_t i = 0; i < count; i++)
    values[i] = i >= end                ? (float)(stored[i] - grid.zero) * grid.scale
                : rule->variant & FUSED ? fmaf((float)stored[i], grid.scale, offset)
                                        : (float)stored[i] * grid.scale + offset;
  return NULL;
}

static const ob_rule scale_then_offset = {
    "scale-then-offset", "scales the value and its zero point apart, in groups of 8 values",
    OB_ACCUMULATION_ORDER, apply_dequantize, IN_GROUPS};
static const ob_rule fused_scale_then_offset = {
    "scale-then-offset-fused",
    "adds the scaled zero point by a fused multiply-add, in groups of 8 values",
    OB_ACCUMULATION_ORDER, apply_dequantize, IN_GROUPS | FUSED};

typedef struct dequantised {
  const ob_operand *input;
  const double *reals;
  double offset; // the size of the scaled zero point
} dequantised;

static ob_estimate estimate_dequantised(const void *context, size_t index) {
  const dequantised *values = context;
  return (ob_estimate){values->reals[index], fabs(values->reals[index]) + values->offset};
}

static OB_VECTORISED void dequantise_block(const void *context, const ob_block *block) {
  const dequantised *values = context;
  ob_read_block(&values->input->array, &values->input->quant, block->first, block->count,
                block->reals);
  double offset = values->offset, *restrict error_scale = block->error_scale;
  for (size_t i = 0; error_scale && i < block->count; i++)
    error_scale[i] = fabs(block->reals[i]) + offset;
}

static ob_error *define_dequantised(ob_call *call, dequantised *values) {
  enum { TERMS = 2 };
  const ob_operand *input = values->input;
  bool is_ordinary = ob_dtypes[input->array.dtype].size == 1 &&
                     ob_dtype_is_integer(input->array.dtype) &&
                     call->outputs[0].tensor->dtype == OB_FLOAT32;
  for (size_t i = 0; i < input->quant.count; i++) {
    float scale = input->quant.scales[i];
    values->offset = fmax(values->offset, fabs((double)input->quant.zero_points[i] * scale));
    is_ordinary &= fabsf(scale) < OB_ORDINARY_LIMIT;
  }
  if (is_ordinary)
    return ob_write_blocks(call, &input->array.shape,
                           &(ob_block_job){dequantise_block, values, TERMS});
  values->reals = ob_call_reals(call, input);
  return ob_write_estimates(call, &input->array.shape, TERMS, estimate_dequantised, values);
}

static ob_error *widen_floats(ob_call *call, const ob_array *input) {
  OB_TRY(ob_result_exact(call, 0, &input->shape));
  size_t count = ob_array_count(input);
  for (size_t i = 0; i < count; i++)
    ob_array_set_real(&call->outputs[0].array, i, ob_array_real(input, i));
  return NULL;
}

ob_error *ob_compute_dequantize(ob_call *call) {
  OB_TRY(ob_check_conversion(call));
  const ob_operand *input = &call->inputs[0];
  const ob_quant *quant = &input->quant;
  ob_dtype dtype = input->array.dtype, output_dtype = call->outputs[0].tensor->dtype;
  OB_REQUIRE(ob_dtype_is_float(output_dtype), "the output is not a float");
  if (ob_dtype_is_float(dtype)) return widen_floats(call, &input->array);
  OB_REQUIRE(quant->count, "the input is neither a float nor quantised");
  dequantised values = {input};
  OB_TRY(define_dequantised(call, &values));
  if (output_dtype != OB_FLOAT32 || !is_vectorised(dtype, quant) || values.offset == 0) return NULL;
  if (xnnpack_takes(dtype, quant)) ob_call_offer(call, &ob_rule_definition, OB_XNN);
  ob_call_offer(call, &scale_then_offset, OB_CPU);
  ob_call_offer(call, &fused_scale_then_offset, OB_CPU_ARM);
  return NULL;
}

const ob_op ob_convert_ops[] = {
    {"quantize", ob_compute_quantize, 1, 1, OB_QUANTIZE_ROUNDING},
    {"dequantize", ob_compute_dequantize, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
