#include "oracle/pointwise/unary.h"

#include "oracle/bounds.h"
#include "oracle/pointwise/quick.h"

enum { BYTE_VALUES = 256 };

#define EDGE_OF_RANGE 0x1p125

ob_estimate ob_unary_estimate(const ob_unary *op, double x) {
  ob_estimate estimate = op->function->real(x, op);
  if (ob_flushed(x) != x)
    estimate.slack += fabs(op->function->real(ob_flushed(x), op).value - estimate.value);
  // Near the largest float, the inner values of an approximation overflow or vanish.
  bool is_at_edge = fabs(x) > EDGE_OF_RANGE ||
                    (fabs(estimate.value) > EDGE_OF_RANGE && fabs(estimate.value) < 0x1p128);
  if (!isfinite(x) || (op->is_curve && is_at_edge)) estimate.slack = INFINITY;
  if (op->function->clamp) {
    estimate.value = ob_activation_apply(op->function->clamp, estimate.value);
    estimate.error_scale = fabs(estimate.value);
  }
  return estimate;
}

static bool has_byte_input(const ob_unary *op) {
  return op->is_quantised && ob_dtypes[op->dtype].size == 1;
}

static int64_t steps_of_byte(const ob_unary *op, int byte) {
  return (byte > op->input.high ? byte - BYTE_VALUES : byte) - op->input.zero;
}

typedef struct source {
  const ob_unary *op;
  const double *reals;
  double rebuilding_error;
} source;

static ob_estimate estimate_rebuilt(const source *from, double x) {
  ob_estimate estimate = ob_unary_estimate(from->op, x);
  if (from->rebuilding_error == 0) return estimate;
  double below = ob_unary_estimate(from->op, x - from->rebuilding_error).value;
  double above = ob_unary_estimate(from->op, x + from->rebuilding_error).value;
  double moved = fmax(fabs(below - estimate.value), fabs(above - estimate.value));
  estimate.error_scale += ob_fp16_error_scale(moved, from->op->function->terms);
  return estimate;
}

static ob_estimate estimate_real(const void *context, size_t index) {
  const source *from = context;
  return estimate_rebuilt(from, from->reals[index]);
}

static ob_error *write_definition(ob_call *call, const ob_unary *op) {
  if (ob_quick_clamp_suits(call, op)) return ob_quick_clamp(call, op);
  const ob_array *input = &call->inputs[0].array;
  source from = {.op = op, .rebuilding_error = ob_rebuilding_error(&call->inputs[0])};
  if (!has_byte_input(op) || ob_array_count(input) < BYTE_VALUES) {
    from.reals = ob_read_reals(call, 0, &input->shape);
    return ob_write_estimates(call, &input->shape, op->function->terms, estimate_real, &from);
  }
  ob_estimate by_byte[BYTE_VALUES];
  for (int byte = 0; byte < BYTE_VALUES; byte++)
    by_byte[byte] = estimate_rebuilt(&from, (double)steps_of_byte(op, byte) * op->input.scale);
  return ob_quick_lookup(call, by_byte, op->function->terms);
}

static ob_error *apply_tanh_gelu(ob_call *call, const ob_rule *rule) {
  (void)rule;
  ob_unary op = *(const ob_unary *)call->memo;
  op.parameter = true;
  ob_call_want_all(call);
  return write_definition(call, &op);
}

// GPU back ends that have no error function.
static const ob_rule tanh_gelu = {"tanh-gelu", "computes the exact GELU by its tanh approximation",
                                  OB_APPROXIMATION, apply_tanh_gelu};

ob_error *ob_unary_define(ob_call *call, const ob_unary_function *function) {
  ob_unary *op = call->memo = OB_NEW(call->arena, ob_unary, 1);
  *op = (ob_unary){
      function,
      function->parameter ? ob_node_real(call->node, function->parameter, function->fallback) : 0,
      call->inputs[0].array.dtype,
      ob_input_grid(call, 0),
      ob_output_grid(call),
      ob_all_per_tensor(call, 1),
      call->op->cause == OB_APPROXIMATION};
  if (function->second_parameter)
    op->second_parameter = ob_node_real(call->node, function->second_parameter, 0);
  OB_REQUIRE(isfinite(op->parameter), "the attribute %s is not finite", function->parameter);
  OB_REQUIRE(isfinite(op->second_parameter), "the attribute %s is not finite",
             function->second_parameter);
  if (op->is_quantised) {
    if (!op->is_curve) call->cause = OB_REQUANT_ROUNDING;
    if (function->offer) function->offer(call, op);
    ob_unary_offer_float(call, op);
  }
  if (function == &ob_unary_gelu && op->parameter == 0) ob_call_offer(call, &tanh_gelu, 0);
  return write_definition(call, op);
}

static ob_error *check_operand(const ob_call *call) {
  const ob_operand *input = &call->inputs[0];
  const ob_tensor *output = call->outputs[0].tensor;
  OB_TRY(ob_check_elements(call, 1));
  OB_REQUIRE(output->dtype == input->array.dtype ||
                 (ob_is_quantised(input->array.dtype, &input->quant) &&
                  ob_is_quantised(output->dtype, &output->quant)),
             "the input and the output differ in type");
  return NULL;
}

