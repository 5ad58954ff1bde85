#include "oracle/pointwise/binary.h"

#include <inttypes.h>

#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/bounds.h"
#include "oracle/pointwise/quick.h"
#include "oracle/pointwise/rule_names.h"

typedef struct real_operands {
  const ob_binary *op;
  const double *a, *b;
  double a_error, b_error; // from rebuilding quantised values in fp16
  double scale_per_error;
} real_operands;

static ob_estimate estimate_pair(const void *context, size_t index) {
  const real_operands *operands = context;
  const ob_binary *op = operands->op;
  double a = operands->a[index], b = operands->b[index];
  ob_estimate estimate = op->function->real(a, b, op);
  if (ob_flushed(a) != a || ob_flushed(b) != b)
    estimate.slack +=
        fabs(op->function->real(ob_flushed(a), ob_flushed(b), op).value - estimate.value);
  if (operands->a_error > 0) {
    double moved = fabs(op->function->real(a + operands->a_error, b, op).value - estimate.value) +
                   fabs(op->function->real(a, b + operands->b_error, op).value - estimate.value);
    if (isfinite(moved)) estimate.error_scale += moved * operands->scale_per_error;
  }
  // What becomes of NaN in a clamp, and of operands that are not finite, differs between runtimes.
  // But a limit of infinity is how models spell a clip that is open on one side.
  bool is_open_clip =
      op->function->picks_operand && isfinite(estimate.value) && !isnan(a) && !isnan(b);
  if (((!isfinite(a) || !isfinite(b)) && !is_open_clip) ||
      (isnan(estimate.value) && isfinite(op->activation.low)))
    estimate.slack = INFINITY;
  estimate.value = ob_activation_apply(&op->activation, estimate.value);
  return estimate;
}

ob_error *ob_binary_define(ob_call *call, const ob_binary *op) {
  call->memo = ob_arena_copy(call->arena, op, sizeof *op);
  if (ob_quick_binary_suits(call, op)) return ob_quick_binary(call, op);
  real_operands operands = {op, ob_read_reals(call, 0, &op->shape),
                            ob_read_reals(call, 1, &op->shape)};
  if (call->wants_bounds) {
    operands.a_error = ob_rebuilding_error(&call->inputs[0]);
    operands.b_error = ob_rebuilding_error(&call->inputs[1]);
    operands.scale_per_error = ob_fp16_error_scale(1, op->function->terms);
  }
  return ob_write_estimates(call, &op->shape, op->function->terms, estimate_pair, &operands);
}

static bool share_one_type(const ob_call *call) {
  ob_dtype dtype = call->outputs[0].tensor->dtype;
  return call->inputs[0].array.dtype == dtype && call->inputs[1].array.dtype == dtype;
}

bool ob_binary_is_on_bytes(const ob_call *call) {
  return share_one_type(call) && ob_dtypes[call->inputs[0].array.dtype].size == 1;
}

static ob_error *compute_integers(ob_call *call, const ob_binary *op) {
  const ob_binary_function *function = op->function;
  if (!function->integer)
    return ob_fail(OB_ERROR_UNSUPPORTED, "plain values of type %s", ob_dtypes[op->dtype].name);
  OB_REQUIRE(share_one_type(call), "the inputs and the output differ in type");
  int64_t *a = ob_read_integers(call, 0, &op->shape, 0);
  const int64_t *b = ob_read_integers(call, 1, &op->shape, 0);
  int64_t top_bit = 8 * (int64_t)ob_dtypes[op->dtype].size - 1;
  int64_t low = isfinite(op->activation.low) ? (int64_t)op->activation.low : INT64_MIN;
  int64_t high = isfinite(op->activation.high) ? (int64_t)op->activation.high : INT64_MAX;
  int64_t (*combine)(int64_t, int64_t) =
      op->dtype == OB_UINT64 && function->unsigned64 ? function->unsigned64 : function->integer;
  bool is_shift = function->second_integer == OB_BIT_COUNT;
  bool fills = is_shift && ob_call_says(call, "overshift", "fill");
  for (size_t i = 0; i < op->count; i++) {
    OB_REQUIRE(function->second_integer != OB_NOT_ZERO || b[i] != 0,
               "element %zu is an integer division by zero", i);
    OB_REQUIRE(function->second_integer != OB_NOT_NEGATIVE || b[i] >= 0,
               "element %zu is an integer to the power %" PRId64, i, b[i]);
    if (fills && (b[i] < 0 || b[i] > top_bit))
      a[i] = combine(combine(a[i], top_bit), 1);
    else
      a[i] = ob_clamp(combine(a[i], is_shift ? ob_clamp(b[i], 0, top_bit) : b[i]), low, high);
  }
  OB_TRY(ob_write_integers(call, &op->shape, a));
  // Otherwise a shift by less than nothing or by the whole width is up to the implementation.
  for (size_t i = 0; is_shift && !fills && i < op->count; i++)
    if (b[i] < 0 || b[i] > top_bit) ob_result_slack(call, 0)[i] = INFINITY;
  return NULL;
}

