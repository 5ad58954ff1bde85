#include "oracle/pointwise/elements.h"
#include "oracle/pointwise/kernels.h"
#include "oracle/requant.h"

static ob_estimate estimate_at(const void *sums, size_t index) {
  return ((const ob_estimate *)sums)[index];
}

static ob_error *add_reals(ob_call *call, const ob_shape *shape) {
  size_t count = ob_shape_count(shape);
  ob_estimate *sums = OB_NEW(call->arena, ob_estimate, count);
  for (size_t input = 0; input < call->input_count; input++) {
    const double *values = ob_read_reals(call, input, shape);
    for (size_t i = 0; i < count; i++) {
      sums[i].value += values[i];
      sums[i].error_scale += fabs(values[i]);
    }
  }
  return ob_write_estimates(call, shape, (double)call->input_count, estimate_at, sums);
}

// Each input less `zero` and times 2^headroom, summed with wrapping.
static int64_t *add_integers(ob_call *call, const ob_shape *shape, int64_t zero, int headroom) {
  size_t count = ob_shape_count(shape);
  int64_t *sums = OB_NEW(call->arena, int64_t, count);
  for (size_t input = 0; input < call->input_count; input++) {
    const int64_t *values = ob_read_integers(call, input, shape, zero);
    for (size_t i = 0; i < count; i++)
      sums[i] = (int64_t)((uint64_t)sums[i] + ((uint64_t)values[i] << headroom));
  }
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

ob_error *ob_compute_add_n(ob_call *call) {
  OB_TRY(ob_check_elements(call, call->input_count));
  const ob_operand *first = &call->inputs[0];
  const ob_shape *shape = &first->array.shape;
  ob_dtype dtype = call->outputs[0].tensor->dtype;
  bool share_grid = ob_all_per_tensor(call, 1);
  for (size_t i = 0; i < call->input_count; i++) {
    const ob_operand *input = &call->inputs[i];
    OB_REQUIRE(input->array.dtype == dtype, "input %zu and the output differ in type", i);
    OB_REQUIRE(ob_shape_equal(&input->array.shape, shape), "inputs 0 and %zu differ in shape", i);
    share_grid = share_grid && ob_quant_equal(&input->quant, &first->quant);
  }
  if (share_grid && ob_dtypes[dtype].size == 1 && call->input_count <= 16)
    return add_steps(call, shape);
  if (ob_dtype_is_float(dtype) || ob_is_quantised(dtype, &first->quant))
    return add_reals(call, shape);
  return ob_write_integers(call, shape, add_integers(call, shape, 0, 0));
}
