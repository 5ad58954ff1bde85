// Ops of any number of operands that broadcast.
#include "oracle/limits.h"
#include "oracle/pointwise/binary.h"
#include "oracle/requant.h"

// A file can list an operand any number of times, so each is read into an arena that the next
// clears.
static ob_call reading_into(ob_arena *scratch, const ob_call *call) {
  ob_arena_clear(scratch);
  return (ob_call){.inputs = call->inputs, .input_count = call->input_count, .arena = scratch};
}

static ob_error *add_reals(ob_call *call, const ob_shape *shape, size_t divisor) {
  size_t count = ob_shape_count(shape);
  ob_estimate *sums = OB_NEW(call->arena, ob_estimate, count);
  ob_arena scratch = {0};
  for (size_t input = 0; input < call->input_count; input++) {
    ob_call reader = reading_into(&scratch, call);
    const double *values = ob_read_reals(&reader, input, shape);
    for (size_t i = 0; i < count; i++) {
      sums[i].value += values[i];
      sums[i].error_scale += fabs(values[i]);
    }
  }
  ob_arena_clear(&scratch);
  for (size_t i = 0; divisor > 1 && i < count; i++) {
    sums[i].value /= (double)divisor;
    sums[i].error_scale /= (double)divisor;
  }
  // The divisor may become a rounded reciprocal.
  double terms = (double)call->input_count + (divisor > 1 ? 2 : 0);
  return ob_write_estimates(call, shape, terms, ob_estimate_at, sums);
}

// Each input less `zero` and times 2^headroom, summed with wrapping.
static int64_t *add_integers(ob_call *call, const ob_shape *shape, int64_t zero, int headroom) {
  size_t count = ob_shape_count(shape);
  int64_t *sums = OB_NEW(call->arena, int64_t, count);
  ob_arena scratch = {0};
  for (size_t input = 0; input < call->input_count; input++) {
    ob_call reader = reading_into(&scratch, call);
    const int64_t *values = ob_read_integers(&reader, input, shape, zero);
    for (size_t i = 0; i < count; i++)
      sums[i] = (int64_t)((uint64_t)sums[i] + ((uint64_t)values[i] << headroom));
  }
  ob_arena_clear(&scratch);
  return sums;
}

// TFLM sums 8-bit inputs with 19 more bits, which leaves room for 16 of them.
static ob_error *add_steps(ob_call *call, const ob_shape *shape) {
  static const float unit = 0x1p-19F;
  ob_grid grid = ob_input_grid(call, 0);
  OB_TRY(ob_requant_define(call, &(ob_accumulators){add_integers(call, shape, grid.zero, 19),
                                                    *shape,
                                                    grid.scale,
                                                    &unit,
                                                    1,
                                                    {-INFINITY, INFINITY}}));
  ob_requant_use(call, OB_DR_PD, OB_TFLM);
  ob_requant_use(call, OB_SR_PD, OB_TFLM_SINGLE);
  return NULL;
}

static ob_error *check_operands(const ob_call *call, ob_shape *out_shape) {
  OB_TRY(ob_check_elements(call, call->input_count));
  for (size_t i = 0; i < call->input_count; i++)
    OB_REQUIRE(call->inputs[i].array.dtype == call->outputs[0].tensor->dtype,
               "input %zu and the output differ in type", i);
  OB_TRY(ob_broadcast_inputs(call, call->input_count, out_shape));
  return ob_limit_work((double)call->input_count * (double)ob_shape_count(out_shape));
}

static ob_error *compute_add_n(ob_call *call) {
  ob_shape shape;
  OB_TRY(check_operands(call, &shape));
  const ob_operand *first = &call->inputs[0];
  ob_dtype dtype = call->outputs[0].tensor->dtype;
  bool share_grid = ob_all_per_tensor(call, 1);
  for (size_t i = 0; i < call->input_count; i++)
    share_grid = share_grid && ob_quant_equal(&call->inputs[i].quant, &first->quant);
  if (share_grid && ob_dtypes[dtype].size == 1 && call->input_count <= 16)
    return add_steps(call, &shape);
  if (ob_holds_reals(first)) return add_reals(call, &shape, 1);
  return ob_write_integers(call, &shape, add_integers(call, &shape, 0, 0));
}

static ob_error *compute_mean_n(ob_call *call) {
  ob_shape shape;
  OB_TRY(check_operands(call, &shape));
  OB_REQUIRE(ob_holds_reals(&call->inputs[0]), "it takes no plain integers");
  return add_reals(call, &shape, call->input_count);
}

static ob_error *pick_integers(ob_call *call, const ob_binary_function *function,
                               const ob_shape *shape) {
  bool is_unsigned = call->inputs[0].array.dtype == OB_UINT64;
  int64_t *picked = ob_read_integers(call, 0, shape, 0);
  ob_arena scratch = {0};
  for (size_t input = 1; input < call->input_count; input++) {
    ob_call reader = reading_into(&scratch, call);
    const int64_t *values = ob_read_integers(&reader, input, shape, 0);
    for (size_t i = 0, count = ob_shape_count(shape); i < count; i++)
      picked[i] = (is_unsigned ? function->unsigned64 : function->integer)(picked[i], values[i]);
  }
  ob_arena_clear(&scratch);
  return ob_write_integers(call, shape, picked);
}

// The op's data is ob_binary_maximum or ob_binary_minimum.
static ob_error *compute_extreme_n(ob_call *call) {
  const ob_binary_function *function = call->op->data;
  ob_shape shape;
  OB_TRY(check_operands(call, &shape));
  if (!ob_holds_reals(&call->inputs[0])) return pick_integers(call, function, &shape);
  size_t count = ob_shape_count(&shape);
  ob_estimate *picked = OB_NEW(call->arena, ob_estimate, count);
  ob_arena scratch = {0};
  for (size_t input = 0; input < call->input_count; input++) {
    ob_call reader = reading_into(&scratch, call);
    const double *values = ob_read_reals(&reader, input, &shape);
    for (size_t i = 0; i < count; i++) {
      if (isnan(values[i]) || isnan(picked[i].value))
        picked[i] = (ob_estimate){NAN, 0, INFINITY};
      else
        picked[i] = function->real(input ? picked[i].value : values[i], values[i], NULL);
    }
  }
  ob_arena_clear(&scratch);
  return ob_write_estimates(call, &shape, 1, ob_estimate_at, picked);
}

const ob_op ob_variadic_ops[] = {
    {"add_n", compute_add_n, 1, 1, OB_ACCUMULATION_ORDER},
    {"mean_n", compute_mean_n, 1, 1, OB_ACCUMULATION_ORDER},
    {"maximum_n", compute_extreme_n, 1, 1, OB_ACCUMULATION_ORDER, .data = &ob_binary_maximum},
    {"minimum_n", compute_extreme_n, 1, 1, OB_ACCUMULATION_ORDER, .data = &ob_binary_minimum},
    {0},
};