// The stored values can then be compared and copied as they are.
static bool share_one_grid(const ob_call *call) {
  const ob_quant *output = &call->outputs[0].tensor->quant;
  return ob_all_per_tensor(call, 2) && share_one_type(call) &&
         ob_quant_equal(&call->inputs[0].quant, output) &&
         ob_quant_equal(&call->inputs[1].quant, output);
}

static ob_error *apply_to_reals(ob_call *call, const ob_rule *rule) {
  (void)rule;
  const ob_binary *op = call->memo;
  const double *a = ob_read_reals(call, 0, &op->shape), *b = ob_read_reals(call, 1, &op->shape);
  ob_grid grid = ob_output_grid(call);
  ob_activation_range(&op->activation, call->outputs[0].tensor, true, &grid.low, &grid.high);
  int64_t *steps = OB_NEW(call->arena, int64_t, op->count);
  for (size_t i = 0; i < op->count; i++)
    steps[i] = ob_divide_to_even((float)op->function->real((float)a[i], (float)b[i], op).value,
                                 grid.scale);
  return ob_write_steps(call, &op->shape, steps, grid);
}

// An input is a float, a plain exponent, or has a scale per channel.
static ob_error *define_mixed(ob_call *call, const ob_binary *op) {
  static const ob_rule in_float = {OB_NAME_IN_FLOAT, OB_REQUANT_ROUNDING, apply_to_reals};
  OB_TRY(ob_binary_define(call, op));
  if (ob_all_per_tensor(call, 0)) ob_call_offer(call, &in_float, OB_ORT);
  return NULL;
}

ob_error *ob_align_second(ob_call *call) {
  int64_t axis = ob_node_integer(call->node, "second_axis", -1);
  if (axis < 0) return NULL;
  ob_operand *inputs = ob_arena_copy(call->arena, call->inputs, call->input_count * sizeof *inputs);
  ob_shape *shape = &inputs[1].array.shape;
  int rank = inputs[0].array.shape.rank;
  OB_REQUIRE(axis <= rank - shape->rank, "input 1 doesn't fit from axis %" PRId64 " on", axis);
  while (shape->rank < rank - axis) shape->dims[shape->rank++] = 1;
  call->inputs = inputs;
  return NULL;
}

ob_error *ob_compute_binary(ob_call *call) {
  ob_binary op = {.function = call->op->data, .dtype = call->inputs[0].array.dtype};
  OB_TRY(ob_check_elements(call, 2));
  OB_TRY(ob_align_second(call));
  OB_TRY(ob_broadcast_inputs(call, 2, &op.shape));
  OB_TRY(ob_activation_of(call->node, &op.activation));
  if (op.activation.is_tanh) return ob_fail(OB_ERROR_UNSUPPORTED, "a fused tanh");
  op.count = ob_shape_count(&op.shape);
  if (op.function->parameter) op.parameter = ob_node_real(call->node, op.function->parameter, 0);

  bool is_real = op.function->real && ob_holds_reals(&call->inputs[0]);
  OB_REQUIRE(op.function->real || !ob_dtype_is_float(op.dtype), "it takes no values of type %s",
             ob_dtypes[op.dtype].name);
  if (!is_real || (op.function->picks_operand && share_one_grid(call)))
    return compute_integers(call, &op);
  bool has_whole_exponent = op.function == &ob_binary_power && !ob_holds_reals(&call->inputs[1]);
  if (has_whole_exponent) return define_mixed(call, &op);
  OB_REQUIRE(ob_holds_reals(&call->inputs[1]),
             "input 0 holds real values, but input 1 plain %s ones",
             ob_dtypes[call->inputs[1].array.dtype].name);
  // LiteRT silently gives such an output its inputs' type, so the file misleads about its bytes.
  for (size_t i = 0; i < 2; i++)
    OB_REQUIRE(call->inputs[i].tensor->data ||
                   ob_dtype_is_float(call->inputs[i].array.dtype) ==
                       ob_dtype_is_float(call->outputs[0].tensor->dtype),
               "the file mixes float and quantised types in input %zu and the output", i);
  if (!ob_all_per_tensor(call, 2)) return define_mixed(call, &op);
  op.step = fmaxf(ob_input_grid(call, 0).scale, ob_input_grid(call, 1).scale);
  call->cause = OB_REQUANT_ROUNDING;
  if (op.function->quantised) return op.function->quantised(call, &op);
  OB_TRY(ob_binary_define(call, &op));
  ob_binary_offer_float(call, OB_ORT);
  return NULL;
}

