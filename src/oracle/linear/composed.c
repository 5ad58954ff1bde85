// Ops that are a convolution or a product once their operands are rearranged.
#include "oracle/linear/weighted.h"
#include "oracle/movement/operands.h"

// Operands: input [batch][channel][time], weights, bias, earlier samples. Output 1 is the samples
// that the next call needs.
static ob_error *compute_causal_conv(ob_call *call) {
  enum { PAST = 3 };
  const ob_array *input = &call->inputs[0].array, *weights = &call->inputs[1].array;
  int64_t dilation = ob_node_integer_at(call->node, "dilations", 0, 1);
  OB_REQUIRE(input->shape.rank == 3 && weights->shape.rank == 3 && weights->shape.dims[1] == 1 &&
                 ob_dtype_is_float(input->dtype) && dilation >= 1 && dilation <= INT32_MAX,
             "it is no depthwise convolution of floats over one axis");
  ob_shape state = input->shape, joined = input->shape;
  state.dims[2] = (weights->shape.dims[2] - 1) * dilation;
  joined.dims[2] += state.dims[2];
  OB_TRY(ob_shape_check(&state));
  OB_TRY(ob_shape_check(&joined));
  const ob_operand *past = ob_call_optional(call, PAST), *bias = ob_call_optional(call, 2);
  OB_REQUIRE(!past ||
                 (past->array.dtype == input->dtype && ob_shape_equal(&past->array.shape, &state)),
             "the state must be of shape %s", ob_shape_text(call->arena, &state));
  if (call->output_count > 1) {
    OB_TRY(ob_check_same_type(call, 1, &call->inputs[0]));
    OB_TRY(ob_result_exact(call, 1, &state));
  }

  ob_operand *operands = OB_NEW(call->arena, ob_operand, PAST);
  ob_array *all = &operands[0].array;
  *all = ob_array_create(call->arena, input->dtype, &joined);
  operands[1] = call->inputs[1];
  if (bias) operands[2] = *bias;
  size_t kept = (size_t)state.dims[2], fresh = (size_t)input->shape.dims[2];
  for (size_t row = 0, at = 0; at < ob_shape_count(&joined); row++, at += kept + fresh) {
    if (past) ob_copy_elements(all, at, &past->array, row * kept, kept);
    ob_copy_elements(all, at + kept, input, row * fresh, fresh);
    if (call->output_count > 1)
      ob_copy_elements(&call->outputs[1].array, row * kept, all, at + fresh, kept);
  }
  ob_geometry op;
  OB_TRY(ob_geometry_as("conv_2d", call, operands, PAST, &op));
  return ob_weighted_run(call, &op);
}

// Operands: rows, a stack of weights, for each row the matrices that it meets, a bias per matrix.
static ob_error *compute_grouped_matmul(ob_call *call) {
  const ob_shape *input = &call->inputs[0].array.shape, *stack = &call->inputs[1].array.shape;
  const ob_shape *choices = &call->inputs[2].array.shape;
  OB_REQUIRE(input->rank == 2 && stack->rank == 3 && choices->rank == 2 &&
                 choices->dims[0] == input->dims[0] &&
                 ob_dtype_is_float(call->inputs[0].array.dtype),
             "it needs a matrix of floats, a stack of matrices and indices for each row");
  // Each row is a batch of its own, so one row and one matrix give the strides.
  ob_operand pair[] = {call->inputs[0], call->inputs[1]};
  pair[0].array.shape.dims[0] = pair[1].array.shape.dims[0] = 1;
  ob_geometry op;
  OB_TRY(ob_geometry_as("batch_matmul", call, pair, OB_COUNT(pair), &op));
  size_t depth = op.contraction.group_inputs, columns = op.contraction.group_outputs;
  op.input = &call->inputs[0];
  op.weights = &call->inputs[1];
  op.output_shape = (ob_shape){3, {choices->dims[0], choices->dims[1], (int64_t)columns}};
  OB_TRY(ob_shape_check(&op.output_shape));
  const ob_operand *bias = ob_call_optional(call, 3);
  OB_REQUIRE(!bias || ob_shape_equal(&bias->array.shape,
                                     &(ob_shape){2, {stack->dims[0], (int64_t)columns}}),
             "the bias is not a row for each matrix");
  ob_operand chosen_bias = {bias ? ob_array_create(call->arena, bias->array.dtype, &op.output_shape)
                                 : (ob_array){0}};
  ob_indices chosen;
  OB_TRY(ob_read_indices(call, 2, &chosen));
  ob_batch_source *sources = OB_NEW(call->arena, ob_batch_source, chosen.count);
  for (size_t i = 0; i < chosen.count; i++) {
    OB_TRY(ob_check_index(chosen.at[i], stack->dims[0]));
    size_t matrix = (size_t)chosen.at[i];
    sources[i] = (ob_batch_source){i / (size_t)choices->dims[1] * depth, matrix * depth * columns};
    if (bias)
      ob_copy_elements(&chosen_bias.array, i * columns, &bias->array, matrix * columns, columns);
  }
  op.contraction.batches = chosen.count;
  op.contraction.sources = sources;
  op.residual = bias ? &chosen_bias : NULL;
  OB_TRY(ob_weighted_check(&op));
  return ob_weighted_real(
      call, &op,
      &(ob_real_operands){ob_call_reals(call, op.input), ob_weighted_weights(call->arena, &op)});
}

const ob_op ob_composed_ops[] = {
    {"causal_conv", compute_causal_conv, 2, 1, OB_ACCUMULATION_ORDER},
    {"grouped_matmul", compute_grouped_matmul, 3, 1, OB_ACCUMULATION_ORDER},
    {0},
};
