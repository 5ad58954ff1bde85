// Normalisations along one axis, by default the last.
#include <float.h>

#include "oracle/activation.h"
#include "oracle/limits.h"
#include "oracle/movement/operands.h"
#include "oracle/pointwise/fixed_math.h"
#include "oracle/sequence/norm.h"
#include "oracle/sequence/recurrent.h"

#define SMALLEST_NORM 1e-6F
#define SMALLEST_SAFE_NORM 0x1p-55 // below it, squares may vanish in float32
enum { L2_FRACTION_BITS = 7, POWER_ROUNDINGS = 8 };

// A row is `depth` elements that lie `stride` apart.
typedef struct rows {
  size_t count, depth, stride;
} rows;

static size_t row_start(const rows *all, size_t row) {
  return row / all->stride * all->stride * all->depth + row % all->stride;
}

static ob_error *start(ob_call *call, rows *out_rows) {
  const ob_array *input = &call->inputs[0].array;
  OB_REQUIRE(input->shape.rank > 0, "its input is a scalar");
  OB_REQUIRE(ob_dtype_is_numeric(input->dtype) && call->outputs[0].tensor->dtype == input->dtype,
             "its input and output are not of one numeric type");
  OB_REQUIRE(ob_dtype_is_float(input->dtype) ||
                 (call->inputs[0].quant.count && call->outputs[0].tensor->quant.count),
             "its integers are not quantised");
  int rank = input->shape.rank, axis = 0;
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "axis", -1), rank, &axis));
  size_t depth = (size_t)input->shape.dims[axis];
  *out_rows = (rows){depth ? ob_array_count(input) / depth : 0, depth,
                     ob_shape_span(&input->shape, axis + 1, rank)};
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

// y = x / max(|x|, smallest_norm), by the Euclidean norm unless p is 1. Zeros stay zeros.
static ob_error *compute_l2_normalization(ob_call *call) {
  rows all = {0};
  ob_activation activation;
  OB_TRY(ob_activation_of(call->node, &activation));
  OB_TRY(start(call, &all));
  int64_t p = ob_node_integer(call->node, "p", 2);
  OB_REQUIRE(p == 1 || p == 2, "its norm is neither 1 nor 2");
  double smallest = ob_node_real(call->node, "smallest_norm", SMALLEST_NORM);
  ob_result *result = &call->outputs[0];
  result->terms = (double)all.depth / (double)p + POWER_ROUNDINGS; // a root halves the sum's error
  const double *x = ob_call_reals(call, &call->inputs[0]);
  // Where the op has no guard against a norm of 0, kernels add an epsilon of their own to the sum.
  double *slack = smallest > 0 ? NULL : ob_result_slack(call, 0);
  for (size_t row = 0; row < all.count; row++) {
    size_t first = row_start(&all, row), end = first + all.depth * all.stride;
    double sum = 0;
    for (size_t i = first; i < end; i += all.stride) sum += p == 1 ? fabs(x[i]) : x[i] * x[i];
    double norm = p == 1 ? sum : sqrt(sum);
    if (norm < smallest) norm = smallest;
    double guarding = fmin(FLT_EPSILON / sum, OB_HARMLESS_LOSS) / (double)p;
    bool may_vanish = norm > 0 && norm < SMALLEST_SAFE_NORM;
    for (size_t i = first; i < end; i += all.stride) {
      double y = norm == 0 ? 0 : x[i] / norm;
      result->reals[i] = ob_activation_apply(&activation, y);
      result->error_scale[i] = fabs(y);
      if (slack) slack[i] = may_vanish ? INFINITY : guarding * fabs(y);
    }
  }
  if (has_8_bit_form(call) && activation.low == -INFINITY && !activation.is_tanh && p == 2 &&
      ob_node_integer(call->node, "axis", -1) == -1) {
    ob_call_offer(call, &double_rounding, OB_REF | OB_CPU | OB_TFLM);
    ob_call_offer(call, &single_rounding, OB_TFLM_SINGLE);
  }
  return NULL;
}

// y[c] = x[c] / (bias + alpha * sum of x^2 over channels c - radius to c + radius_after)^beta
static ob_error *compute_local_response_normalization(ob_call *call) {
  rows all = {0};
  OB_TRY(start(call, &all));
  int64_t stated_before = ob_node_integer(call->node, "radius", 0);
  int64_t stated_after = ob_node_integer(call->node, "radius_after", stated_before);
  OB_REQUIRE(stated_before >= 0 && stated_after >= 0, "its radius is negative");
  size_t before = (size_t)ob_clamp(stated_before, 0, (int64_t)all.depth);
  size_t after = (size_t)ob_clamp(stated_after, 0, (int64_t)all.depth);
  OB_TRY(ob_limit_work((double)all.count * (double)all.depth * (double)(before + after + 1)));
  double bias = ob_node_real(call->node, "bias", 0), alpha = ob_node_real(call->node, "alpha", 0);
  double beta = ob_node_real(call->node, "beta", 0);
  ob_result *result = &call->outputs[0];
  result->terms = (double)(before + after) + 1 + POWER_ROUNDINGS;
  const double *values = ob_call_reals(call, &call->inputs[0]);
  double *x = OB_NEW(call->arena, double, all.count ? all.depth : 0);
  for (size_t row = 0; row < all.count; row++) {
    size_t at = row_start(&all, row);
    for (size_t c = 0; c < all.depth; c++) x[c] = values[at + c * all.stride];
    // A sliding sum adds and later subtracts each square, so it carries the roundings of all the
    // windows before it: two each, of a sum that holds a square for a window's length of channels.
    // One that slides over whole planes holds the bias all along.
    double passed = 0, bias_growth = all.stride > 1 ? 2 / result->terms : 0;
    for (size_t c = 0; c < all.depth; c++, at += all.stride) {
      size_t first = c > before ? c - before : 0;
      double squares = 0;
      for (size_t i = first; i <= c + after && i < all.depth; i++) squares += x[i] * x[i];
      if (first > 0) passed += x[first - 1] * x[first - 1];
      double base = bias + alpha * squares, y = x[c] * pow(base, -beta);
      double base_error =
          (fabs(bias) * (1 + bias_growth * (double)c) + 2 * fabs(alpha) * (squares + passed)) /
          fabs(base);
      result->reals[at] = y;
      result->error_scale[at] = fabs(y) * (1 + fabs(beta) * (base_error + fabs(log(fabs(base)))));
    }
  }
  return NULL;
}

const ob_op ob_normalization_ops[] = {
    {"l2_normalization", compute_l2_normalization, 1, 1, OB_ACCUMULATION_ORDER},
    {"local_response_normalization", compute_local_response_normalization, 1, 1,
     OB_ACCUMULATION_ORDER},
    {0},
};
