// A product with weights of a few bits each, packed into bytes, with a scale for each block of a
// row.
#include <math.h>

#include "oracle/linear/noise.h"
#include "oracle/movement/operands.h"

enum { PACKED = 1, BIAS = 2, SCALES = 3, ZERO_POINTS = 4, BLOCK_OF = 5 };

typedef struct packing {
  size_t columns, depth, block_size, blocks, bits;
} packing;

static ob_error *decode_packing(const ob_node *node, packing *out) {
  int64_t bits = ob_node_integer(node, "bits", 4), size = ob_node_integer(node, "block_size", 0);
  ob_shape shape = {2, {ob_node_integer(node, "columns", -1), ob_node_integer(node, "depth", -1)}};
  OB_TRY(ob_shape_check(&shape));
  if (bits != 2 && bits != 4 && bits != 8)
    return ob_fail(OB_ERROR_UNSUPPORTED, "weights of %" PRId64 " bits", bits);
  OB_REQUIRE(size > 0 && size <= INT32_MAX && size % 8 == 0, "its blocks are not whole bytes");
  *out = (packing){(size_t)shape.dims[0], (size_t)shape.dims[1], (size_t)size,
                   (size_t)((shape.dims[1] + size - 1) / size), (size_t)bits};
  return NULL;
}

// The first value is in a byte's lowest bits.
static double field(const uint8_t *row, size_t index, size_t bits) {
  return row[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
}

static size_t zero_point_row_size(const packing *layout) {
  return (layout->blocks * layout->bits + 7) / 8;
}

static ob_error *check_parameters(const ob_call *call, const packing *layout) {
  const ob_array *packed = &call->inputs[PACKED].array;
  const ob_operand *scales = ob_call_optional(call, SCALES),
                   *zeros = ob_call_optional(call, ZERO_POINTS);
  size_t blocks = layout->columns * layout->blocks;
  OB_REQUIRE(packed->dtype == OB_UINT8 &&
                 ob_array_count(packed) == blocks * layout->block_size / 8 * layout->bits &&
                 scales && ob_dtype_is_float(scales->array.dtype) &&
                 ob_array_count(&scales->array) == blocks,
             "the packed weights or their scales don't fit %zu rows of %zu", layout->columns,
             layout->depth);
  OB_REQUIRE(
      !zeros ||
          (zeros->array.dtype == OB_UINT8
               ? ob_array_count(&zeros->array) == layout->columns * zero_point_row_size(layout)
               : ob_dtype_is_float(zeros->array.dtype) && ob_array_count(&zeros->array) == blocks),
      "the zero points don't fit the blocks");
  return NULL;
}

static double zero_point_of(const ob_operand *zeros, const packing *layout, size_t column,
                            size_t block) {
  if (!zeros) return 1 << (layout->bits - 1);
  if (zeros->array.dtype != OB_UINT8)
    return ob_array_real(&zeros->array, column * layout->blocks + block);
  return field((const uint8_t *)zeros->array.data + column * zero_point_row_size(layout), block,
               layout->bits);
}

// A kernel may scale a stored value and its zero point apart, so magnitudes are those of both.
static ob_error *unpack(ob_call *call, const packing *layout, double *weights, double *magnitudes) {
  const int64_t *block_of = NULL;
  if (ob_call_optional(call, BLOCK_OF))
    OB_TRY(ob_read_counted(call, BLOCK_OF, layout->depth, &block_of));
  for (size_t k = 0; block_of && k < layout->depth; k++)
    OB_TRY(ob_check_index(block_of[k], (int64_t)layout->blocks));
  const double *scales = ob_call_reals(call, &call->inputs[SCALES]);
  const uint8_t *row = call->inputs[PACKED].array.data;
  for (size_t column = 0; column < layout->columns; column++) {
    double zero = 0;
    for (size_t k = 0, last = SIZE_MAX; k < layout->depth; k++) {
      size_t block = block_of ? (size_t)block_of[k] : k / layout->block_size;
      if (block != last)
        zero = zero_point_of(ob_call_optional(call, ZERO_POINTS), layout, column, block);
      last = block;
      double scale = scales[column * layout->blocks + block], stored = field(row, k, layout->bits);
      *weights++ = (stored - zero) * scale;
      *magnitudes++ = (stored + fabs(zero)) * fabs(scale);
    }
    row += layout->blocks * layout->block_size / 8 * layout->bits;
  }
  return NULL;
}

// Operands: input, packed weights, bias, scales, zero points, each input's block. Without weights
// the result is the bias. With `may_quantize_input` a backend may work on 8-bit blocks of the
// input.
static ob_error *compute_packed_matmul(ob_call *call) {
  packing layout = {0};
  OB_TRY(decode_packing(call->node, &layout));
  OB_REQUIRE(ob_dtype_is_float(call->inputs[0].array.dtype), "the input is not of floats");
  OB_REQUIRE(call->input_count > SCALES, "it has no scales");
  // The shapes are checked before the weights get their room.
  ob_operand *operands = ob_arena_copy(call->arena, call->inputs, SCALES * sizeof *operands);
  ob_array *weights = &operands[PACKED].array;
  bool has_weights = ob_array_count(weights) > 0;
  weights->dtype = OB_FLOAT64;
  weights->shape = (ob_shape){2, {(int64_t)layout.columns, (int64_t)layout.depth}};
  ob_geometry op;
  OB_TRY(ob_geometry_as("batch_matmul", call, operands, SCALES, &op));
  OB_TRY(ob_weighted_check(&op));
  if (has_weights) OB_TRY(check_parameters(call, &layout));
  *weights = ob_array_create(call->arena, OB_FLOAT64, &weights->shape);
  double *magnitudes = OB_NEW(call->arena, double, ob_array_count(weights));
  if (has_weights) OB_TRY(unpack(call, &layout, weights->data, magnitudes));

  ob_real_operands reals = {ob_call_reals(call, op.input), weights->data,
                            .weight_magnitudes = magnitudes};
  OB_TRY(ob_weighted_real(call, &op, &reals));
  ob_weighted_set_noise(call, &op, reals.input, reals.weights);
  if (ob_node_integer(call->node, "may_quantize_input", 0))
    ob_weighted_offer_blocks(call, &op, &reals, layout.block_size);
  return NULL;
}

const ob_op ob_packed_weights_ops[] = {
    {"packed_matmul", compute_packed_matmul, 2, 1, OB_ACCUMULATION_ORDER},
    {0},
};
