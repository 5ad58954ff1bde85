#include "oracle/pointwise/ties_to_even.h"

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/blocks.h"

// The division; or a reciprocal, a product, and a sum with the zero point.
enum { DIVISION_TERMS = 4 };

const ob_float_format *ob_division_format(const ob_node *node) {
  const ob_float_format *format =
      ob_dtypes[ob_dtype_from_name(ob_node_text(node, "precision", ""))].format;
  return format == &ob_fp16 || format == &ob_bf16 ? format : &ob_fp32;
}

double ob_divide_in(const ob_float_format *format, double x, double scale) {
  double quotient =
      format == &ob_fp32
          ? (float)x / (float)scale
          : ob_float_round(format, ob_float_round(format, x) / ob_float_round(format, scale));
  return isfinite(quotient) ? quotient : x / scale;
}

// `exact`, moved just enough that rounding to nearest takes it where ties to even take `computed`.
static inline double leaning_to_even(double exact, double computed) {
  double whole = nearbyint(computed), reach = 0.5 - 0x1p-30;
  return exact < whole - reach ? whole - reach : exact > whole + reach ? whole + reach : exact;
}

typedef struct quantisation {
  const double *inputs;
  const ob_float_format *format;
  ob_result *result;
} quantisation;

static void quantize_range(void *context, size_t first, size_t count) {
  const quantisation *job = context;
  ob_result *result = job->result;
  const ob_quant *quant = &result->tensor->quant;
  // Rounding the value, the scale and the quotient moves the centre; a backend need not follow.
  double drift = job->format == &ob_fp32 ? 0 : 6 * ob_float_roundoff(job->format);
  for (size_t i = first; i < first + count; i++) {
    size_t channel = quant->count > 1 ? ob_quant_channel(quant, &result->array.shape, i) : 0;
    double x = job->inputs[i], scale = quant->scales[channel];
    if (isinf(x)) x = copysign(0x1p128, x);
    result->reals[i] = scale * leaning_to_even(x / scale, ob_divide_in(job->format, x, scale));
    if (!result->slack) continue;
    result->error_scale[i] = fabs(x) + fabs(scale * (double)quant->zero_points[channel]);
    result->slack[i] = drift * fabs(x) + fabs(x - ob_flushed(x));
  }
}

// The same for ordinary floats with one scale, divided in float32.
static OB_VECTORISED void quantize_block(const void *context, const ob_block *block) {
  const ob_call *call = context;
  const ob_quant *quant = &call->outputs[0].tensor->quant;
  const float *values = (const float *)call->inputs[0].array.data + block->first;
  double scale = ob_scale(quant), offset = fabs(scale * (double)ob_zero_point(quant));
  double *restrict reals = block->reals, *restrict error_scale = block->error_scale;
  for (size_t i = 0; i < block->count; i++)
    reals[i] = scale * leaning_to_even(values[i] / scale, values[i] / (float)scale);
  for (size_t i = 0; error_scale && i < block->count; i++)
    error_scale[i] = fabsf(values[i]) + offset;
}

static bool is_ordinary(const ob_call *call) {
  const ob_quant *quant = &call->outputs[0].tensor->quant;
  return quant->count == 1 && ob_scale(quant) > 1 / OB_ORDINARY_LIMIT &&
         ob_division_format(call->node) == &ob_fp32 &&
         ob_holds_ordinary_floats(&call->inputs[0].array);
}

ob_error *ob_quantize_to_even(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  ob_result *result = &call->outputs[0];
  OB_TRY(ob_check_conversion(call));
  OB_REQUIRE(result->tensor->quant.count, "the output has no scale");
  if (is_ordinary(call)) {
    OB_TRY(ob_write_blocks(call, shape, &(ob_block_job){quantize_block, call, DIVISION_TERMS}));
    result->steps = 0.5;
    return NULL;
  }
  OB_TRY(ob_result_real(call, 0, shape));
  result->terms = DIVISION_TERMS;
  result->steps = 0.5;
  if (call->wants_bounds) ob_result_slack(call, 0);
  quantisation job = {ob_read_reals(call, 0, shape), ob_division_format(call->node), result};
  ob_parallel_for(ob_shape_count(shape), 16, quantize_range, &job);
  return NULL;
}