ob_error *ob_apply_binary(ob_call *call, const ob_rule *rule) {
  const ob_binary *op = call->memo;
  const ob_binary_method *method = rule->data;
  ob_binary_steps steps = {.op = op,
                           .a_grid = ob_input_grid(call, 0),
                           .b_grid = ob_input_grid(call, 1),
                           .output = ob_output_grid(call)};
  steps.a = ob_read_integers(call, 0, &op->shape, steps.a_grid.zero);
  steps.b = ob_read_integers(call, 1, &op->shape, steps.b_grid.zero);
  ob_activation_range(&op->activation, call->outputs[0].tensor, method->clamps_to_even,
                      &steps.output.low, &steps.output.high);
  method->run(call, &steps, rule->variant);
  return ob_write_steps(call, &op->shape, steps.a, steps.output);
}

static OB_VECTORISED void bytes_in_float(const ob_binary_steps *steps, bool ties_to_even) {
  const ob_binary *op = steps->op;
  const float a_scale = steps->a_grid.scale, b_scale = steps->b_grid.scale,
              scale = steps->output.scale;
  double a[OB_BLOCK], b[OB_BLOCK], values[OB_BLOCK], unused[OB_BLOCK];
  for (size_t first = 0; first < op->count; first += OB_BLOCK) {
    size_t count = op->count - first < OB_BLOCK ? op->count - first : OB_BLOCK;
    int64_t *a_steps = steps->a + first;
    const int64_t *b_steps = steps->b + first;
    for (size_t i = 0; i < count; i++) {
      a[i] = (float)(int32_t)a_steps[i] * a_scale;
      b[i] = (float)(int32_t)b_steps[i] * b_scale;
    }
    op->function->real_block(a, b, count, op, values, unused);
    if (ties_to_even)
      for (size_t i = 0; i < count; i++)
        a_steps[i] = ob_whole32(nearbyintf((float)values[i] / scale));
    else
      for (size_t i = 0; i < count; i++) a_steps[i] = ob_whole32(roundf((float)values[i] / scale));
  }
}

// round(f32(f(f32(sa * a), f32(sb * b))) / so)
void ob_binary_run_in_float(const ob_call *call, const ob_binary_steps *steps, int ties_to_even) {
  const ob_binary *op = steps->op;
  if (op->function->real_block && ob_binary_is_on_bytes(call)) {
    bytes_in_float(steps, ties_to_even);
    return;
  }
  for (size_t i = 0; i < op->count; i++) {
    float a = (float)steps->a[i] * steps->a_grid.scale,
          b = (float)steps->b[i] * steps->b_grid.scale;
    float result = (float)op->function->real(a, b, op).value / steps->output.scale;
    steps->a[i] = ob_whole(ties_to_even ? nearbyintf(result) : roundf(result));
  }
}

void ob_binary_offer_float(ob_call *call, unsigned profiles) {
  static const ob_binary_method in_float = {ob_binary_run_in_float};
  static const ob_rule rules[] = {
      {OB_NAME_IN_FLOAT, OB_REQUANT_ROUNDING, ob_apply_binary, true, &in_float},
      {OB_NAME_IN_FLOAT_AWAY, OB_REQUANT_ROUNDING, ob_apply_binary, false, &in_float},
  };
  for (size_t i = 0; i < OB_COUNT(rules); i++)
    ob_call_offer(call, &rules[i], rules[i].variant ? profiles : 0);
}
