#include "oracle/pointwise/unary.h"

#include "oracle/bounds.h"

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
  const uint8_t *bytes;
  double rebuilding_error;
  ob_estimate by_byte[BYTE_VALUES];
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

static ob_estimate estimate_byte(const void *context, size_t index) {
  const source *from = context;
  return from->by_byte[from->bytes[index]];
}

static ob_error *write_definition(ob_call *call, const ob_unary *op) {
  const ob_array *input = &call->inputs[0].array;
  source from = {
      .op = op, .bytes = input->data, .rebuilding_error = ob_rebuilding_error(&call->inputs[0])};
  if (!has_byte_input(op) || ob_array_count(input) < BYTE_VALUES) {
    from.reals = ob_read_reals(call, 0, &input->shape);
    return ob_write_estimates(call, &input->shape, op->function->terms, estimate_real, &from);
  }
  for (int byte = 0; byte < BYTE_VALUES; byte++)
    from.by_byte[byte] = estimate_rebuilt(&from, (double)steps_of_byte(op, byte) * op->input.scale);
  return ob_write_estimates(call, &input->shape, op->function->terms, estimate_byte, &from);
}

static ob_error *apply_tanh_gelu(ob_call *call, const ob_rule *rule) {
  (void)rule;
  ob_unary op = *(const ob_unary *)call->memo;
  op.parameter = true;
  return write_definition(call, &op);
}

// GPU back ends that have no error function.
static const ob_rule tanh_gelu = {"tanh-gelu", "computes the exact GELU by its tanh approximation",
                                  OB_APPROXIMATION, apply_tanh_gelu};

ob_error *ob_unary_define(ob_call *call, const ob_unary_function *function) {
  ob_unary *op = call->memo = OB_NEW(call->arena, ob_unary, 1);
  *op = (ob_unary){function,
                   function->parameter ? ob_node_real(call->node, function->parameter, 0) : 0,
                   call->inputs[0].array.dtype,
                   ob_input_grid(call, 0),
                   ob_output_grid(call),
                   ob_all_per_tensor(call, 1),
                   call->op->cause == OB_APPROXIMATION};
  OB_REQUIRE(isfinite(op->parameter), "the attribute %s is not finite", function->parameter);
  OB_TRY(write_definition(call, op));
  if (op->is_quantised) {
    if (!op->is_curve) call->cause = OB_REQUANT_ROUNDING;
    if (function->offer) function->offer(call, op);
    ob_unary_offer_float(call, op);
  }
  if (function == &ob_unary_gelu && op->parameter == 0) ob_call_offer(call, &tanh_gelu, 0);
  return NULL;
}

ob_error *ob_compute_unary(ob_call *call) {
  const ob_unary_function *function = call->op->data;
  const ob_operand *input = &call->inputs[0];
  ob_dtype dtype = input->array.dtype;
  OB_TRY(ob_check_elements(call, 1));
  OB_REQUIRE(call->outputs[0].tensor->dtype == dtype, "the input and the output differ in type");
  OB_REQUIRE(function->real || dtype == OB_BOOL, "the input is not of type bool");
  if (ob_dtype_is_float(dtype) || ob_is_quantised(dtype, &input->quant))
    return ob_unary_define(call, function);
  if (!function->integer || dtype == OB_UINT64)
    return ob_fail(OB_ERROR_UNSUPPORTED, "plain values of type %s", ob_dtypes[dtype].name);
  int64_t *values = ob_read_integers(call, 0, &input->array.shape, 0);
  size_t count = ob_array_count(&input->array);
  for (size_t i = 0; i < count; i++) values[i] = function->integer(values[i]);
  return ob_write_integers(call, &input->array.shape, values);
}

static void map_range(const ob_call *call, ob_step_map *map, int variant, int64_t *steps,
                      size_t first, size_t end) {
  const ob_unary *op = call->memo;
  if (!has_byte_input(op) || end - first < BYTE_VALUES) {
    map(op, variant, steps + first, end - first);
    return;
  }
  int64_t by_byte[BYTE_VALUES];
  for (int byte = 0; byte < BYTE_VALUES; byte++) by_byte[byte] = steps_of_byte(op, byte);
  map(op, variant, by_byte, BYTE_VALUES);
  const uint8_t *bytes = call->inputs[0].array.data;
  for (size_t i = first; i < end; i++) steps[i] = by_byte[bytes[i]];
}

ob_error *ob_apply_unary(ob_call *call, const ob_rule *rule) {
  const ob_unary *op = call->memo;
  const ob_unary_method *method = rule->data;
  const ob_shape *shape = &call->inputs[0].array.shape;
  int64_t *steps = ob_read_integers(call, 0, shape, op->input.zero);
  size_t count = ob_shape_count(shape);
  size_t grouped = method->group ? count - count % method->group : count;
  map_range(call, method->map, rule->variant, steps, 0, grouped);
  if (grouped < count) map_range(call, method->map, 0, steps, grouped, count);
  ob_grid output = op->output;
  if (op->function->clamp)
    ob_activation_range(op->function->clamp, call->outputs[0].tensor, false, &output.low,
                        &output.high);
  return ob_write_steps(call, shape, steps, output);
}