// The range's width and its division come before the value's own.
enum { DYNAMIC_TERMS = DIVISION_TERMS + 3 };

typedef struct dynamic_range {
  const double *inputs;
  double low, scale;
  bool is_empty, is_usable;
} dynamic_range;

static void set_steps(ob_result *result, size_t index, double x, double scale, double zero) {
  result->reals[index] = leaning_to_even(x / scale, ob_divide_in(&ob_fp32, x, scale)) + zero;
  result->error_scale[index] = fabs(x / scale) + zero;
}

// The outputs are the bytes, their scale and their zero point.
static ob_error *compute_dynamic_quantize(ob_call *call) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  ob_result *bytes = &call->outputs[0], *scale = &call->outputs[1], *zero = &call->outputs[2];
  OB_TRY(ob_check_elements(call, 1));
  OB_REQUIRE(bytes->tensor->dtype == OB_UINT8 && scale->tensor->dtype == OB_FLOAT32 &&
                 zero->tensor->dtype == OB_UINT8,
             "the outputs are not of the types uint8, float32 and uint8");
  dynamic_range *range = call->memo = OB_NEW(call->arena, dynamic_range, 1);
  *range = (dynamic_range){ob_read_reals(call, 0, shape), .is_usable = true};
  size_t count = ob_shape_count(shape);
  double high = 0;
  for (size_t i = 0; i < count; i++) {
    double x = range->inputs[i];
    range->low = x < range->low ? x : range->low;
    high = x > high ? x : high;
    range->is_usable &= !isnan(x);
  }
  range->is_empty = high == range->low;
  range->scale = range->is_empty ? 1 : (float)(high - range->low) / UINT8_MAX;
  range->is_usable &= isnormal((float)range->scale) != 0;
  for (size_t output = 0; output < 3; output++) {
    OB_TRY(ob_result_real(call, output, output ? &(ob_shape){0} : shape));
    call->outputs[output].terms = output == 1 ? 3 : DYNAMIC_TERMS;
    call->outputs[output].steps = 0.5;
    for (size_t i = 0; !range->is_usable && i < (output ? 1 : count); i++)
      ob_result_slack(call, output)[i] = INFINITY;
  }
  scale->reals[0] = scale->error_scale[0] = range->scale;
  // Any scale serves for a tensor of zeros, and earlier specifications left it open.
  if (range->is_empty) ob_result_slack(call, 1)[0] = INFINITY;
  set_steps(zero, 0, -range->low, range->scale, 0);
  double zero_point = round(zero->reals[0]);
  for (size_t i = 0; i < count; i++)
    set_steps(bytes, i, range->inputs[i], range->scale, zero_point);
  return NULL;
}

static bool is_nearest_byte(double actual, double steps) {
  return fabs(actual - fmin(fmax(steps, 0), UINT8_MAX)) <=
         0.5 + DYNAMIC_TERMS * OB_FLOAT32_ROUNDOFF * 2 * UINT8_MAX;
}

// A zero point on a tie, as that of any symmetric range is, takes every byte with it.
static bool dynamic_quantize_accepts(const ob_call *call, const ob_array *actual) {
  const dynamic_range *range = call->memo;
  for (size_t i = 0; i < 3; i++)
    if (actual[i].dtype != call->outputs[i].array.dtype ||
        !ob_shape_equal(&actual[i].shape, &call->outputs[i].array.shape))
      return false;
  double zero = ob_array_real(&actual[2], 0);
  bool fits = fabs(ob_array_real(&actual[1], 0) / range->scale - 1) <= 5 * OB_FLOAT32_ROUNDOFF &&
              is_nearest_byte(zero, -range->low / range->scale);
  for (size_t i = 0, count = ob_array_count(&actual[0]); fits && i < count; i++)
    fits = is_nearest_byte(ob_array_real(&actual[0], i), range->inputs[i] / range->scale + zero);
  return fits;
}

const ob_op ob_ties_to_even_ops[] = {
    {"dynamic_quantize", compute_dynamic_quantize, 1, 3, OB_QUANTIZE_ROUNDING,
     .accepts = dynamic_quantize_accepts},
    {0},
};
