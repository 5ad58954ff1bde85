// Decodes the matrix products.
#include <string.h>

#include "oracle/linear/decoders.h"

static ob_error *mismatch(const ob_decoding *from, const ob_geometry *op) {
  return ob_fail(OB_ERROR_DATA, "%s can't be multiplied by %s",
                 ob_shape_text(from->arena, &op->input->array.shape),
                 ob_shape_text(from->arena, &op->weights->array.shape));
}

ob_error *ob_decode_fully_connected(const ob_decoding *from, ob_geometry *op) {
  if (strcmp(ob_node_text(from->node, "weights_format", "default"), "default") != 0)
    return ob_fail(OB_ERROR_UNSUPPORTED, "shuffled weights");
  if (ob_node_attribute(from->node, "quant_spec"))
    return ob_fail(OB_ERROR_UNSUPPORTED, "a custom quantisation scheme (quant_spec)");
  const ob_shape *input = &op->input->array.shape, *weights = &op->weights->array.shape;
  if (weights->rank != 2) return mismatch(from, op);
  size_t count = ob_shape_count(input), depth = (size_t)weights->dims[1];
  bool last_axis_fits = input->rank > 0 && (size_t)input->dims[input->rank - 1] == depth;
  bool keeps_dims = ob_node_integer(from->node, "keep_num_dims", 0);
  if (!last_axis_fits && (keeps_dims || depth == 0 || count % depth != 0))
    return mismatch(from, op);

  size_t rows = last_axis_fits ? ob_shape_span(input, 0, input->rank - 1) : count / depth;
  op->contraction = ob_contraction_of_rows(rows, depth, (size_t)weights->dims[0]);
  op->output_shape = keeps_dims ? *input : (ob_shape){2, {(int64_t)rows}};
  op->input_channel_axis = input->rank - 1;
  op->output_channel_axis = op->output_shape.rank - 1;
  op->output_shape.dims[op->output_channel_axis] = weights->dims[0];
  return NULL;
}

// An operand as a stack of matrices. A vector is one row on the left, and one column on the right.
typedef struct stack {
  int outer_axis, depth_axis; // the first is OB_NO_AXIS for a vector
  int64_t outer, depth;
  size_t outer_stride, depth_stride;
  ob_shape batches;
  size_t strides[OB_MAX_RANK]; // of `batches`
} stack;

// With `rotates`, the rows are the first axis, and the batch axes lie between them and the columns.
static stack stack_of(const ob_shape *shape, bool depth_is_last, bool rotates) {
  if (shape->rank == 1) return (stack){OB_NO_AXIS, 0, 1, shape->dims[0], .depth_stride = 1};
  int last = shape->rank - 1, other = rotates ? 0 : last - 1;
  stack made = {depth_is_last ? other : last, depth_is_last ? last : other};
  made.outer = shape->dims[made.outer_axis];
  made.depth = shape->dims[made.depth_axis];
  made.outer_stride = ob_shape_span(shape, made.outer_axis + 1, shape->rank);
  made.depth_stride = ob_shape_span(shape, made.depth_axis + 1, shape->rank);
  for (int axis = 0; axis < last; axis++) {
    if (axis == other) continue;
    made.strides[made.batches.rank] = ob_shape_span(shape, axis + 1, shape->rank);
    made.batches.dims[made.batches.rank++] = shape->dims[axis];
  }
  return made;
}

// Counted from the last axis; missing ones are 1 long.
static int64_t dim_from_end(const ob_shape *shape, int index) {
  return index < shape->rank ? shape->dims[shape->rank - 1 - index] : 1;
}

// The first element of the matrix that an operand contributes to a batch of the output.
static size_t matrix_start(const stack *operand, const ob_shape *batches, size_t batch) {
  size_t start = 0;
  for (int i = 0; i < operand->batches.rank; i++) {
    size_t full = (size_t)dim_from_end(batches, i);
    start += batch % full % (size_t)dim_from_end(&operand->batches, i) *
             operand->strides[operand->batches.rank - 1 - i];
    batch /= full;
  }
  return start;
}

static bool broadcast(const ob_shape *left, const ob_shape *right, ob_shape *out_shape) {
  *out_shape = (ob_shape){left->rank > right->rank ? left->rank : right->rank};
  for (int i = 0; i < out_shape->rank; i++) {
    int64_t from_left = dim_from_end(left, i), from_right = dim_from_end(right, i);
    if (from_left != from_right && from_left != 1 && from_right != 1) return false;
    out_shape->dims[out_shape->rank - 1 - i] = from_left == 1 ? from_right : from_left;
  }
  return true;
}

ob_error *ob_decode_matmul(const ob_decoding *from, ob_geometry *op) {
  const ob_node *node = from->node;
  if (op->input->array.shape.rank < 1 || op->weights->array.shape.rank < 1)
    return mismatch(from, op);
  stack left = stack_of(&op->input->array.shape, !ob_node_integer(node, "adj_x", 0),
                        ob_node_integer(node, "rotate_x", 0));
  stack right = stack_of(&op->weights->array.shape, ob_node_integer(node, "adj_y", 0),
                         ob_node_integer(node, "rotate_y", 0));
  ob_shape batches, *output = &op->output_shape;
  if (left.depth != right.depth || !broadcast(&left.batches, &right.batches, &batches))
    return mismatch(from, op);
  *output = batches;
  if (left.outer_axis != OB_NO_AXIS) output->dims[output->rank++] = left.outer;
  if (right.outer_axis != OB_NO_AXIS) output->dims[output->rank++] = right.outer;
  OB_TRY(ob_shape_check(output));
  op->input_channel_axis = left.depth_axis;
  op->weight_channel_axis = right.outer_axis;
  op->output_channel_axis = right.outer_axis == OB_NO_AXIS ? OB_NO_AXIS : output->rank - 1;

  ob_contraction *product = &op->contraction;
  *product = ob_contraction_of_rows((size_t)left.outer, (size_t)left.depth, (size_t)right.outer);
  product->input_strides.pixel = left.outer_stride;
  product->input_strides.channel = left.depth_stride;
  product->weight_strides.output = right.outer_stride;
  product->weight_strides.input = right.depth_stride;
  product->batches = left.outer && right.outer ? ob_shape_count(&batches) : 0;
  ob_batch_source *sources = OB_NEW(from->arena, ob_batch_source, product->batches);
  for (size_t batch = 0; batch < product->batches; batch++)
    sources[batch] = (ob_batch_source){matrix_start(&left, &batches, batch),
                                       matrix_start(&right, &batches, batch)};
  product->sources = sources;
  return NULL;
}
