// Decodes the matrix products.
#include <string.h>

#include "oracle/linear/ops.h"
#include "oracle/linear/weighted.h"

static ob_error *mismatch(const ob_call *call) {
  return ob_fail(OB_ERROR_DATA, "%s can't be multiplied by %s",
                 ob_shape_text(call->arena, &call->inputs[0].array.shape),
                 ob_shape_text(call->arena, &call->inputs[1].array.shape));
}

// Rows of `depth` values, times weights that have one such row per column of the result.
static ob_weighted matrix_product(const ob_call *call, ob_weighted_form form, size_t rows,
                                  size_t depth, size_t columns) {
  return (ob_weighted){
      .form = form,
      .input = &call->inputs[0],
      .weights = &call->inputs[1],
      .channel_axis = call->inputs[1].array.shape.rank - 2,
      .contraction = {ob_window_of_rows((int64_t)rows), .batches = 1, .groups = 1,
                      .group_inputs = depth, .group_outputs = columns, .input_strides = {depth, 1},
                      .weight_strides = {.output = depth, .input = 1}},
      .output_shape = {2, {(int64_t)rows, (int64_t)columns}},
  };
}

ob_error *ob_fully_connected(ob_call *call) {
  if (strcmp(ob_node_text(call->node, "weights_format", "default"), "default") != 0)
    return ob_fail(OB_ERROR_UNSUPPORTED, "shuffled weights");
  if (ob_node_attribute(call->node, "quant_spec"))
    return ob_fail(OB_ERROR_UNSUPPORTED, "a custom quantisation scheme (quant_spec)");
  const ob_shape *input = &call->inputs[0].array.shape, *weights = &call->inputs[1].array.shape;
  if (weights->rank != 2) return mismatch(call);
  size_t count = ob_shape_count(input), depth = (size_t)weights->dims[1];
  bool last_axis_fits = input->rank > 0 && (size_t)input->dims[input->rank - 1] == depth;
  bool keeps_dims = ob_node_integer(call->node, "keep_num_dims", 0);
  if (!last_axis_fits && (keeps_dims || depth == 0 || count % depth != 0)) return mismatch(call);

  size_t rows = last_axis_fits ? ob_shape_span(input, 0, input->rank - 1) : count / depth;
  ob_weighted op =
      matrix_product(call, OB_FORM_FULLY_CONNECTED, rows, depth, (size_t)weights->dims[0]);
  op.bias = ob_call_optional(call, 2);
  if (keeps_dims) {
    op.output_shape = *input;
    op.output_shape.dims[input->rank - 1] = weights->dims[0];
  }
  return ob_weighted_compute(call, &op);
}

// Counted from the last axis; missing ones are 1 long.
static int64_t dim_from_end(const ob_shape *shape, int index) {
  return index < shape->rank ? shape->dims[shape->rank - 1 - index] : 1;
}

// The first element of the matrix that `shape` contributes to a batch of the output.
static size_t matrix_start(const ob_shape *shape, const ob_shape *output, size_t batch) {
  size_t start = 0, span = ob_shape_span(shape, shape->rank - 2, shape->rank);
  for (int i = 2; i < shape->rank; i++) {
    size_t length = (size_t)dim_from_end(shape, i), full = (size_t)dim_from_end(output, i);
    start += batch % full % length * span;
    batch /= full;
    span *= length;
  }
  return start;
}

// Quantisers give a constant on the left a scale for each channel too. No requantiser is known for
// that, so there is only the definition.
static ob_error *multiply_dequantised(ob_call *call, ob_weighted *op) {
  OB_TRY(ob_activation_of(call->node, &op->activation));
  OB_TRY(ob_check_term_count((double)ob_shape_count(&op->output_shape) *
                             (double)ob_contraction_depth(&op->contraction)));
  ob_real_operands operands = {ob_call_reals(call, op->input), ob_call_reals(call, op->weights)};
  return ob_weighted_real(call, op, &operands);
}

ob_error *ob_batch_matmul(ob_call *call) {
  const ob_shape *left = &call->inputs[0].array.shape, *right = &call->inputs[1].array.shape;
  if (left->rank < 2 || right->rank < 2) return mismatch(call);
  int adjoint_left = ob_node_integer(call->node, "adj_x", 0) != 0;
  int adjoint_right = ob_node_integer(call->node, "adj_y", 0) != 0;
  int64_t rows = dim_from_end(left, !adjoint_left), depth = dim_from_end(left, adjoint_left);
  int64_t columns = dim_from_end(right, adjoint_right);
  if (dim_from_end(right, !adjoint_right) != depth) return mismatch(call);

  ob_shape output = {left->rank > right->rank ? left->rank : right->rank};
  output.dims[output.rank - 2] = rows;
  output.dims[output.rank - 1] = columns;
  for (int i = 2; i < output.rank; i++) {
    int64_t from_left = dim_from_end(left, i), from_right = dim_from_end(right, i);
    if (from_left != from_right && from_left != 1 && from_right != 1) return mismatch(call);
    output.dims[output.rank - 1 - i] = from_left == 1 ? from_right : from_left;
  }
  OB_TRY(ob_shape_check(&output));

  ob_weighted op =
      matrix_product(call, OB_FORM_MATMUL, (size_t)rows, (size_t)depth, (size_t)columns);
  op.output_shape = output;
  ob_contraction *product = &op.contraction;
  if (adjoint_left) {
    product->input_strides.pixel = 1;
    product->input_strides.channel = (size_t)rows;
  }
  if (!adjoint_right) {
    product->weight_strides.output = 1;
    product->weight_strides.input = (size_t)columns;
    op.channel_axis++;
  }
  product->batches = rows && columns ? ob_shape_span(&output, 0, output.rank - 2) : 0;
  ob_batch_source *sources = OB_NEW(call->arena, ob_batch_source, product->batches);
  for (size_t batch = 0; batch < product->batches; batch++)
    sources[batch] =
        (ob_batch_source){matrix_start(left, &output, batch), matrix_start(right, &output, batch)};
  product->sources = sources;
  if (op.input->quant.count > 1 && op.weights->quant.count && call->outputs[0].tensor->quant.count)
    return multiply_dequantised(call, &op);
  return ob_weighted_compute(call, &op);
}