// Either limit may be NULL. Flipping the top bit gives unsigned values the order of signed ones.
static ob_error *clamp_integers(ob_call *call, const int64_t *low, const int64_t *high) {
  const ob_array *input = &call->inputs[0].array;
  int64_t flip = input->dtype == OB_UINT64 ? INT64_MIN : 0;
  int64_t *values = ob_read_integers(call, 0, &input->shape, 0);
  for (size_t i = 0, count = ob_array_count(input); i < count; i++) {
    if (low && (values[i] ^ flip) < (*low ^ flip)) values[i] = *low;
    if (high && (values[i] ^ flip) > (*high ^ flip)) values[i] = *high;
  }
  return ob_write_integers(call, &input->shape, values);
}

ob_error *ob_compute_unary(ob_call *call) {
  const ob_unary_function *function = call->op->data;
  const ob_operand *input = &call->inputs[0];
  ob_dtype dtype = input->array.dtype;
  OB_TRY(check_operand(call));
  if (ob_holds_reals(input)) {
    OB_REQUIRE(function->real, "it takes no real values");
    return ob_unary_define(call, function);
  }
  if (function == &ob_unary_relu && !ob_has_scale(&input->quant))
    return clamp_integers(call, &(int64_t){0}, NULL);
  OB_REQUIRE(function != &ob_unary_not || dtype == OB_BOOL, "the input is not of type bool");
  if (!function->integer)
    return ob_fail(OB_ERROR_UNSUPPORTED, "plain values of type %s", ob_dtypes[dtype].name);
  int64_t *values = ob_read_integers(call, 0, &input->array.shape, 0);
  size_t count = ob_array_count(&input->array);
  bool reads_sign = function == &ob_unary_absolute || function == &ob_unary_sign;
  for (size_t i = 0; i < count; i++) {
    if (dtype == OB_UINT64 && values[i] < 0 && reads_sign) // it is large, not negative
      values[i] = function == &ob_unary_sign ? 1 : values[i];
    else
      values[i] = function->integer(values[i]);
  }
  return ob_write_integers(call, &input->array.shape, values);
}

ob_error *ob_compute_clip(ob_call *call) {
  OB_TRY(check_operand(call));
  double reals[] = {-INFINITY, INFINITY};
  const int64_t *integers[] = {NULL, NULL};
  for (size_t i = 0; i < 2; i++) {
    const ob_operand *limit = ob_call_optional(call, i + 1);
    if (!limit) continue;
    OB_REQUIRE(ob_dtype_is_numeric(limit->array.dtype) && ob_array_count(&limit->array) == 1,
               "input %zu is not one number", i + 1);
    reals[i] = *ob_read_reals(call, i + 1, &limit->array.shape);
    integers[i] = ob_read_integers(call, i + 1, &limit->array.shape, 0);
    if (isnan(reals[i])) return ob_fail(OB_ERROR_UNSUPPORTED, "a limit that is NaN");
  }
  if (!ob_holds_reals(&call->inputs[0])) return clamp_integers(call, integers[0], integers[1]);
  ob_unary_function *function = ob_arena_copy(call->arena, &ob_unary_relu, sizeof *function);
  ob_activation clamp = {fmin(reals[0], reals[1]), reals[1]};
  function->clamp = ob_arena_copy(call->arena, &clamp, sizeof clamp);
  return ob_unary_define(call, function);
}

static void look_up_bytes(const ob_call *call, ob_step_map *map, int variant, ob_grid output,
                          size_t first, size_t end) {
  const ob_unary *op = call->memo;
  int64_t steps[BYTE_VALUES];
  for (int byte = 0; byte < BYTE_VALUES; byte++) steps[byte] = steps_of_byte(op, byte);
  map(op, variant, steps, BYTE_VALUES);
  uint8_t by_byte[BYTE_VALUES], *results = call->outputs[0].array.data;
  for (int byte = 0; byte < BYTE_VALUES; byte++)
    by_byte[byte] = (uint8_t)ob_clamp(steps[byte] + output.zero, output.low, output.high);
  const uint8_t *bytes = call->inputs[0].array.data;
  for (size_t i = first; i < end; i++) results[i] = by_byte[bytes[i]];
}

ob_error *ob_apply_unary(ob_call *call, const ob_rule *rule) {
  const ob_unary *op = call->memo;
  const ob_unary_method *method = rule->data;
  const ob_shape *shape = &call->inputs[0].array.shape;
  size_t count = ob_shape_count(shape);
  size_t grouped = method->group ? count - count % method->group : count;
  ob_grid output = op->output;
  if (op->function->clamp && !method->clamps_itself)
    ob_activation_range(op->function->clamp, call->outputs[0].tensor, false, &output.low,
                        &output.high);
  if (has_byte_input(op) && ob_dtypes[call->outputs[0].tensor->dtype].size == 1 &&
      count >= BYTE_VALUES) {
    OB_TRY(ob_result_exact_raw(call, 0, shape));
    look_up_bytes(call, method->map, rule->variant, output, 0, grouped);
    if (grouped < count) look_up_bytes(call, method->map, 0, output, grouped, count);
    return NULL;
  }
  int64_t *steps = ob_read_integers(call, 0, shape, op->input.zero);
  method->map(op, rule->variant, steps, grouped);
  if (grouped < count) method->map(op, 0, steps + grouped, count - grouped);
  return ob_write_steps(call, shape, steps, output);
}

const ob_op ob_unary_ops[] = {
    {"clip", ob_compute_clip, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
