// Rounding floats to the levels of a quantised range, without changing their type.
#include "oracle/pointwise/elements.h"

// The range, moved so that 0 is one of its levels.
typedef struct levels {
  const double *inputs;
  double low, high, step;
} levels;

static ob_estimate estimate_level(const void *context, size_t index) {
  const levels *range = context;
  double x = range->inputs[index];
  double above_low = (x < range->low ? range->low : x > range->high ? range->high : x) - range->low;
  double position = above_low / range->step, span = above_low - range->low;
  double from_tie = fabs(position - floor(position) - 0.5) * range->step;
  return (ob_estimate){round(position) * range->step + range->low,
                       span + range->step + ob_jump_scale(range->step, span, from_tie),
                       from_tie <= 6 * OB_FLOAT32_ROUNDOFF * span ? range->step : 0};
}

// The step and the zero point are defined in float32.
static ob_error *compute_fake_quant(ob_call *call) {
  OB_TRY(ob_check_elements(call, 1));
  const ob_array *input = &call->inputs[0].array;
  float min = (float)ob_node_real(call->node, "min", 0),
        max = (float)ob_node_real(call->node, "max", 0);
  int64_t bits = ob_node_integer(call->node, "num_bits", 8);
  OB_REQUIRE(bits >= 2 && bits <= 16, "num_bits is not between 2 and 16");
  float first = ob_node_integer(call->node, "narrow_range", 0) ? 1 : 0;
  float last = (float)((1 << bits) - 1);
  float step = (max - min) / (last - first);
  OB_REQUIRE(step > 0 && isfinite(step), "the range from %g to %g is empty or not finite", min,
             max);
  float zero = roundf(fminf(fmaxf(first - min / step, first), last));
  levels range = {ob_read_reals(call, 0, &input->shape), (first - zero) * step,
                  (last - zero) * step, step};
  return ob_write_estimates(call, &input->shape, 3, estimate_level, &range);
}

const ob_op ob_fake_quant_ops[] = {
    {"fake_quant", compute_fake_quant, 1, 1, OB_QUANTIZE_ROUNDING},
    {0},
};
