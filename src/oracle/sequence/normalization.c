// Normalisations along the last axis.
#include "oracle/activation.h"
#include "oracle/pointwise/fixed_math.h"
#include "oracle/sequence/recurrent.h"
#include "oracle/sequence/sequence.h"

#define SMALLEST_NORM 1e-6F
enum { L2_FRACTION_BITS = 7, POWER_ROUNDINGS = 8 };

static ob_error *start(ob_call *call, size_t *out_depth) {
  const ob_array *input = &call->inputs[0].array;
  OB_REQUIRE(input->shape.rank > 0, "its input is a scalar");
  OB_REQUIRE(ob_dtype_is_numeric(input->dtype) && call->outputs[0].tensor->dtype == input->dtype,
             "its input and output are not of one numeric type");
  OB_REQUIRE(ob_dtype_is_float(input->dtype) ||
                 (call->inputs[0].quant.count && call->outputs[0].tensor->quant.count),
             "its integers are not quantised");
  *out_depth = (size_t)input->shape.dims[input->shape.rank - 1];
  return ob_result_real(call, 0, &input->shape);
}

// The inverse root of the sum of squares comes from Newton's method in fixed point. The uint8
// kernel scales the value by 2^7 and the int8 kernel the multiplier, so they round differently.
static ob_error *apply_inverse_root(ob_call *call, const ob_rule *rule) {
  const ob_array *input = &call->inputs[0].array;
  OB_TRY(ob_result_exact(call, 0, &input->shape));
  size_t depth = (size_t)input->shape.dims[input->shape.rank - 1];
  const int64_t *values = ob_centred(call, &call->inputs[0]);
  bool is_unsigned = input->dtype == OB_UINT8;
  for (size_t row = 0, count = ob_array_count(input); row < count; row += depth) {
    ob_multiplier inverse =
        ob_fixed_inverse_sqrt((int32_t)ob_saturate32(ob_dot(&values[row], &values[row], depth)));
    if (!is_unsigned) inverse.exponent += L2_FRACTION_BITS;
    for (size_t i = row; i < row + depth; i++) {
      int64_t steps = ob_rescale_by(rule->variant,
                                    values[i] * (is_unsigned ? 1 << L2_FRACTION_BITS : 1), inverse);
      ob_array_set_integer(&call->outputs[0].array, i,
                           ob_clamp(steps, INT8_MIN, INT8_MAX) + (is_unsigned ? 128 : 0));
    }
  }
  return NULL;
}

#define ROOT "takes an inverse square root in fixed point and rounds "
static const ob_rule double_rounding = {"fixed-point-root", ROOT "twice", OB_APPROXIMATION,
                                        apply_inverse_root, OB_DOUBLE_ROUNDING};
static const ob_rule single_rounding = {"fixed-point-root-single-rounding", ROOT "once",
                                        OB_APPROXIMATION, apply_inverse_root, OB_SINGLE_ROUNDING};

static bool has_8_bit_form(const ob_call *call) {
  const ob_tensor *output = call->outputs[0].tensor;
  ob_dtype type = output->dtype == OB_UINT8 ? OB_UINT8 : OB_INT8;
  return ob_is_quantised_as(call->inputs[0].tensor, type) && ob_is_quantised_as(output, type) &&
         ob_scale(&output->quant) == ldexpf(1, -L2_FRACTION_BITS) &&
         ob_zero_point(&output->quant) == (type == OB_UINT8 ? 128 : 0);
}

// y = x / max(|x|, 1e-6)
ob_error *ob_l2_normalization(ob_call *call) {
  size_t depth = 0;
  ob_activation activation;
  OB_TRY(ob_activation_of(call->node, &activation));
  OB_TRY(start(call, &depth));
  ob_result *result = &call->outputs[0];
  result->terms = (double)depth / 2 + POWER_ROUNDINGS; // the root halves the sum's relative error
  const double *x = ob_call_reals(call, &call->inputs[0]);
  for (size_t row = 0, count = ob_array_count(&result->array); row < count; row += depth) {
    double squares = 0;
    for (size_t i = row; i < row + depth; i++) squares += x[i] * x[i];
    double norm = sqrt(squares) < SMALLEST_NORM ? SMALLEST_NORM : sqrt(squares);
    for (size_t i = row; i < row + depth; i++) {
      result->reals[i] = ob_activation_apply(&activation, x[i] / norm);
      result->error_scale[i] = fabs(x[i] / norm);
    }
  }
  if (has_8_bit_form(call) && activation.low == -INFINITY && !activation.is_tanh) {
    ob_call_offer(call, &double_rounding, OB_REF | OB_CPU | OB_TFLM);
    ob_call_offer(call, &single_rounding, OB_TFLM_SINGLE);
  }
  return NULL;
}

// y[c] = x[c] / (bias + alpha * sum of x^2 over channels c - radius to c + radius)^beta
ob_error *ob_local_response_normalization(ob_call *call) {
  size_t depth = 0;
  OB_TRY(start(call, &depth));
  int64_t stated_radius = ob_node_integer(call->node, "radius", 0);
  OB_REQUIRE(stated_radius >= 0, "its radius is negative");
  size_t radius = (size_t)ob_clamp(stated_radius, 0, (int64_t)depth);
  double bias = ob_node_real(call->node, "bias", 0), alpha = ob_node_real(call->node, "alpha", 0);
  double beta = ob_node_real(call->node, "beta", 0);
  ob_result *result = &call->outputs[0];
  result->terms = 2 * (double)radius + 1 + POWER_ROUNDINGS;
  const double *x = ob_call_reals(call, &call->inputs[0]);
  for (size_t row = 0, count = ob_array_count(&result->array); row < count; row += depth) {
    // A sliding sum adds and later subtracts each square, so it carries the roundings of all the
    // windows before it: two each, of a sum that holds a square for 2 * radius + 1 channels.
    double passed = 0;
    for (size_t c = 0; c < depth; c++) {
      size_t first = c > radius ? c - radius : 0, end = c + radius < depth ? c + radius + 1 : depth;
      double squares = 0;
      for (size_t i = row + first; i < row + end; i++) squares += x[i] * x[i];
      if (first > 0) passed += x[row + first - 1] * x[row + first - 1];
      double base = bias + alpha * squares, y = x[row + c] * pow(base, -beta);
      double base_error = (fabs(bias) + 2 * fabs(alpha) * (squares + passed)) / fabs(base);
      result->reals[row + c] = y;
      result->error_scale[row + c] =
          fabs(y) * (1 + fabs(beta) * (base_error + fabs(log(fabs(base)))));
    }
  }
  return NULL;
}
